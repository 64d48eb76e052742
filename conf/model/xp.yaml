# SaO2 sensor: x0 with the anchor blend and the oxygen-uptake term
name: xp
backend: stock # or patched: the XGBoost of native/, which applies the blend itself
patient_anchor: last_reading # or calibrated
beta: 0.1418 # pulls the prediction back to the patient anchor
beta1: 0.00139 # weight of cOUR, in the units of the paper's device

lags: # hours at which the trees see a signal
  o2conc: [0, 1, 3, 4, 5, 6]
  gm102b_volts: [0, 1, 2, 3, 4, 5, 7, 8]
  co2xpower: [0, 1, 2, 3, 4, 5]
  o2xpress: [0, 1, 2, 3, 4, 5, 6, 8, 11, 12]
  o2xpresspluspeep: [0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11]
other_lags: [0, 1, 6] # for the signals not named above
uptake_lags: [0, 1, 2, 4, 5, 7, 8, 10, 11] # hours at which the uptake signal is sampled
trees_see_uptake: true
hidden: [] # concepts or columns that the trees do not see

n_estimators: 2000 # at most
early_stopping_rounds: 100
learning_rate: 0.015
max_depth: 4
min_child_weight: 0.632
reg_lambda: 17.17
reg_alpha: 0.328
subsample: 0.505
colsample_bytree: 1.0
weight_floor: 0.148 # row weight = (1 - floor) / SaO2^power + floor
weight_power: 3.656
