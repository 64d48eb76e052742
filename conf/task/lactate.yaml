# @package _global_
# ln(lactate + 0.1) in four hours
defaults:
  - override /dataset: synthetic_multisite
  - override /anchor: environment
  - override /model: anchor_boosting
  - override /evaluation: loeo

task:
  name: lactate
  concept: lact
  concept_is_input: true # whether or not `inputs` lists it
  horizon_hours: 4
  window_hours: 8 # the features summarise this many hours
  inputs: [age, lact, map, sbp, dbp, hr, cout, spo2, peak, rass, glu, inr_pt, crp,
           dobu, levo, milrin, teophyllin, supp_o2_vent,
           dobu_ind, levo_ind, milrin_ind, teophyllin_ind, cf_treat_ind, nonop_pain_ind]
