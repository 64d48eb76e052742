# No anchor: an ordinary model, with gamma = 1
name: none
