"""A linear model and its preprocessing, as one fitted object that takes a task's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from icuboost.arrays import FloatArray, State
from icuboost.estimators.linear.base import LinearModel, LinearRefitter
from icuboost.estimators.linear.classifiers import AnchorProbit, LinearClassifier, LogisticElasticNet
from icuboost.estimators.linear.encoder import StandardEncoder
from icuboost.estimators.linear.regression import AnchorRegression

_MODEL_CLASSES: dict[str, type[LinearModel]] = {
    model.__name__: model for model in (AnchorRegression, AnchorProbit, LogisticElasticNet)
}


@dataclass(frozen=True)
class LinearPipeline:
    """The encoder is fitted on the training rows, and is unchanged by every refit."""

    refit_setting: ClassVar[str] = LinearModel.refit_setting
    refit_grid: ClassVar[tuple[float, ...]] = LinearModel.refit_grid

    encoder: StandardEncoder
    model: LinearModel
    alpha_max: float  # λ_max of the training rows

    @classmethod
    def fit_path(
        cls, model: LinearModel, X: Any, y: Any, settings: Sequence[Mapping[str, float]], anchor: Any = None
    ) -> list[Self]:
        """One pipeline per setting. Each setting has an `alpha`, as a fraction of λ_max."""
        encoder = StandardEncoder()
        encoded = encoder.fit_transform(X)
        alpha_max = model.alpha_max(encoded, y)
        absolute = [{**setting, "alpha": setting["alpha"] * alpha_max} for setting in settings]
        return [cls(encoder, fitted, alpha_max) for fitted in model.fit_path(encoded, y, absolute, anchor)]

    @classmethod
    def predict_expected_labels(cls, path: Sequence[Self], X: pd.DataFrame) -> FloatArray:
        """Predict with the pipelines from one `fit_path`, which share their encoder: (pipelines, rows)."""
        encoded = path[0].encoder.transform(X)
        return np.array(
            [pipeline.model.apply_inverse_link(pipeline.model._compute_scores(encoded)) for pipeline in path]
        )

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(self.encoder.transform(X))

    @available_if(lambda self: isinstance(self.model, LinearClassifier))
    def predict_proba(self, X: Any) -> FloatArray:
        return self.model.predict_proba(self.encoder.transform(X))

    def refit(self, X: Any, y: Any, alpha: float = 1.0) -> Self:
        return replace(self, model=self.model.refit(self.encoder.transform(X), y, alpha))

    def refitter(self, X: Any) -> LinearRefitter:
        return self.model.refitter(self.encoder.transform(X))

    def get_coefficients(self) -> pd.Series:
        """The change of the score per training standard deviation, by encoded column."""
        return pd.Series(self.model.coef_, self.encoder.get_feature_names_out())

    def contributions(self, X: pd.DataFrame) -> FloatArray:
        encoded = self.encoder.transform(X)
        contributions = np.zeros((len(encoded), self.encoder.n_features_in_), order="F")
        for values, source, coef in zip(encoded.T, self.encoder.source_, self.model.coef_, strict=True):
            contributions[:, source] += values * coef
        return contributions

    def fit_summary(self) -> dict[str, float]:
        return {
            "inputs": self.encoder.n_features_in_,
            "coefficients": len(self.model.coef_),
            "nonzero_coefficients": int(np.count_nonzero(self.model.coef_)),
            "lambda_max": self.alpha_max,
        }

    def to_state(self) -> State:
        return {
            "encoder": self.encoder.to_state(),
            "kind": type(self.model).__name__,
            "model": self.model.to_state(),
            "alpha_max": self.alpha_max,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = _MODEL_CLASSES[state["kind"]].from_state(state["model"])
        return cls(StandardEncoder.from_state(state["encoder"]), model, state["alpha_max"])
