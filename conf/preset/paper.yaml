# The anchor paper's pipeline: its clipping, hourly grid, labels and 1,000 trees
cleaning: {values: clip, times: hourly}
dataset=ricu: {shift_hours: false}
task=circulatory_failure: {phenylephrine: false}
task=kidney_failure: {rule: published}
model=anchor_boosting: {n_estimators: 1000, max_depth: 3, learning_rate: 0.1, min_split_gain: 0.1, min_child_samples: 20}
