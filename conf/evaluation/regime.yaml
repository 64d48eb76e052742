# Learning curves at each left-out hospital: use, recalibrate, refit or ignore the external model
name: regime
hold_out: site # or environment: units of a hospital that was seen in training
targets: null # the names to leave out; null takes all
evaluation_only: null # scored but never trained on; null takes the dataset's choice
max_folds: 10 # more targets than this are left out in groups
test_fraction: 0.15 # of each target's patients, by a stable hash
select: mean # with gamma unset, the source-only γ has the least mean or worst loss on omitted sources; none is 1
seeds: 20
# Sample sizes; those above a target's training patients are left out.
patients: [25, 35, 50, 70, 100, 140, 200, 280, 400, 560, 800, 1120, 1600, 2250, 3200, 4480, 6400, 8960, 12800,
  17920, 25600, 35840, 51200]
metric: null # of the curves; null is the task's headline metric
min_test_patients: 30 # a target with fewer gets curves but no crossings
min_test_events: 10 # the same, for test patients with the rarer class
