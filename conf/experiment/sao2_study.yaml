# The SaO2 paper's analysis for every sensor, on identical folds
all: task=sao2
parts: # v4 comes first, so the paired differences are from it
  sensors: model=v4,x0,xp,v5
  paper protocol: model=v4,x0,xp protocol=paper
