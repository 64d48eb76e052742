"""LightGBM and XGBoost without an anchor, as baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from icuboost.arrays import BoolArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import require
from icuboost.estimators.plain_boosting import PlainBoosting, PlainLightGbm, PlainXgBoost
from icuboost.evaluation.splits import assign_patient_folds
from icuboost.plugins.contracts import Fitted, Training

if TYPE_CHECKING:
    import optuna

_MAX_DEPTH = 16
_LOCAL_DEPTHS = (2, 3, 4)
_LOCAL_EARLY_STOPPING_ROUNDS = 20
_EARLY_STOPPING_FOLDS = 5  # one of them is held out


def select_validation_rows(training: Training) -> BoolArray:
    """The rows of a fifth of the training patients, on which the number of trees is chosen."""
    patient = training.table.patient
    folds = np.clip(len(np.unique(patient)), 2, _EARLY_STOPPING_FOLDS)
    return assign_patient_folds(patient, folds, training.seed) == 0


@dataclass(frozen=True, kw_only=True)
class BoostingSettings:
    n_estimators: int
    max_depth: int
    learning_rate: float
    min_split_gain: float
    l2: float
    patience: int | None

    def __post_init__(self) -> None:
        require(self.n_estimators >= 1, "model.n_estimators", self.n_estimators, "at least 1")
        require(
            1 <= self.max_depth <= _MAX_DEPTH,
            "model.max_depth",
            self.max_depth,
            f"between 1 and {_MAX_DEPTH}",
        )
        require(
            0 < self.learning_rate <= 1, "model.learning_rate", self.learning_rate, "above 0 and at most 1"
        )
        require(self.min_split_gain >= 0, "model.min_split_gain", self.min_split_gain, "at least 0")
        require(self.l2 >= 0, "model.l2", self.l2, "at least 0")
        require(self.patience is None or self.patience >= 1, "model.patience", self.patience, "at least 1")

    def local_candidates(self) -> Sequence[Self]:
        return [
            replace(self, max_depth=depth, patience=self.patience or _LOCAL_EARLY_STOPPING_ROUNDS)
            for depth in _LOCAL_DEPTHS
        ]

    def suggest(self, trial: optuna.Trial, table: TaskTable) -> Mapping[str, Any]:
        return {
            "n_estimators": trial.suggest_int("n_estimators", 50, 2000, log=True),
            "max_depth": trial.suggest_int("max_depth", 2, 8),
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
            "l2": trial.suggest_float("l2", 0.01, 100.0, log=True),
        }

    def _fit_estimator(
        self, library: type[PlainBoosting], training: Training, **library_settings: Any
    ) -> Fitted:
        """`library_settings` holds the parameters whose names differ between LightGBM and XGBoost."""
        table = training.table
        shared = {"max_depth": self.max_depth, "learning_rate": self.learning_rate, "reg_lambda": self.l2}
        model = library(
            shared | library_settings | {"seed": training.seed},
            self.n_estimators,
            table.binary,
            training.threads,
        )
        if self.patience is None:
            return model.fit(table.features, table.label)
        return model.fit(table.features, table.label, select_validation_rows(training), self.patience)


@dataclass(frozen=True, kw_only=True)
class LightGbm(BoostingSettings):
    min_child_samples: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.min_child_samples >= 1, "model.min_child_samples", self.min_child_samples, "at least 1")

    def fit(self, training: Training) -> Fitted:
        return self._fit_estimator(
            PlainLightGbm,
            training,
            num_leaves=2**self.max_depth,
            min_split_gain=self.min_split_gain,
            min_child_samples=self.min_child_samples,
        )


@dataclass(frozen=True, kw_only=True)
class XgBoost(BoostingSettings):
    min_child_weight: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.min_child_weight >= 0, "model.min_child_weight", self.min_child_weight, "at least 0")

    def fit(self, training: Training) -> Fitted:
        return self._fit_estimator(
            PlainXgBoost, training, min_split_loss=self.min_split_gain, min_child_weight=self.min_child_weight
        )
