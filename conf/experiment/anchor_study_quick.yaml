# The anchor study with short grids, few trees and few seeds, to try it out
all: task=lactate model=anchor_boosting,linear_anchor model.n_estimators=100
parts:
  gamma: task=lactate,circulatory_failure gamma=1,4,16 evaluation=loeo evaluation.select=mean
  anchors: model=linear_anchor gamma=1,4 evaluation=loeo anchor=environment,metadata,icd,patient
  # With this many simulated patients, the smallest hospital has enough test patients for its crossings.
  regimes: >-
    dataset.patients=6000 evaluation=regime evaluation.select=none evaluation.test_fraction=0.2
    evaluation.seeds=2 evaluation.patients=[20,60,180,500]
