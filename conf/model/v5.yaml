# SaO2 sensor: fitted to percentage error, with intervals and a prior for the first hours
name: v5
interval_level: 0.9

lags: {} # hours at which the trees see a signal, such as {hr: [0, 2]}
other_lags: [0, 1, 6] # for the signals not named above
uptake_lags: [0, 1, 2, 3, 4, 5, 6, 7, 8] # hours at which the uptake signal is sampled
trees_see_uptake: true
hidden: [] # concepts or columns that the trees do not see

n_estimators: 2000 # at most
early_stopping_rounds: 100
learning_rate: 0.05
max_depth: 5
min_child_weight: 20.0
reg_lambda: 10.0
reg_alpha: 0.0
subsample: 0.7
colsample_bytree: 0.3
