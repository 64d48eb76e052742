"""Linear anchor regression with an elastic net."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import pinvh
from sklearn.base import RegressorMixin

from icuboost.arrays import FloatArray
from icuboost.estimators.checks import check_regression_labels
from icuboost.estimators.linear.active_set import minimize_quadratic
from icuboost.estimators.linear.base import LinearModel
from icuboost.estimators.linear.design import DesignMatrix
from icuboost.estimators.linear.penalty import ElasticNetPenalty, sort_penalties
from icuboost.estimators.projection import Projection

_MIN_EIGENVALUE = 1e-14  # relative to the largest; smaller ones of a Gram matrix are rounding error


class AnchorRegression(RegressorMixin, LinearModel):
    """Minimises [‖e‖² + (γ − 1)·‖Pe‖²] / (2n) + α·(η·‖β‖₁ + ½(1 − η)·‖β‖²) for e = y − Xβ − intercept.

    P projects onto the anchor and a constant, and η is `l1_ratio`. With γ = 1 this is scikit-learn's
    `ElasticNet`. The columns are not rescaled, so standardise them if `alpha` is positive.
    """

    __metadata_request__fit: ClassVar = {"anchor": True}

    def __init__(self, gamma: float = 1.0, alpha: float = 0.0, l1_ratio: float = 0.5) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.l1_ratio = l1_ratio

    def fit(self, X: Any, y: Any, anchor: Any = None, sample_weight: Any = None) -> Self:
        """`anchor` is one group label per row, or a dense or sparse matrix."""
        return self._fit_coefficients(X, y, anchor, sample_weight)

    def predict(self, X: Any) -> FloatArray:
        return self._compute_scores(self._validate_matrix(X))

    def apply_inverse_link(self, score: FloatArray) -> FloatArray:
        return score

    def _encode_labels(self, y: Any, weight: FloatArray | None, row_count: int, reset: bool) -> FloatArray:
        return check_regression_labels(y, row_count)

    def _compute_null_residual(self, y: FloatArray, mean: float) -> FloatArray:
        return mean - y

    def _minimize_loss(
        self,
        design: DesignMatrix,
        y: FloatArray,
        offset: FloatArray | float,
        projection: Projection | None,
        penalties: list[ElasticNetPenalty],
    ) -> dict[ElasticNetPenalty, FloatArray]:
        """One pass over the rows gives two Gram matrices; each penalty is then a p × p problem."""
        mean = design.normalized_weight @ (y - offset)
        centred = y - offset - mean
        gram, moments = design.compute_gram()[:-1, :-1], design.compute_moments(centred)[:-1]
        anchor_gram, anchor_moments = np.zeros_like(gram), np.zeros_like(moments)
        if projection is not None:
            coordinates = design.compute_column_coordinates(projection)[:-1]
            anchor_gram = coordinates @ coordinates.T
            anchor_moments = coordinates @ design.compute_coordinates(projection, centred)

        solutions = {}
        coef: FloatArray = np.zeros(len(moments))
        for penalty in sort_penalties(penalties):
            hessian = gram + (penalty.gamma - 1) * anchor_gram
            linear = moments + (penalty.gamma - 1) * anchor_moments
            if penalty.alpha == 0:
                coef = _solve_least_squares(hessian, linear, design.variance[:-1])
            else:
                l1, l2 = penalty.compute_weights(design)
                coef = minimize_quadratic(hessian + np.diag(l2[:-1]), linear, l1[:-1], coef)
            solutions[penalty] = np.append(coef, mean)
        return solutions


def _solve_least_squares(hessian: FloatArray, linear: FloatArray, variance: FloatArray) -> FloatArray:
    """If columns are redundant, the solution whose standardised coefficients have the least norm."""
    scale = np.divide(1.0, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)
    return scale * (pinvh(hessian * np.outer(scale, scale), rtol=_MIN_EIGENVALUE) @ (scale * linear))
