"""A new model of the source's type, without an anchor, tuned by cross-validation on the sample."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from icuboost.adaptation.samples import assign_stratified_folds, compute_pooled_losses
from icuboost.arrays import FloatArray
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.estimators.linear import LinearPipeline
from icuboost.plugins.capabilities import (
    HasGamma,
    TrainsLocally,
    fit_path_models,
    group_by_path,
    replace_settings,
)
from icuboost.plugins.contracts import Fitted, Model, SelectedSettings, SourceModel, StrategySpec, Training


@dataclass(frozen=True)
class TargetOnly:
    spec = StrategySpec(
        label="trained locally",
        advice="train a model on the local patients alone",
        family="local",
        complexity=40,
        cost=4.0,
    )

    def is_applicable(self, source: SourceModel) -> bool:
        return True

    def fit(self, source: SourceModel, training: Training) -> tuple[Fitted, SelectedSettings]:
        candidates = _list_candidates(source.model)
        best = int(_compute_losses(candidates, training).argmin()) if len(candidates) > 1 else 0
        settings = [asdict(candidate) for candidate in candidates]  # type: ignore[call-overload]
        varied_settings = {
            name: value for name, value in settings[best].items() if any(s[name] != value for s in settings)
        }
        return candidates[best].fit(training), varied_settings


def _list_candidates(model: Model) -> Sequence[Model]:
    if isinstance(model, TrainsLocally):
        return model.local_candidates()
    return [replace_settings(model, gamma=1.0) if isinstance(model, HasGamma) else model]


def _compute_losses(candidates: Sequence[Model], training: Training) -> FloatArray:
    table = training.table
    rows = np.arange(len(table))
    fold = assign_stratified_folds(table, rows, training.seed)
    predictions, candidate_paths = np.empty((len(candidates), len(table))), group_by_path(candidates)
    for fold_index in np.unique(fold):
        is_test = fold == fold_index
        test_stays = np.bincount(table.rows.stay[is_test], minlength=len(table.stays)) > 0
        fold_training = replace(training, table=table.select_stays(~test_stays))
        features = table.select_stays(test_stays).features
        for path in candidate_paths:
            fitted = fit_path_models(fold_training, [candidates[index] for index in path])
            predictions[np.ix_(path, is_test)] = _predict_path(fitted, features, table.binary)
    return compute_pooled_losses(table, rows, predictions)


def _predict_path(path: Sequence[Any], X: Any, binary: bool) -> FloatArray:
    if isinstance(path[0], LinearPipeline):
        return LinearPipeline.predict_expected_labels(path, X)
    return np.array([predict_expected_label(fitted, X, binary) for fitted in path])
