# @package _global_
# Arterial oxygen saturation now, nine hours after the last blood gas
defaults:
  - override /dataset: synthetic_ventilator
  - override /anchor: none
  - override /model: v4
  - override /evaluation: grouped_cv

task:
  name: sao2
  gap_hours: 9 # no blood gas younger than this is an input
  signals: null # concepts that are read up to the row's time; default: the dataset's
  uptake_signal: null # the signal that is proportional to oxygen uptake; default: the dataset's
  lags: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12] # hours at which the table holds each signal
  blood_gases: null # other values of the old samples; default: those of po2, pco2, ph and lact that exist
  desaturated_below: 90 # % SaO2; these rows are also scored apart
