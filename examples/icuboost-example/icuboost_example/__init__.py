"""An example plugin for icuboost: a dataset, a model and a strategy."""
