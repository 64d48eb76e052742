# Cross-validation by patient
name: grouped_cv
folds: 5
