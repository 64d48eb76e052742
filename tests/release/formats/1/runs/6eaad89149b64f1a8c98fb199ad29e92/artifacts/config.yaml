format: 1
dataset:
  name: synthetic_ventilator
  patients: 12
  seed: 0
task:
  name: sao2
  gap_hours: 9.0
  signals: null
  uptake_signal: null
  lags:
  - 0
  - 1
  - 2
  - 3
  - 4
  - 5
  - 6
  - 7
  - 8
  - 9
  - 10
  - 11
  - 12
  blood_gases: null
  desaturated_below: 90.0
anchor:
  name: none
model:
  name: v4
  lags:
    o2conc:
    - 0
    - 1
    - 6
    gm102b_volts:
    - 0
    - 1
    - 8
    co2xpower:
    - 0
    - 1
    - 5
    o2xpress:
    - 0
    - 1
    - 12
    o2xpresspluspeep:
    - 0
    - 1
    - 11
  other_lags:
  - 0
  - 1
  - 6
  uptake_lags:
  - 0
  - 1
  - 2
  - 4
  - 7
  trees_see_uptake: false
  hidden:
  - weight
  n_estimators: 15
  early_stopping_rounds: 50
  learning_rate: 0.0986
  max_depth: 3
  min_child_weight: 97.96
  reg_lambda: 59.61
  reg_alpha: 11.19
  subsample: 0.975
  colsample_bytree: 0.927
  backend: stock
  patient_anchor: calibrated
  beta: 0.3677
  beta1: 0.00124
  weight_floor: 0.928
  weight_power: 9.174
evaluation:
  name: grouped_cv
  folds: 3
cohort:
  min_age: null
  max_age: null
  ventilated: false
  first_stay: false
  min_hours: null
  max_hours: null
  units_checked: []
concepts: {}
gamma: null
seed: 42
protocol: strict
