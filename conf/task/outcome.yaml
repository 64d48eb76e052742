# @package _global_
# A label that comes with the data, per stay or per hour, such as death or sepsis
defaults:
  - override /dataset: synthetic_multisite
  - override /anchor: environment
  - override /model: anchor_boosting
  - override /evaluation: loeo

task:
  name: outcome
  label: death # a column of the stays, or an hourly concept
  regression: false # true for a count or grade that is nearly always 0 or 1, whose other values are no codes
  at_hour: null # when to predict; null means hour 24 for a label per stay, and every hour for an hourly one
  window_hours: 24 # the features summarise this many hours
  inputs: null # null means every concept that the data have
  exclude: [] # concepts to leave out, such as those that define the label
