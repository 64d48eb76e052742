"""Recalibration: a new intercept, and optionally a slope, for a model's predictions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.utils.metaestimators import available_if

from icuboost.arrays import FloatArray, State
from icuboost.errors import InputError
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.estimators.linear import AnchorRegression, LogisticElasticNet
from icuboost.estimators.states import deserialize_estimator, serialize_estimator

_MIN_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Calibration:
    """intercept + slope × prediction. For a binary label, both sides are log odds."""

    intercept: float
    slope: float
    binary: bool

    @classmethod
    def fit(cls, prediction: FloatArray, label: FloatArray, binary: bool, with_slope: bool) -> Self:
        """By maximum likelihood. The slope is at least 0, since reversing a model is no recalibration."""
        if binary and np.ptp(label) == 0:
            raise InputError("The labels have only one class. Recalibration needs both.")
        score, slope = _apply_link(prediction, binary), 1.0
        if with_slope:
            regression = (LogisticElasticNet() if binary else AnchorRegression()).fit(score[:, None], label)
            slope = max(float(regression.coef_[0]), 0.0)
        return cls(_fit_intercept(slope * score, label, binary), slope, binary)

    def __call__(self, prediction: FloatArray) -> FloatArray:
        score = self.intercept + self.slope * _apply_link(prediction, self.binary)
        return expit(score) if self.binary else score


@dataclass(frozen=True)
class Recalibrated:
    """A fitted model whose predictions pass through a calibration."""

    source: Any
    calibration: Calibration

    def predict(self, X: Any) -> FloatArray:
        expected = self._predict_expected_label(X)
        return (expected > 0.5).astype(np.float64) if self.calibration.binary else expected

    @available_if(lambda self: self.calibration.binary)
    def predict_proba(self, X: Any) -> FloatArray:
        probability = self._predict_expected_label(X)
        return np.column_stack([1 - probability, probability])

    def to_state(self) -> State:
        return {"source": serialize_estimator(self.source), "calibration": dict(vars(self.calibration))}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(deserialize_estimator(state["source"]), Calibration(**state["calibration"]))

    def _predict_expected_label(self, X: Any) -> FloatArray:
        return self.calibration(predict_expected_label(self.source, X, self.calibration.binary))


def _apply_link(prediction: FloatArray, binary: bool) -> FloatArray:
    return logit(np.clip(prediction, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)) if binary else prediction


def _fit_intercept(score: FloatArray, label: FloatArray, binary: bool) -> float:
    """The shift that makes the mean prediction equal the mean label."""
    mean = label.mean(dtype=np.float64)
    if not binary:
        return float(mean - score.mean())
    bracket = logit(mean) - score.max() - 1, logit(mean) - score.min() + 1
    return brentq(lambda shift: expit(score + shift).mean() - mean, *bracket, maxiter=1000)
