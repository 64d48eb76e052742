anchor=columns: [columns, categorical]
anchor=environment: []
anchor=icd: []
anchor=metadata: []
anchor=none: []
anchor=patient: []
compute=dask: [address, tls_ca_file, tls_cert, tls_key, allow_unencrypted, wait_seconds, min_threads, cache_gb]
compute=local: [cores, backend, min_threads, cache_gb]
compute=slurm: [allocations, cores, memory_gb, hours, partition, account, sbatch, prologue, interface, folder,
  min_threads, cache_gb]
dataset=meds: [path, mapping]
dataset=physionet2012: [path]
dataset=physionet2019: [path]
dataset=ricu: [path, static, columns, encoding, separator, decimal]
dataset=synthetic_multisite: [patients, seed]
dataset=synthetic_ventilator: [patients, seed]
dataset=table: [path, sheet, static, static_sheet, mapping, columns, units, labels, task_label, encoding,
  missing, patient_ids, long_gaps, separator, short_rows, decimal, censored, unreadable, date_order, timezone, repeated_hour]
evaluation=grouped_cv: [folds]
evaluation=holdout: [column, test, test_from, train, test_fraction]
evaluation=loeo: [hold_out, targets, evaluation_only, max_folds, test_fraction, select]
evaluation=regime: [hold_out, targets, evaluation_only, max_folds, test_fraction, select, seeds, patients,
  metric, min_test_patients, min_test_events]
model=anchor_boosting: [n_estimators, max_depth, learning_rate, min_split_gain, min_child_samples, l2, max_bin,
  tail_fraction, patience, grower, num_leaves, subsample, colsample_bytree, lightgbm_params]
model=lightgbm: [n_estimators, max_depth, learning_rate, min_split_gain, l2, patience, min_child_samples]
model=linear_anchor: [lambda_ratio, l1_ratio]
model=logistic: [lambda_ratio, l1_ratio]
model=v4: [backend, patient_anchor, beta, beta1, lags, other_lags, uptake_lags, trees_see_uptake, hidden,
  n_estimators, early_stopping_rounds, learning_rate, max_depth, min_child_weight, reg_lambda, reg_alpha, subsample,
  colsample_bytree, weight_floor, weight_power]
model=v5: [interval_level, lags, other_lags, uptake_lags, trees_see_uptake, hidden, n_estimators, early_stopping_rounds,
  learning_rate, max_depth, min_child_weight, reg_lambda, reg_alpha, subsample, colsample_bytree]
model=x0: [backend, patient_anchor, beta, beta1, lags, other_lags, uptake_lags, trees_see_uptake, hidden,
  n_estimators, early_stopping_rounds, learning_rate, max_depth, min_child_weight, reg_lambda, reg_alpha, subsample,
  colsample_bytree, weight_floor, weight_power]
model=xgboost: [n_estimators, max_depth, learning_rate, min_split_gain, l2, patience, min_child_weight]
model=xp: [backend, patient_anchor, beta, beta1, lags, other_lags, uptake_lags, trees_see_uptake, hidden,
  n_estimators, early_stopping_rounds, learning_rate, max_depth, min_child_weight, reg_lambda, reg_alpha, subsample,
  colsample_bytree, weight_floor, weight_power]
task=circulatory_failure: [rule, map_limit, lactate_limit, drugs, horizon_hours, window_hours, inputs]
task=creatinine: [concept, horizon_hours, window_hours, inputs]
task=kidney_failure: [rule, horizon_hours, window_hours, inputs]
task=lactate: [concept, horizon_hours, window_hours, inputs]
task=outcome: [label, at_hour, window_hours, inputs, exclude]
task=sao2: [gap_hours, signals, uptake_signal, lags, blood_gases, desaturated_below]
cohort: [min_age, max_age, ventilated, first_stay, min_hours, max_hours, units_checked]
tracking: [uri, experiment, upload_row_level]
? ''
: [gamma, seed, protocol, concepts]
