"""Fits the paper's sensors X0, XP and v4."""

from dataclasses import dataclass, replace

import numpy as np

from icuboost.arrays import FloatArray
from icuboost.estimators.sensor.inputs import LabelledRows, SensorColumns
from icuboost.estimators.sensor.trees import TrainingExamples, TreeTrainer
from icuboost.estimators.sensor.virtual_sensor import SensorAnchor, TrainingMeans, VirtualSensor

STOPPING_FOLDS = 5  # one of them is the validation set for early stopping
WEIGHT_STABILISER = 1e-6


def compute_cost_weights(label: FloatArray, floor: float, power: float) -> FloatArray:
    """Eq. 2: (1 − k) / (|y|^ν + ε) + k.

    They are nearly the constant k, but cannot be dropped: they set the scale of the trees' penalties.
    """
    return (1 - floor) / (np.abs(label) ** power + WEIGHT_STABILISER) + floor


def fit_least_squares_anchor(regressors: FloatArray, label: FloatArray, weight: FloatArray) -> SensorAnchor:
    """Eq. 21. Centring splits the coefficient of collinear regressors without biasing the intercept."""
    means = np.average(np.column_stack([regressors[:, 1:], label]), axis=0, weights=weight)
    root = np.sqrt(weight)
    centred = (regressors[:, 1:] - means[:2]) * root[:, None]
    slopes = np.linalg.lstsq(centred, (label - means[2]) * root, rcond=1e-8)[0] if np.ptp(centred) else [0, 0]
    return SensorAnchor(float(means[2] - means[:2] @ slopes), float(slopes[0]), float(slopes[1]))


@dataclass(frozen=True, kw_only=True)
class PaperMethod:
    columns: SensorColumns
    boosting: TreeTrainer
    calibrated: bool  # the patient anchor of Eq. 20, or else the last reading
    beta: float
    beta1: float
    weight_floor: float
    weight_power: float

    def fit(self, rows: LabelledRows, seed: int, validation: LabelledRows | None = None) -> VirtualSensor:
        """Stop early on `validation`. If None, select the tree count on held-out patients, then refit."""
        if validation is not None:
            return self._fit_sensor(rows, self.boosting, validation)
        held_out = rows.split_into_folds(STOPPING_FOLDS, seed)[0]
        pilot_sensor = self._fit_sensor(rows[~held_out], self.boosting, rows[held_out])
        return self._fit_sensor(
            rows, replace(self.boosting, rounds=len(pilot_sensor.trees.leaf_counts)), None
        )

    def _fit_sensor(
        self, rows: LabelledRows, trainer: TreeTrainer, validation: LabelledRows | None
    ) -> VirtualSensor:
        anchor = SensorAnchor()
        if self.calibrated:
            anchor = fit_least_squares_anchor(
                self.columns.build_anchor_regressors(rows.features), rows.label, self._compute_weights(rows)
            )
        validation_examples = None if validation is None else self._build_examples(validation, anchor)
        return VirtualSensor(
            columns=self.columns,
            anchor=anchor,
            trees=trainer.grow_trees(self._build_examples(rows, anchor), validation_examples),
            beta=self.beta,
            beta1=self.beta1,
            typical=TrainingMeans.from_rows(rows, self.columns),
        )

    def _compute_weights(self, rows: LabelledRows) -> FloatArray:
        return compute_cost_weights(rows.label, self.weight_floor, self.weight_power)

    def _build_examples(self, rows: LabelledRows, anchor: SensorAnchor) -> TrainingExamples:
        margin = anchor(self.columns.build_anchor_regressors(rows.features))
        return TrainingExamples(
            self.columns.get_tree_inputs(rows.features), rows.label, margin, self._compute_weights(rows)
        )
