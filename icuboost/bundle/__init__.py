"""A feature recipe and fitted estimators as one portable file, and predictions from it."""
