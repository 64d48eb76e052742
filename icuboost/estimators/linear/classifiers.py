"""Linear classifiers with an elastic net: anchor probit, and the logistic baseline."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from icuboost.arrays import FloatArray, State
from icuboost.errors import InputError
from icuboost.estimators.checks import check_binary_labels
from icuboost.estimators.linear.base import LinearModel
from icuboost.estimators.linear.design import DesignMatrix
from icuboost.estimators.linear.newton import BinaryLoss, LossTerms, compute_logistic_terms, minimize_loss
from icuboost.estimators.linear.penalty import ElasticNetPenalty, sort_penalties
from icuboost.estimators.probit import compute_probit_terms
from icuboost.estimators.projection import Projection


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: np.ndarray

    @abstractmethod
    def _apply_link(self, probability: float) -> float:
        """The link function: the inverse of `apply_inverse_link`."""

    @abstractmethod
    def _compute_row_terms(self, score: FloatArray, event: FloatArray) -> LossTerms: ...

    def decision_function(self, X: Any) -> FloatArray:
        return self._compute_scores(self._validate_matrix(X))

    def predict_proba(self, X: Any) -> FloatArray:
        score = self.decision_function(X)
        return np.column_stack([self.apply_inverse_link(-score), self.apply_inverse_link(score)])

    def predict(self, X: Any) -> np.ndarray:
        event = self.decision_function(X) > 0
        return self.classes_[event.astype(int)]

    def to_state(self) -> State:
        return super().to_state() | {"classes": self.classes_.tolist()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = super().from_state(state)
        model.classes_ = np.array(state["classes"])
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _encode_labels(self, y: Any, weight: FloatArray | None, row_count: int, reset: bool) -> FloatArray:
        self.classes_, event = check_binary_labels(y, row_count, None if reset else self.classes_)
        if np.ptp(event if weight is None else event[weight > 0]) == 0:
            raise InputError(
                "y has only one class among the rows with positive weight. A linear classifier needs both."
            )
        return event

    def _compute_null_residual(self, y: FloatArray, mean: float) -> FloatArray:
        return self._compute_row_terms(np.full(len(y), self._apply_link(mean)), y)[1]

    def _minimize_loss(
        self,
        design: DesignMatrix,
        y: FloatArray,
        offset: FloatArray | float,
        projection: Projection | None,
        penalties: list[ElasticNetPenalty],
    ) -> dict[ElasticNetPenalty, FloatArray]:
        """The anchor loss may have several minima. Each γ starts from the unique minimum for γ = 1, so a
        fit is the same alone and on a path."""
        unanchored = BinaryLoss(design, y, offset, self._compute_row_terms)
        coef: FloatArray = np.zeros(design.column_count)
        coef[-1] = self._apply_link(float(design.normalized_weight @ y)) - np.sum(
            design.normalized_weight * offset
        )
        solutions, hessian = {}, None
        for penalty in sort_penalties([replace(penalty, gamma=1.0) for penalty in penalties]):
            coef, hessian = minimize_loss(unanchored, penalty, coef, hessian)
            solutions[penalty] = coef
        for penalty in set(penalties) - set(solutions):
            anchored = replace(unanchored, projection=projection, gamma=penalty.gamma)
            solutions[penalty], _ = minimize_loss(anchored, penalty, solutions[replace(penalty, gamma=1.0)])
        return solutions


class AnchorProbit(LinearClassifier):
    """Minimises [−Σ log Φ(y·f) + (γ − 1)/2·‖Pr‖²] / n + α·(η·‖β‖₁ + ½(1 − η)·‖β‖²) for f = Xβ + intercept.

    y is ±1, r is the derivative of each row's loss, P projects onto the anchor and a constant, and η is
    `l1_ratio`. The columns are not rescaled, so standardise them if `alpha` is positive.
    """

    __metadata_request__fit: ClassVar = {"anchor": True}

    def __init__(self, gamma: float = 1.0, alpha: float = 0.0, l1_ratio: float = 0.5) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.l1_ratio = l1_ratio

    def fit(self, X: Any, y: Any, anchor: Any = None, sample_weight: Any = None) -> Self:
        """`anchor` is one group label per row, or a dense or sparse matrix."""
        return self._fit_coefficients(X, y, anchor, sample_weight)

    def apply_inverse_link(self, score: FloatArray) -> FloatArray:
        return ndtr(score)

    def _apply_link(self, probability: float) -> float:
        return ndtri(probability)

    def _compute_row_terms(self, score: FloatArray, event: FloatArray) -> LossTerms:
        return compute_probit_terms(score, event)


class LogisticElasticNet(LinearClassifier):
    """Minimises the mean logistic loss + α·(η·‖β‖₁ + ½(1 − η)·‖β‖²), where η is `l1_ratio`."""

    def __init__(self, alpha: float = 0.0, l1_ratio: float = 0.5) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit_coefficients(X, y, None, sample_weight)

    def apply_inverse_link(self, score: FloatArray) -> FloatArray:
        return expit(score)

    def _apply_link(self, probability: float) -> float:
        return logit(probability)

    def _compute_row_terms(self, score: FloatArray, event: FloatArray) -> LossTerms:
        return compute_logistic_terms(score, event)
