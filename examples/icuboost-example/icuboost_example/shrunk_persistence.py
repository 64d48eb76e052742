"""A model plugin: the settings, and the fitted estimator that they give."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import pandas as pd

from icuboost.arrays import FloatArray, State
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require
from icuboost.estimators.states import register
from icuboost.plugins.contracts import Training


@dataclass(frozen=True, kw_only=True)
class ShrunkPersistence:
    concept: str
    prior_weight: float

    def __post_init__(self) -> None:
        require(self.prior_weight >= 0, "model.prior_weight", self.prior_weight, "0 or more")

    def check(self, table: TaskTable) -> Sequence[str]:
        """Optional: reject an unsupported task before any training."""
        if table.binary or f"{self.concept}__mean" not in table.features:
            raise InputError(f"shrunk_persistence needs a task that forecasts {self.concept} from its past.")
        return []

    def fit(self, training: Training) -> ShrunkMean:
        return ShrunkMean(self.concept, self.prior_weight, float(training.table.label.mean()))


@register  # optional, with the two state methods: `icuboost export` can then save the estimator
@dataclass(frozen=True)
class ShrunkMean:
    concept: str
    prior_weight: float
    prior: float

    def predict(self, X: pd.DataFrame) -> FloatArray:
        recent, share = X[f"{self.concept}__mean"], X[f"{self.concept}__observed_share"]
        recent_weight = share / (share + self.prior_weight)
        return (self.prior + recent_weight * (recent - self.prior)).fillna(self.prior).to_numpy()

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)
