# Leave one hospital out at a time
name: loeo
hold_out: site # or environment: units of a hospital that was seen in training
targets: null # the names to leave out; null takes all
evaluation_only: null # scored but never trained on; null takes the dataset's choice
max_folds: 10 # more targets than this are left out in groups
test_fraction: null # 0.15 is the paper's split: train on 85% of the patients and score the others
select: none # choose γ by leaving out each source in turn, by its mean or worst loss
