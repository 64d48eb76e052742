"""Prediction intervals from the errors on held-out patients, scaled by age and predicted level."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, IntArray

UNBOUNDED_QUANTILE = 1e6  # the quantile that too few errors cannot bound
MIN_ERROR = 0.05  # points; the scale is fitted on a logarithmic link
RIDGE_ROWS = 10  # the slopes are shrunk as if by this many rows that show no effect


@dataclass(frozen=True)
class ErrorScale:
    """exp(slopes · (x − centre)), with x clipped to percentiles 0.5 to 99.5 of the calibration rows."""

    slopes: list[float]
    centre: list[float]
    lowest: list[float]
    highest: list[float]

    @classmethod
    def fit(cls, covariates: FloatArray, error: FloatArray) -> Self:
        """A gamma regression of the absolute error on `covariates`: (rows, covariates)."""
        from sklearn.linear_model import GammaRegressor

        if (covariates == covariates[:1]).all():
            return cls(*np.zeros((4, covariates.shape[1])).tolist())
        lowest, highest = np.percentile(covariates, [0.5, 99.5], axis=0)
        covariates = np.clip(covariates, lowest, highest)
        centre, standard_deviation = (
            covariates.mean(axis=0),
            np.where(highest > lowest, covariates.std(axis=0), 1),
        )
        regression = GammaRegressor(alpha=RIDGE_ROWS / len(error), solver="newton-cholesky")
        regression.fit((covariates - centre) / standard_deviation, np.maximum(np.abs(error), MIN_ERROR))
        return cls(*np.stack([regression.coef_ / standard_deviation, centre, lowest, highest]).tolist())

    def __call__(self, covariates: FloatArray) -> FloatArray:
        offsets = np.clip(covariates, self.lowest, self.highest) - self.centre
        return np.exp((offsets * self.slopes).sum(axis=1))


@dataclass(frozen=True)
class ConformalInterval:
    """An interval runs from prediction + below × scale to prediction + above × scale."""

    scale: ErrorScale
    below: float
    above: float

    @classmethod
    def fit(cls, prediction: FloatArray, age: FloatArray, label: FloatArray, level: float) -> Self:
        """Each tail gets half of 1 − level, at the conformal rank. SaO2 errors are strongly left-skewed."""
        covariates, error = _build_covariates(prediction, age), label - prediction
        scale = ErrorScale.fit(covariates, error)
        ranked = np.concatenate(
            [[-UNBOUNDED_QUANTILE], np.sort(error / scale(covariates)), [UNBOUNDED_QUANTILE]]
        )
        rank = int(round((len(error) + 1) * (1 - level) / 2, 9))
        return cls(scale, min(float(ranked[rank]), 0), max(float(ranked[-1 - rank]), 0))

    def restrict_range(
        self, prediction: FloatArray, age: FloatArray, patient: IntArray, min_patients: int
    ) -> Self:
        """Narrow each covariate's range until `min_patients` patients reach each of its bounds."""
        by_patient = pd.DataFrame(_build_covariates(prediction, age)).groupby(patient)
        if by_patient.ngroups < min_patients:
            return replace(self, scale=ErrorScale(*np.zeros((4, len(self.scale.slopes))).tolist()))
        lowest = np.maximum(self.scale.lowest, np.sort(by_patient.min(), axis=0)[min_patients - 1])
        highest = np.minimum(self.scale.highest, np.sort(by_patient.max(), axis=0)[-min_patients])
        lowest = np.minimum(lowest, highest)
        return replace(self, scale=replace(self.scale, lowest=lowest.tolist(), highest=highest.tolist()))

    def compute_bounds(self, prediction: FloatArray, age: FloatArray) -> FloatArray:
        """The lower and upper bounds: (2, rows)."""
        return prediction + np.outer([self.below, self.above], self.scale(_build_covariates(prediction, age)))


def _build_covariates(prediction: FloatArray, age: FloatArray) -> FloatArray:
    """Rows without a reading have no age, and a backfilled reading (protocol=paper) may have age zero."""
    return np.column_stack([np.log1p(np.nan_to_num(age)), prediction])
