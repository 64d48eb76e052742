# Recalibration of the intercept and the slope
name: recalibrate_slope
