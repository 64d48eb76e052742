"""A fitted SaO2 sensor: prediction = patient anchor + (1 − β)·trees + β₁·cOUR."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, State
from icuboost.estimators.sensor.inputs import LabelledRows, SensorColumns
from icuboost.estimators.sensor.trees import TreeEnsemble

if TYPE_CHECKING:
    import xgboost


@dataclass(frozen=True)
class SensorAnchor:
    """c₀ + c₁·last reading + c₂·mean reading, in %. A row without a reading gets the prior, or else NaN."""

    c0: float = 0.0
    c1: float = 1.0
    c2: float = 0.0
    prior: float | None = None

    def __call__(self, regressors: FloatArray) -> FloatArray:
        anchor = self.c0 + self.c1 * regressors[:, 1] + self.c2 * regressors[:, 2]
        return anchor if self.prior is None else np.where(np.isnan(anchor), self.prior, anchor)


@dataclass(frozen=True)
class TrainingMeans:
    """Means of the training rows."""

    last: float
    mean: float
    uptake: float  # cOUR
    mass: float | None  # kg; imputed for a patient without a recorded mass

    @classmethod
    def from_rows(cls, rows: LabelledRows, columns: SensorColumns) -> Self:
        _, last, mean = np.nanmean(columns.build_anchor_regressors(rows.features), axis=0)
        mass = columns.compute_mean_mass(rows)
        uptake = pd.Series(columns.compute_cumulative_uptake(rows.features, mass)).mean()
        return cls(float(last), float(mean), float(np.nan_to_num(uptake)), mass)


@dataclass(frozen=True, kw_only=True)
class VirtualSensor:
    columns: SensorColumns
    anchor: SensorAnchor
    trees: TreeEnsemble
    beta: float
    beta1: float
    typical: TrainingMeans
    uptake_offset: float = 0.0  # is subtracted from cOUR where that is known

    def predict(self, X: pd.DataFrame) -> FloatArray:
        """SaO2 in %. It is NaN where the patient anchor is."""
        return self._compute_components(X)["prediction"].to_numpy()

    def details(self, X: pd.DataFrame) -> pd.DataFrame:
        """`patient_anchor`, `tree_part` and `uptake_part` add up to the prediction.

        `tree_sum` is the tree part before β. `uptake_known` is false where a missing cOUR is set to zero,
        and `has_reading` where no reading is old enough.
        """
        return self._compute_components(X).drop(columns="prediction")

    def fit_summary(self) -> dict[str, float]:
        anchor = {name: value for name, value in asdict(self.anchor).items() if value is not None}
        size = {"inputs": len(self.columns.inputs), "trees": len(self.trees.leaf_counts)}
        return size | {
            "leaves": sum(self.trees.leaf_counts),
            **anchor,
            "beta": self.beta,
            "beta1": self.beta1,
        }

    def contributions(self, X: pd.DataFrame) -> FloatArray:
        """Each column's contribution to prediction − a constant, through the trees, the anchor and cOUR."""
        columns, means = self.columns, self.typical
        columns.check_columns(X)
        regressors, get_indices = columns.build_anchor_regressors(X), X.columns.get_indexer
        anchor = self.anchor(regressors)
        contributions = np.zeros(X.shape)
        contributions[:, get_indices(columns.inputs)] = (1 - self.beta) * self.trees.compute_shap_values(
            columns.get_tree_inputs(X)
        )
        mean_contribution = np.nan_to_num(self.anchor.c2 * (regressors[:, 2] - means.mean))
        last_contribution = anchor - self.anchor(np.array([[1, means.last, means.mean]])) - mean_contribution
        contributions[:, get_indices([columns.last, columns.mean])] += np.column_stack(
            [last_contribution, mean_contribution]
        )
        if columns.uptake:
            centred_uptake = self._compute_uptake(X) - (means.uptake - self.uptake_offset)
            contributions[:, get_indices(columns.uptake)] += (
                self.beta1 * centred_uptake[:, None] / len(columns.uptake)
            )
        contributions[np.isnan(anchor)] = np.nan
        return contributions

    def to_xgboost(self) -> xgboost.Booster:
        """A stock model with 1 − β folded into its leaves. `compute_base_margin` gives its `base_margin`."""
        booster = self.trees.scale_leaves(1 - self.beta).to_booster()
        booster.feature_names = list(self.columns.inputs)
        return booster

    def compute_base_margin(self, X: pd.DataFrame) -> FloatArray:
        """The patient anchor plus the uptake part."""
        self.columns.check_columns(X)
        return self.anchor(self.columns.build_anchor_regressors(X)) + self.beta1 * self._compute_uptake(X)

    def to_state(self) -> State:
        """The backend is left out, so that a saved sensor runs wherever stock XGBoost does."""
        columns = asdict(self.columns)
        return {
            "columns": columns | {role: list(columns[role]) for role in ("inputs", "uptake")},
            "anchor": asdict(self.anchor),
            "trees": self.trees.model,
            "beta": self.beta,
            "beta1": self.beta1,
            "typical": asdict(self.typical),
            "uptake_offset": self.uptake_offset,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**cls._parse_state(state))

    @classmethod
    def _parse_state(cls, state: State) -> dict[str, Any]:
        columns = state["columns"]
        return state | {
            "columns": SensorColumns(
                **columns | {role: tuple(columns[role]) for role in ("inputs", "uptake")}
            ),
            "anchor": SensorAnchor(**state["anchor"]),
            "trees": TreeEnsemble(state["trees"]),
            "typical": TrainingMeans(**state["typical"]),
        }

    def _compute_uptake(self, X: pd.DataFrame) -> FloatArray:
        return np.nan_to_num(
            self.columns.compute_cumulative_uptake(X, self.typical.mass) - self.uptake_offset
        )

    def _compute_components(self, X: pd.DataFrame) -> pd.DataFrame:
        columns = self.columns
        columns.check_columns(X)
        anchor = self.anchor(columns.build_anchor_regressors(X))
        uptake, has_anchor = self._compute_uptake(X), ~np.isnan(anchor)
        tree_sum, prediction = np.full((2, len(X)), np.nan)
        tree_sum[has_anchor], prediction[has_anchor] = self.trees.predict_blend(
            columns.get_tree_inputs(X)[has_anchor],
            anchor[has_anchor],
            uptake[has_anchor],
            self.beta,
            self.beta1,
        )
        components = {
            "prediction": prediction,
            "patient_anchor": anchor,
            "tree_part": (1 - self.beta) * tree_sum,
            "uptake_part": np.where(has_anchor, self.beta1 * uptake, np.nan),
            "tree_sum": tree_sum,
            "reading_age": X[columns.age].to_numpy(np.float64),
            "has_reading": columns.has_reading(X),
            "uptake_known": ~np.isnan(columns.compute_cumulative_uptake(X, self.typical.mass)),
        }
        return pd.DataFrame(components, index=X.index)
