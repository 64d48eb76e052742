"""Anchor boosting: regression for values, probit for events."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

from icuboost.arrays import BoolArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import require
from icuboost.estimators.boosting import AnchorBoostingClassifier, AnchorBoostingRegressor
from icuboost.estimators.boosting.settings import BoosterSettings, check_settings
from icuboost.estimators.checks import check_gamma
from icuboost.plugins.contracts import Fitted, Training
from icuboost.plugins.models.plain_boosting import BoostingSettings, select_validation_rows


@dataclass(frozen=True, kw_only=True)
class AnchorBoosting(BoostingSettings):
    max_depth: int | None  # type: ignore[assignment]
    min_child_samples: int
    max_bin: int
    tail_fraction: float
    grower: str
    num_leaves: int | None
    subsample: float
    colsample_bytree: float
    lightgbm_params: dict[str, Any]
    gamma: float | None = None

    gamma_grid: ClassVar[tuple[float, ...]] = tuple(2 ** (power / 2) for power in range(9))
    refit_gamma_grid: ClassVar[tuple[float, ...]] = (1.0, 2.0, 4.0, 8.0, 16.0)
    path_settings: ClassVar[tuple[str, ...]] = ("gamma", "n_estimators")

    def __post_init__(self) -> None:
        check_gamma(self._gamma)
        check_settings(BoosterSettings(**asdict(self)), prefix="model.")

    def check(self, table: TaskTable) -> Sequence[str]:
        if table.binary:
            require(self._gamma >= 1, "gamma", self.gamma, "at least 1 for a binary label")
        elif self.min_split_gain > 10 * (variance := table.label.var()):
            return [
                f"model.min_split_gain={self.min_split_gain:g} is large beside the label's variance of "
                f"{variance:.2g}, so boosting may end after few trees. Lower it, or rescale the label."
            ]
        return []

    def fit(self, training: Training) -> Fitted:
        return self.fit_path(training, [self])[0]

    def fit_path(self, training: Training, variants: Sequence[Self]) -> list[Fitted]:
        """With `patience`, select the tree count on validation patients, then refit on all patients."""
        gammas, tree_counts = [model._gamma for model in variants], [model.n_estimators for model in variants]
        if self.patience is not None:
            stopped = self._fit_estimators(training, gammas, tree_counts, select_validation_rows(training))
            tree_counts = [max(1, model.n_estimators_) for model in stopped]
        return list(self._fit_estimators(training, gammas, tree_counts, None))

    def local_candidates(self) -> Sequence[Self]:
        return [replace(model, gamma=None, tail_fraction=1.0) for model in super().local_candidates()]

    @property
    def _gamma(self) -> float:
        return 1.0 if self.gamma is None else self.gamma

    def _fit_estimators(
        self, training: Training, gammas: list[float], tree_counts: list[int], validation: BoolArray | None
    ) -> list[Any]:
        """One estimator for each pair of a γ and a number of trees."""
        table, unique_gammas = training.table, sorted(set(gammas))
        settings: dict[str, Any] = asdict(self) | {
            "n_estimators": max(tree_counts),
            "patience": None if validation is None else self.patience,
        }
        booster = AnchorBoostingClassifier if table.binary else AnchorBoostingRegressor
        estimator = booster(**settings, random_state=training.seed, n_jobs=training.threads)
        fitted = estimator.fit_path(
            table.features, table.label, unique_gammas, training.anchor, validation=validation
        )
        return [
            fitted[unique_gammas.index(gamma)].truncated(count)
            for gamma, count in zip(gammas, tree_counts, strict=True)
        ]
