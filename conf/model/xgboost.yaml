# Plain XGBoost, a baseline without an anchor
name: xgboost
n_estimators: 1000
max_depth: 3
learning_rate: 0.1
min_split_gain: 0.1 # in the label's squared units
l2: 1.0 # penalty on the leaf values
patience: null # rounds without gain on held-out training patients before stopping; null grows every tree
min_child_weight: 1.0 # curvature per leaf; for regression, rows
