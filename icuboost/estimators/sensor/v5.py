"""v5: the paper's three parts, each fitted to the percentage error on which the sensor is scored.

The median weighted by 1/y minimises MAPE. SaO2 is left-skewed, so that median lies well above the mean
that squared error finds. Readings are whole numbers, so the loss is smoothed over half a point: this gives
the median of the readings as if each were spread over the values that round to it.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, IntArray, State
from icuboost.estimators.sensor.inputs import LabelledRows, SensorColumns
from icuboost.estimators.sensor.intervals import ConformalInterval, ErrorScale
from icuboost.estimators.sensor.trees import TrainingExamples, TreeTrainer
from icuboost.estimators.sensor.virtual_sensor import SensorAnchor, TrainingMeans, VirtualSensor

SMOOTHING = 0.5  # points of saturation
INNER_FOLDS = 5
IRLS_ITERATIONS = 60


@dataclass(frozen=True, kw_only=True)
class IntervalSensor(VirtualSensor):
    """A row without a reading that is old enough starts from the population prior, and is flagged."""

    spread: ConformalInterval
    prior_spread: ConformalInterval
    interval_level: float
    bounds: tuple[float, float]  # of a plausible reading

    def details(self, X: pd.DataFrame) -> pd.DataFrame:
        """The parts, then `interval_low`, `interval_high` and `is_prior`."""
        components = self._compute_components(X)
        prediction, age = components.pop("prediction").to_numpy(), components["reading_age"].to_numpy()
        is_prior = ~components["has_reading"].to_numpy()
        interval_bounds = np.where(
            is_prior,
            self.prior_spread.compute_bounds(prediction, age),
            self.spread.compute_bounds(prediction, age),
        )
        low, high = np.clip(interval_bounds, *self.bounds)
        return components.assign(interval_low=low, interval_high=high, is_prior=is_prior)

    def restrict_intervals(self, X: pd.DataFrame, patient: IntArray, min_patients: int) -> Self:
        """Apply `ConformalInterval.restrict_range` to both spreads, given the training rows."""
        prediction, age = self._compute_components(X)[["prediction", "reading_age"]].to_numpy().T
        has_reading = self.columns.has_reading(X)
        spread, prior_spread = (
            fitted.restrict_range(prediction[rows], age[rows], patient[rows], min_patients)
            for fitted, rows in ((self.spread, has_reading), (self.prior_spread, ~has_reading))
        )
        return replace(self, spread=spread, prior_spread=prior_spread)

    def fit_summary(self) -> dict[str, float]:
        power = self.spread.scale.slopes[0]
        return super().fit_summary() | {"interval_level": self.interval_level, "interval_age_power": power}

    def to_state(self) -> State:
        spreads = {"spread": asdict(self.spread), "prior_spread": asdict(self.prior_spread)}
        return (
            super().to_state()
            | spreads
            | {"interval_level": self.interval_level, "bounds": list(self.bounds)}
        )

    @classmethod
    def _parse_state(cls, state: State) -> dict[str, Any]:
        spreads = {
            name: ConformalInterval(**state[name] | {"scale": ErrorScale(**state[name]["scale"])})
            for name in ("spread", "prior_spread")
        }
        return super()._parse_state(state) | spreads | {"bounds": tuple(state["bounds"])}


@dataclass(frozen=True, kw_only=True)
class V5Method:
    columns: SensorColumns
    boosting: TreeTrainer
    interval_level: float
    bounds: tuple[float, float]

    def fit(self, rows: LabelledRows, seed: int, validation: LabelledRows | None = None) -> IntervalSensor:
        """Predictions for held-out patients give the number of trees, β, β₁ and the intervals."""
        has_reading = self.columns.has_reading(rows.features)
        held_out, rounds = self._predict_out_of_fold(rows, seed)
        anchor, tree_sum, uptake = held_out[["patient_anchor", "tree_sum", "uptake_part"]].to_numpy().T
        beta, beta1 = fit_blend_coefficients(
            rows.label[has_reading], anchor[has_reading], tree_sum[has_reading], uptake[has_reading]
        )
        prediction, age = anchor + (1 - beta) * tree_sum + beta1 * uptake, held_out["reading_age"].to_numpy()
        spread, prior_spread = (
            ConformalInterval.fit(prediction[mask], age[mask], rows.label[mask], self.interval_level)
            for mask in (has_reading, ~has_reading)
        )
        sensor = self._fit_unblended_sensor(
            rows, rounds if validation is None else self.boosting.rounds, validation
        )
        return IntervalSensor(
            **vars(replace(sensor, beta=beta, beta1=beta1)),
            spread=spread,
            prior_spread=prior_spread,
            interval_level=self.interval_level,
            bounds=self.bounds,
        )

    def _predict_out_of_fold(self, rows: LabelledRows, seed: int) -> tuple[pd.DataFrame, int]:
        """Each row's details from a sensor that was not trained on its patient, and the mean tree count."""
        has_reading = self.columns.has_reading(rows.features)
        details, tree_counts = [], []
        for is_held_out in rows.split_into_folds(INNER_FOLDS, seed, has_reading):
            sensor = self._fit_unblended_sensor(
                rows[~is_held_out], self.boosting.rounds, rows[is_held_out & has_reading]
            )
            details.append(sensor.details(rows.features[is_held_out]).set_axis(np.flatnonzero(is_held_out)))
            tree_counts.append(len(sensor.trees.leaf_counts))
        return pd.concat(details).sort_index(), round(np.mean(tree_counts))

    def _fit_unblended_sensor(
        self, rows: LabelledRows, rounds: int, validation: LabelledRows | None
    ) -> VirtualSensor:
        """With β = 0 and β₁ = 1, its uptake part is cOUR's distance from its mean."""
        anchor, typical = self._fit_anchor(rows), TrainingMeans.from_rows(rows, self.columns)
        trainer = replace(self.boosting, rounds=rounds, smoothing=SMOOTHING)
        validation_examples = None if validation is None else self._build_examples(validation, anchor)
        return VirtualSensor(
            columns=self.columns,
            anchor=anchor,
            trees=trainer.grow_trees(self._build_examples(rows, anchor), validation_examples),
            beta=0.0,
            beta1=1.0,
            typical=typical,
            uptake_offset=typical.uptake,
        )

    def _fit_anchor(self, rows: LabelledRows) -> SensorAnchor:
        has_reading = self.columns.has_reading(rows.features)
        regressors, label = (
            self.columns.build_anchor_regressors(rows.features)[has_reading],
            rows.label[has_reading],
        )
        # Centring splits the coefficient of collinear regressors without biasing the intercept.
        centre = np.array([0, *regressors[:, 1:].mean(axis=0)])
        level, c1, c2 = fit_median_regression(regressors - centre, label, label).tolist()
        prior_labels = label if has_reading.all() else rows.label[~has_reading]
        (prior,) = fit_median_regression(np.ones((len(prior_labels), 1)), prior_labels, prior_labels).tolist()
        return SensorAnchor(float(level - centre[1:] @ [c1, c2]), c1, c2, prior)

    def _build_examples(self, rows: LabelledRows, anchor: SensorAnchor) -> TrainingExamples:
        margin, weight = (
            anchor(self.columns.build_anchor_regressors(rows.features)),
            rows.label.mean() / rows.label,
        )
        return TrainingExamples(self.columns.get_tree_inputs(rows.features), rows.label, margin, weight)


def fit_median_regression(design: FloatArray, target: FloatArray, label: FloatArray) -> FloatArray:
    """Minimise Σ |target − design·b| / label, smoothed as for the trees, by reweighted least squares."""
    weight = 1 / label
    for _ in range(IRLS_ITERATIONS):
        root = np.sqrt(weight)
        coefficients = np.linalg.lstsq(design * root[:, None], target * root, rcond=1e-8)[0]
        weight = 1 / (label * np.maximum(np.abs(target - design @ coefficients), SMOOTHING))
    return coefficients


def fit_blend_coefficients(
    label: FloatArray, anchor: FloatArray, tree_sum: FloatArray, uptake: FloatArray
) -> tuple[float, float]:
    """The β in [0, 1] and the β₁ with the lowest percentage error, whatever the uptake signal's unit."""
    unit = np.abs(uptake).max() or 1.0
    design = np.column_stack([tree_sum, uptake / unit])
    tree_weight = float(np.clip(fit_median_regression(design, label - anchor, label)[0], 0, 1))
    (uptake_weight,) = fit_median_regression(design[:, 1:], label - anchor - tree_weight * tree_sum, label)
    return 1 - tree_weight, float(uptake_weight / unit)
