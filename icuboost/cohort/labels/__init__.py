"""What the tasks predict: future laboratory values, organ failure, and outcomes that come with the data."""
