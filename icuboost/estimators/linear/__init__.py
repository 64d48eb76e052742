"""Linear models: anchor regression, anchor probit and the logistic baseline."""

from icuboost.estimators.linear.classifiers import AnchorProbit, LogisticElasticNet
from icuboost.estimators.linear.encoder import StandardEncoder
from icuboost.estimators.linear.pipeline import LinearPipeline
from icuboost.estimators.linear.regression import AnchorRegression

__all__ = ["AnchorProbit", "AnchorRegression", "LinearPipeline", "LogisticElasticNet", "StandardEncoder"]
