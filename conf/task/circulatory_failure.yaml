# @package _global_
# Circulatory failure within eight hours
defaults:
  - override /dataset: synthetic_multisite
  - override /anchor: environment
  - override /model: anchor_boosting
  - override /evaluation: loeo

task:
  name: circulatory_failure
  rule: published # or no_drugs: pressure and lactate alone
  map_limit: 65.0 # mmHg; pressure is low at or below this
  lactate_limit: 2.0 # mmol/L; lactate is high at or above this
  drugs: null # indicators that count as low pressure; null means the anchor paper's eight
  phenylephrine: true # with drugs: null, phn_ind and cf_treat_ind count beside those eight
  horizon_hours: 8
  window_hours: 8 # the features summarise this many hours
  inputs: [age, lact, map, sbp, dbp, hr, cout, spo2, peak, rass, glu, inr_pt, crp,
           dobu, levo, milrin, teophyllin, supp_o2_vent,
           dobu_ind, levo_ind, milrin_ind, teophyllin_ind, cf_treat_ind, nonop_pain_ind]
