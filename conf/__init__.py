"""The Hydra config groups, installed as ``icuboost.conf``."""
