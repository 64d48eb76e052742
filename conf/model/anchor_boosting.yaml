# Boosted trees on the anchor loss: squared for values, probit for events
name: anchor_boosting
n_estimators: 1000
max_depth: 3
learning_rate: 0.1
min_split_gain: 0.1 # in the label's squared units; training ends when the root gains less
min_child_samples: 20 # rows per leaf
l2: 0.0 # penalty on the leaf values
max_bin: 255
tail_fraction: 1.0 # below 1, penalise only this worst fraction of the rows (CVaR)
patience: null # rounds without gain on held-out training patients before stopping; null grows every tree
grower: shallow # or lightgbm, which alone takes the settings below
num_leaves: null
subsample: 1.0
colsample_bytree: 1.0
lightgbm_params: {} # such as +model.lightgbm_params.extra_trees=true
