# Plain LightGBM, a baseline without an anchor
name: lightgbm
n_estimators: 1000
max_depth: 3
learning_rate: 0.1
min_split_gain: 0.1 # in the label's squared units
l2: 0.0 # penalty on the leaf values
patience: null # rounds without gain on held-out training patients before stopping; null grows every tree
min_child_samples: 20 # rows per leaf
