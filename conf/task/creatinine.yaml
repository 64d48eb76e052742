# @package _global_
# ln(creatinine + 0.1) in 24 hours
defaults:
  - override /dataset: synthetic_multisite
  - override /anchor: environment
  - override /model: anchor_boosting
  - override /evaluation: loeo

task:
  name: creatinine
  concept: crea
  concept_is_input: true # whether or not `inputs` lists it
  horizon_hours: 24
  window_hours: 24 # the features summarise this many hours
  inputs: [weight, crea, rel_urine_rate, etco2, resp, bili, mg, k, crp, airway,
           ufilt, hep, loop_diur, ufilt_ind, hep_ind, loop_diur_ind,
           anti_coag_ind, fluid_ind, anti_delir_ind, op_pain_ind, abx_ind, vent_ind]
