"""Computes feature effects and alarm thresholds while a fold's model and training rows are in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from icuboost.analysis.alarms import compute_alarm_thresholds
from icuboost.analysis.importance import compute_concept_effects
from icuboost.estimators.capabilities import Explains, predict_expected_label
from icuboost.plugins.contracts import Fitted, Training

_THRESHOLD_ROWS = 10_000
# TreeSHAP costs far more per row than a fit does, so its sample is a small fixed fraction of the rows.
_SHAP_FRACTION, _MIN_SHAP_ROWS, _MAX_SHAP_ROWS = 1 / 250, 100, 1000


@dataclass(frozen=True)
class Inspection:
    """Computed from training rows only."""

    effects: Mapping[str, float] = field(default_factory=dict)  # by concept
    thresholds: Mapping[str, float] = field(default_factory=dict)  # by alarm setting


def inspect_models(models: Sequence[Fitted], training: Training) -> list[Inspection]:
    """Every model sees the same seeded sample, so differences along a path are not sampling noise."""
    table = training.table
    sample = np.random.default_rng(training.seed).choice(
        len(table), min(len(table), _THRESHOLD_ROWS), replace=False
    )
    shap_row_count = int(np.clip(len(table) * _SHAP_FRACTION, _MIN_SHAP_ROWS, _MAX_SHAP_ROWS))
    shap_features = table.features.take(sample[:shap_row_count])
    threshold_features = None if table.onsets is None else table.features.take(sample)

    def inspect_model(model: Fitted) -> Inspection:
        effects, thresholds = {}, {}
        if isinstance(model, Explains):
            effects = compute_concept_effects(model.contributions(shap_features), list(shap_features))
        if threshold_features is not None:
            thresholds = compute_alarm_thresholds(
                predict_expected_label(model, threshold_features, True), float(table.label.mean())
            )
        return Inspection(effects, thresholds)

    return [inspect_model(model) for model in models]
