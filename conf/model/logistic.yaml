# Elastic-net logistic regression, a baseline without an anchor
name: logistic
lambda_ratio: 0.001 # the penalty λ as a fraction of λ_max, which is computed from the training rows
l1_ratio: 0.5 # 1 is the lasso, 0 is ridge
