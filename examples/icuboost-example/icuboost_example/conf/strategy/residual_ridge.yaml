# Ridge regression on the external model's local residuals; it also corrects models that cannot be refitted
name: residual_ridge
prior_patients: 50 # the correction of one feature is halved at this many local patients
