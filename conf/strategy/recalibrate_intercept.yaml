# Intercept recalibration; for events, on the log odds
name: recalibrate_intercept
