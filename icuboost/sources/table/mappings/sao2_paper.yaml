# The columns of the SaO2 paper. Its derived columns (SaO2m_lag_9h, runmean_SaO2m, …) are not read: the task
# computes them. The paper does not name its column of patients, so call yours patient_id.
columns:
  time: LocalTime
  sao2: SaO2m
  weight: Svoris
  o2conc: O2conc
  gm102b_volts: GM102B_Volts
  co2xpower: CO2xPower
  o2xpress: O2xPress
  o2xpresspluspeep: O2xPressplusPEEP
  o2diffxpower: O2diffxPower
