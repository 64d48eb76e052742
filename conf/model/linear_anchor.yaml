# Linear anchor regression with an elastic net; anchor probit for binary labels
name: linear_anchor
lambda_ratio: 0.001 # the penalty λ as a fraction of λ_max, which is computed from the training rows
l1_ratio: 0.5 # 1 is the lasso, 0 is ridge
