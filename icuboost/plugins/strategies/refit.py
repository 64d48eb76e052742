"""Refit the source model's parameters, with γ and the strength selected by cross-validation on the sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from icuboost.adaptation.samples import assign_stratified_folds, compute_pooled_losses
from icuboost.arrays import FloatArray, IntArray
from icuboost.bundle.disclosure import mask_rare_values
from icuboost.bundle.pruning import find_small_leaves
from icuboost.cohort.table import TaskTable
from icuboost.estimators.boosting.estimators import AnchorBooster
from icuboost.estimators.capabilities import Refittable, Refitter
from icuboost.plugins.contracts import (
    Fitted,
    PatientSample,
    SelectedSettings,
    SourceModel,
    StrategyResult,
    StrategySpec,
    Training,
)
from icuboost.privacy import MIN_GROUP_PATIENTS


@dataclass(frozen=True)
class Refit:
    spec = StrategySpec(
        label="refitted",
        advice="refit the model on the local patients",
        family="refit",
        complexity=30,
        cost=3.0,
    )

    def is_applicable(self, source: SourceModel) -> bool:
        return isinstance(source.estimator, Refittable)

    def fit(self, source: SourceModel, training: Training) -> tuple[Fitted, SelectedSettings]:
        table, estimators = training.table, source.estimators
        [(gamma, strength)] = _select_settings(estimators, table, [(np.arange(len(table)), training.seed)])
        refitted = estimators[gamma].refit(table.features, table.label, strength)
        return refitted, {"gamma": gamma, estimators[gamma].refit_setting: strength}

    def fit_for_export(
        self, source: SourceModel, training: Training
    ) -> tuple[Fitted, SelectedSettings, list[str]]:
        """A refitted parameter minus the source's is a local residual, so it needs enough patients."""
        table = training.table
        if not isinstance(source.estimator, AnchorBooster):
            return *self.fit(source, replace(training, table=mask_rare_values(table)[0])), []
        _, settings = self.fit(source, training)
        booster, decay_rate = source.estimators[settings["gamma"]], settings["decay_rate"]
        leaves = booster.apply(table.features).T
        frozen = find_small_leaves(leaves, table.patient, booster.forest_.value.shape[1])
        note = (
            f"In the written model, {frozen.sum():,} of {booster.fit_summary()['leaves']:,} leaves keep the "
            f"sender's value, as they have fewer than {MIN_GROUP_PATIENTS} local patients, or mostly one's "
            "rows."
        )
        refitted = booster.refit(table.features, table.label, decay_rate, frozen=frozen)
        return refitted, settings, [note] * bool(frozen.any() and decay_rate < 1)

    def predict_samples(
        self, source: SourceModel, table: TaskTable, samples: Sequence[PatientSample], threads: int
    ) -> list[StrategyResult]:
        training_sets = [(sample.find_train_rows(table), sample.seed) for sample in samples]
        selected, results = _select_settings(source.estimators, table, training_sets), {}
        for gamma in sorted({gamma for gamma, _ in selected}):
            estimator = source.estimators[gamma]
            refitter = estimator.refitter(table.features)
            for index, (selected_gamma, strength) in enumerate(selected):
                if selected_gamma == gamma:
                    train, test = training_sets[index][0], samples[index].find_test_rows(table)
                    [prediction] = refitter.predictions(table.label, train, test, [strength])
                    settings = {"gamma": gamma, estimator.refit_setting: strength}
                    results[index] = StrategyResult(prediction, settings)
        return [results[index] for index in range(len(samples))]


def _select_settings(
    estimators: Mapping[float, Any], table: TaskTable, training_sets: list[tuple[IntArray, int]]
) -> list[tuple[float, float]]:
    """The best (γ, strength) for each (rows, seed). Ties go to the smallest γ and the smallest change."""
    folds = [(rows, assign_stratified_folds(table, rows, seed)) for rows, seed in training_sets]
    candidates, losses = [], []
    for gamma, estimator in sorted(estimators.items()):
        # One refitter at a time: on a large table each takes up to a kilobyte per row.
        refitter = estimator.refitter(table.features)
        losses.append([_compute_refit_losses(table, refitter, estimator.refit_grid, *fold) for fold in folds])
        candidates += [(gamma, strength) for strength in estimator.refit_grid]
        del refitter
    return [candidates[np.concatenate(by_gamma).argmin()] for by_gamma in zip(*losses, strict=True)]


def _compute_refit_losses(
    table: TaskTable, refitter: Refitter, strengths: Sequence[float], rows: IntArray, fold: IntArray
) -> FloatArray:
    predictions = np.empty((len(strengths), len(rows)))
    for fold_index in np.unique(fold):
        is_test = fold == fold_index
        predictions[:, is_test] = refitter.predictions(table.label, rows[~is_test], rows[is_test], strengths)
    return compute_pooled_losses(table, rows, predictions)
