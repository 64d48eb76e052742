# The anchor paper's study: γ sweeps with nested selection, the anchors compared, and regime curves
all: task=lactate,creatinine,circulatory_failure,kidney_failure model=anchor_boosting,linear_anchor
parts:
  gamma: gamma=1,1.414,2,... evaluation=loeo evaluation.select=mean
  anchors: gamma=1,2,4,... evaluation=loeo anchor=environment,metadata,icd,patient
  regimes: evaluation=regime
