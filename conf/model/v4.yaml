# SaO2 sensor: xp with a calibrated patient anchor and fewer inputs
name: v4
backend: stock # or patched: the XGBoost of native/, which applies the blend itself
patient_anchor: calibrated # or last_reading
beta: 0.3677 # pulls the prediction back to the patient anchor
beta1: 0.00124 # weight of cOUR, in the units of the paper's device

lags: # hours at which the trees see a signal
  o2conc: [0, 1, 6]
  gm102b_volts: [0, 1, 8]
  co2xpower: [0, 1, 5]
  o2xpress: [0, 1, 12]
  o2xpresspluspeep: [0, 1, 11]
other_lags: [0, 1, 6] # for the signals not named above
uptake_lags: [0, 1, 2, 4, 7] # hours at which the uptake signal is sampled
trees_see_uptake: false
hidden: [weight] # concepts or columns that the trees do not see

n_estimators: 2000 # at most
early_stopping_rounds: 50
learning_rate: 0.0986
max_depth: 3
min_child_weight: 97.96
reg_lambda: 59.61
reg_alpha: 11.19
subsample: 0.975
colsample_bytree: 0.927
weight_floor: 0.928 # row weight = (1 - floor) / SaO2^power + floor
weight_power: 9.174
