"""What the linear models share: fitting along a path, the empirical-Bayes refit, and saving."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from icuboost.arrays import FloatArray, IntArray, State
from icuboost.errors import require_choice
from icuboost.estimators.checks import build_anchor_projection, check_sample_weight
from icuboost.estimators.linear.design import DesignMatrix, iterate_row_blocks
from icuboost.estimators.linear.penalty import ElasticNetPenalty
from icuboost.estimators.projection import Projection


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def limit_blas_threads() -> Any:
    """BLAS sums in an order that depends on its thread count, and results must not."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


class LinearModel(BaseEstimator, ABC):
    """A score x·coef_ + intercept_. The constructor's parameters are fields of `ElasticNetPenalty`."""

    refit_setting: ClassVar[str] = "alpha"
    refit_grid: ClassVar[tuple[float, ...]] = tuple(10 ** (power / 2) for power in range(2, -7, -1))

    coef_: FloatArray
    intercept_: float

    @abstractmethod
    def _encode_labels(self, y: Any, weight: FloatArray | None, row_count: int, reset: bool) -> FloatArray:
        """Validate y and convert it to float64."""

    @abstractmethod
    def _minimize_loss(
        self,
        design: DesignMatrix,
        y: FloatArray,
        offset: FloatArray | float,
        projection: Projection | None,
        penalties: list[ElasticNetPenalty],
    ) -> dict[ElasticNetPenalty, FloatArray]:
        """Each penalty's coefficients for the columns of `design`, on top of the scores `offset`."""

    @abstractmethod
    def _compute_null_residual(self, y: FloatArray, mean: float) -> FloatArray:
        """The derivative of each row's loss when the model predicts the mean label."""

    @abstractmethod
    def apply_inverse_link(self, score: FloatArray) -> FloatArray:
        """The expected label at each score."""

    def fit_path(
        self,
        X: Any,
        y: Any,
        settings: Iterable[Mapping[str, float]],
        anchor: Any = None,
        sample_weight: Any = None,
    ) -> list[Self]:
        """One fitted copy per setting, such as those of a `ParameterGrid`. They share all common work."""
        template = clone(self)
        return [
            template._copy_with_solution(*solution)
            for solution in template._solve_path(X, y, settings, anchor, sample_weight)
        ]

    def alpha_max(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """λ_max: the smallest `alpha` at which every coefficient is zero, for l1_ratio = 1 and γ = 1."""
        design, labels, _ = clone(self)._prepare_inputs(X, y, sample_weight, reset=True)
        with limit_blas_threads():
            gradient = design.compute_moments(
                self._compute_null_residual(labels, design.normalized_weight @ labels)
            )
        return float(np.abs(gradient[:-1]).max())

    def refit(self, X: Any, y: Any, alpha: float = 1.0, sample_weight: Any = None) -> Self:
        """A new model for a target's rows, with a Gaussian prior around this one's coefficients.

        It minimises the mean loss at γ = 1 plus alpha/2·‖β − coef_‖², with a free intercept.
        A larger `alpha` keeps it closer to this model.
        """
        check_is_fitted(self)
        design, labels, _ = self._prepare_inputs(X, y, sample_weight, reset=False)
        [(coef, intercept)] = self._fit_corrections(design, labels, self._compute_scores(design.X), [alpha])
        return self._copy_with_solution({}, self.coef_ + coef, self.intercept_ + intercept)

    def refitter(self, X: Any) -> LinearRefitter:
        matrix = self._validate_matrix(X)
        return LinearRefitter(self, matrix, self._compute_scores(matrix))

    def to_state(self) -> State:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return {
            "settings": {name: float(value) for name, value in self.get_params().items()},
            "coef": self.coef_,
            "intercept": self.intercept_,
            "names": None if names is None else list(names),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls()._copy_with_solution(
            state["settings"], np.array(state["coef"], np.float64), float(state["intercept"])
        )
        model.n_features_in_ = len(model.coef_)
        if state["names"] is not None:
            model.feature_names_in_ = np.array(state["names"], dtype=object)
        return model

    def _fit_coefficients(self, X: Any, y: Any, anchor: Any, sample_weight: Any) -> Self:
        [(_, self.coef_, self.intercept_)] = self._solve_path(X, y, [{}], anchor, sample_weight)
        return self

    def _solve_path(
        self, X: Any, y: Any, settings: Iterable[Mapping[str, float]], anchor: Any, sample_weight: Any
    ) -> list[tuple[Mapping[str, float], FloatArray, float]]:
        settings, parameters = list(settings), self.get_params()
        for name in {name for overrides in settings for name in overrides}:
            require_choice("A setting's name", name, parameters)
        penalties = [ElasticNetPenalty(**parameters | dict(overrides)) for overrides in settings]
        design, labels, weight = self._prepare_inputs(X, y, sample_weight, reset=True)
        with limit_blas_threads():
            gammas = [penalty.gamma for penalty in penalties]
            projection = build_anchor_projection(anchor, gammas, len(labels), weight)
            # The constant centres the anchor, so that its origin does not matter.
            projection = None if projection is None or set(gammas) == {1} else projection.add_intercept()
            solutions = self._minimize_loss(design, labels, 0.0, projection, penalties)
        return [
            (overrides, *_uncentre_solution(solutions[penalty], design))
            for overrides, penalty in zip(settings, penalties, strict=True)
        ]

    def _fit_corrections(
        self, design: DesignMatrix, y: FloatArray, offset: FloatArray, alphas: Sequence[float]
    ) -> list[tuple[FloatArray, float]]:
        penalties = [ElasticNetPenalty(alpha=alpha) for alpha in alphas]
        with limit_blas_threads():
            solutions = self._minimize_loss(design, y, offset, None, penalties)
        return [_uncentre_solution(solutions[penalty], design) for penalty in penalties]

    def _prepare_inputs(
        self, X: Any, y: Any, sample_weight: Any, reset: bool
    ) -> tuple[DesignMatrix, FloatArray, FloatArray | None]:
        matrix = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32])
        weight = check_sample_weight(sample_weight, len(matrix))
        labels = self._encode_labels(y, weight, len(matrix), reset)
        with limit_blas_threads():
            return DesignMatrix(matrix, weight), labels, weight

    def _validate_matrix(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=[np.float64, np.float32])

    def _compute_scores(self, matrix: FloatArray) -> FloatArray:
        # Unlike `@`, einsum needs no float64 copy of a float32 matrix.
        return np.einsum("ij,j->i", matrix, self.coef_) + self.intercept_

    def _copy_with_solution(self, overrides: Mapping[str, float], coef: FloatArray, intercept: float) -> Self:
        model = copy.copy(self)
        model.__dict__.update(overrides, coef_=coef, intercept_=intercept)
        return model


@dataclass(frozen=True)
class LinearRefitter:
    """A target's rows and the source model's scores for them."""

    source: LinearModel
    matrix: FloatArray
    score: FloatArray

    def predictions(
        self, y: FloatArray, train: IntArray, test: IntArray, strengths: Sequence[float]
    ) -> FloatArray:
        with limit_blas_threads():
            design = DesignMatrix(self._select_rows(train))
            corrections = self.source._fit_corrections(design, y[train], self.score[train], strengths)
            coefs, intercepts = (np.array(part) for part in zip(*corrections, strict=True))
            shift = np.hstack(
                [coefs @ self._select_rows(test[block]).T for block in iterate_row_blocks(len(test))]
            )
            return self.source.apply_inverse_link(self.score[test] + shift + intercepts[:, None])

    def _select_rows(self, row_indices: IntArray) -> FloatArray:
        """Column-major, like the encoder's output."""
        return self.matrix.T.take(row_indices, axis=1).T


def _uncentre_solution(solution: FloatArray, design: DesignMatrix) -> tuple[FloatArray, float]:
    return solution[:-1], float(solution[-1] - design.centre @ solution[:-1])
