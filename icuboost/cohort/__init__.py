"""ICU data in memory, and the features and labels made from it."""
