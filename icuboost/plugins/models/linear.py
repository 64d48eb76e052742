"""The linear models: anchor regression or anchor probit, and the logistic baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require
from icuboost.estimators.checks import check_gamma
from icuboost.estimators.linear import AnchorProbit, AnchorRegression, LinearPipeline, LogisticElasticNet
from icuboost.plugins.contracts import Fitted, Training

if TYPE_CHECKING:
    import optuna

_LOCAL_LAMBDA_RATIOS = tuple(10 ** (power / 2) for power in range(2, -9, -1))
_LOCAL_L1_RATIOS = (0.01, 0.5, 1.0)


@dataclass(frozen=True, kw_only=True)
class ElasticNetSettings:
    lambda_ratio: float
    l1_ratio: float

    def __post_init__(self) -> None:
        require(0 <= self.lambda_ratio < float("inf"), "model.lambda_ratio", self.lambda_ratio, "at least 0")
        require(0 <= self.l1_ratio <= 1, "model.l1_ratio", self.l1_ratio, "between 0 and 1")

    def local_candidates(self) -> Sequence[Self]:
        return [
            replace(self, lambda_ratio=lambda_ratio, l1_ratio=l1_ratio)
            for lambda_ratio in _LOCAL_LAMBDA_RATIOS
            for l1_ratio in _LOCAL_L1_RATIOS
        ]

    def suggest(self, trial: optuna.Trial, table: TaskTable) -> Mapping[str, Any]:
        return {
            "lambda_ratio": trial.suggest_float("lambda_ratio", 1e-6, 1.0, log=True),
            "l1_ratio": trial.suggest_float("l1_ratio", 0.0, 1.0),
        }

    def _get_penalty_settings(self) -> dict[str, float]:
        return {"alpha": self.lambda_ratio, "l1_ratio": self.l1_ratio}


@dataclass(frozen=True, kw_only=True)
class LinearAnchor(ElasticNetSettings):
    gamma_grid: ClassVar[tuple[float, ...]] = tuple(2 ** (power / 2) for power in range(17))
    refit_gamma_grid: ClassVar[tuple[float, ...]] = tuple(2.0**power for power in range(8))
    path_settings: ClassVar[tuple[str, ...]] = ("gamma", "lambda_ratio", "l1_ratio")

    gamma: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gamma is not None:
            check_gamma(self.gamma)

    def fit(self, training: Training) -> Fitted:
        return self.fit_path(training, [self])[0]

    def fit_path(self, training: Training, variants: Sequence[Self]) -> list[Fitted]:
        table = training.table
        model = AnchorProbit() if table.binary else AnchorRegression()
        settings = [
            variant._get_penalty_settings() | {"gamma": 1.0 if variant.gamma is None else variant.gamma}
            for variant in variants
        ]
        return [*LinearPipeline.fit_path(model, table.features, table.label, settings, training.anchor)]

    def local_candidates(self) -> Sequence[Self]:
        return [replace(candidate, gamma=1.0) for candidate in super().local_candidates()]


@dataclass(frozen=True, kw_only=True)
class Logistic(ElasticNetSettings):
    path_settings: ClassVar[tuple[str, ...]] = ("lambda_ratio", "l1_ratio")

    def check(self, table: TaskTable) -> Sequence[str]:
        if not table.binary:
            raise InputError(
                f"model=logistic needs a binary label, not {table.label_name}. Use model=linear_anchor."
            )
        return ()

    def fit(self, training: Training) -> Fitted:
        return self.fit_path(training, [self])[0]

    def fit_path(self, training: Training, variants: Sequence[Self]) -> list[Fitted]:
        table, settings = training.table, [variant._get_penalty_settings() for variant in variants]
        self.check(table)
        return [*LinearPipeline.fit_path(LogisticElasticNet(), table.features, table.label, settings)]
