# A task brings its own dataset, anchor, model and evaluation; the command line overrides them.
defaults:
  - _self_
  - dataset: ???
  - anchor: ???
  - model: ???
  - evaluation: ???
  - task: lactate
  - compute: local

gamma: null # anchor strength; unset means 1, or the model's grid where an evaluation chooses γ
seed: 42 # folds, samples and models; a simulator has its own dataset.seed
protocol: strict # or paper: the SaO2 paper's optimistic protocol

concepts: {} # changes to concepts, such as concepts.lact.high=30

strategy: # what evaluation=regime and adapt compare; a strategy's own settings are strategy.NAME.KEY
  names: [source_only, recalibrate_intercept, recalibrate_slope, refit, target_only]

cleaning:
  values: convert # an implausible value is converted from another unit, or dropped; clip: the anchor paper's rule
  times: exact # infusions last, and urine flow uses exact times; hourly: an entry counts for its own hour only

cohort: # filters; each counts the stays that it removes
  min_age: null
  max_age: null
  ventilated: false
  first_stay: false
  min_hours: null
  max_hours: null
  units_checked: [] # concepts whose unit is right, although a site's values look like another

tracking:
  uri: null # default: MLFLOW_TRACKING_URI, else mlruns/mlflow.db
  experiment: icuboost
  upload_row_level: false # true sends row-level files to a remote store too
