"""A strategy plugin: keep the source model, and add a linear correction that is fitted to its residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from icuboost.arrays import FloatArray, State
from icuboost.errors import require
from icuboost.estimators.states import deserialize_estimator, register, serialize_estimator
from icuboost.plugins.contracts import Fitted, SelectedSettings, SourceModel, StrategySpec, Training


@dataclass(frozen=True, kw_only=True)
class ResidualRidge:
    prior_patients: float

    spec = StrategySpec(
        label="residual correction",
        advice="add a linear correction to the model",
        family="refit",
        complexity=25,  # between recalibration (20) and refitting (30)
    )

    def __post_init__(self) -> None:
        setting = "strategy.residual_ridge.prior_patients"
        require(self.prior_patients > 0, setting, self.prior_patients, "positive")

    def is_applicable(self, source: SourceModel) -> bool:
        return not source.binary

    def fit(self, source: SourceModel, training: Training) -> tuple[CorrectedModel, SelectedSettings]:
        table = training.table
        features = table.features.select_dtypes("number").astype(float)
        features = features.loc[:, features.std() > 0]
        mean, scale = features.mean(), features.std()
        residual = table.label - source.estimator.predict(table.features)
        # A patient's rows are correlated, so the penalty counts patients.
        alpha = self.prior_patients * len(table) / len(np.unique(table.patient))
        ridge = Ridge(alpha).fit(((features - mean) / scale).fillna(0), residual)
        slopes, intercept = ridge.coef_ / scale, float(ridge.intercept_)
        corrected = CorrectedModel(source.estimator, mean.to_dict(), slopes.to_dict(), intercept)
        return corrected, {"intercept": intercept}


@register  # with the two state methods, so that `icuboost adapt` can write the estimator
@dataclass(frozen=True)
class CorrectedModel:
    source: Fitted
    means: dict[str, float]  # by feature
    slopes: dict[str, float]
    intercept: float

    def predict(self, X: pd.DataFrame) -> FloatArray:
        deviations = (X[list(self.means)].astype(float) - pd.Series(self.means)).fillna(0)
        return self.source.predict(X) + self.intercept + (deviations @ pd.Series(self.slopes)).to_numpy()

    def to_state(self) -> State:
        return vars(self) | {"source": serialize_estimator(self.source)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state | {"source": deserialize_estimator(state["source"])})
