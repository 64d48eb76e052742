# Train on one part of the stays and score another
name: holdout
column: null # a stay column, such as set or year; null splits the patients by a stable hash
test: null # the column's values to score, such as [b]
test_from: null # or: score the values from this one up, for a temporal validation
train: null # the values to train on; null takes all others
test_fraction: null # without a column, the share of patients to score; null is 0.15
