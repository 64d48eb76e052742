"""Runs a strategy on one source model, for both `evaluation=regime` and `adapt`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from icuboost.adaptation.samples import compact_table, find_skip_reason
from icuboost.bundle.disclosure import mask_rare_values
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.plugins.capabilities import FitsForExport, HasGamma, PredictsSamples, replace_settings
from icuboost.plugins.contracts import (
    Fitted,
    PatientSample,
    SelectedSettings,
    SourceModel,
    Strategy,
    StrategyResult,
    Training,
)


@dataclass(frozen=True)
class StrategyRunner:
    strategy: Strategy
    source: SourceModel

    @classmethod
    def from_source(cls, strategy: Strategy, source: SourceModel) -> Self:
        """A local strategy gets no estimator and γ = 1, so the settings of a sweep over γ share its jobs."""
        if strategy.spec.family != "local":
            return cls(strategy, source)
        model = (
            replace_settings(source.model, gamma=1.0) if isinstance(source.model, HasGamma) else source.model
        )
        return cls(strategy, replace(source, estimators={}, gamma=1.0, model=model))

    def predict_samples(
        self, table: TaskTable, samples: Sequence[PatientSample], threads: int
    ) -> list[StrategyResult]:
        """One result per sample. The strategy never receives a sample that is too small to fit on."""
        needs_training = self.strategy.spec.family != "reference"
        reasons = [
            find_skip_reason(table, s.find_train_rows(table)) if needs_training else None for s in samples
        ]
        usable = [sample for sample, reason in zip(samples, reasons, strict=True) if not reason]
        if usable and isinstance(self.strategy, PredictsSamples):
            results = iter(self.strategy.predict_samples(self.source, table, usable, threads))
        else:
            results = (self._predict_sample(table, sample, threads) for sample in usable)
        return [StrategyResult(None, skipped=reason) if reason else next(results) for reason in reasons]

    def fit_for_export(
        self, table: TaskTable, seed: int, threads: int
    ) -> tuple[Fitted, SelectedSettings, list[str]]:
        """The estimator for a model file, fitted on all rows, with its settings and notes."""
        if reason := find_skip_reason(table, np.arange(len(table))):
            raise InputError(
                f"Cannot fit a strategy on the local data: {reason}. Add patients, or use the source model."
            )
        if isinstance(self.strategy, FitsForExport):
            return self.strategy.fit_for_export(self.source, Training(table, None, seed, threads))
        # An estimator may store levels and means of the local features.
        training = Training(mask_rare_values(table)[0], None, seed, threads)
        return *self.strategy.fit(self.source, training), []

    def _predict_sample(self, table: TaskTable, sample: PatientSample, threads: int) -> StrategyResult:
        training = Training(compact_table(table, sample.train), None, sample.seed, threads)
        fitted, settings = self.strategy.fit(self.source, training)
        features = table.select_stays(sample.test).features
        return StrategyResult(predict_expected_label(fitted, features, table.binary), settings)


def build_runners(strategies: Mapping[str, Strategy], source: SourceModel) -> dict[str, StrategyRunner]:
    """A runner for each applicable strategy, in the order of `strategies`."""
    runners = {
        name: StrategyRunner.from_source(strategy, source)
        for name, strategy in strategies.items()
        if strategy.is_applicable(source)
    }
    if len(runners) < 2:
        raise InputError(
            f"strategy.names=[{','.join(strategies)}] has no strategy that can adapt this model to this "
            "label. Add another, such as target_only."
        )
    return runners


def describe_inapplicable(strategies: Mapping[str, Strategy], runners: Mapping[str, object]) -> list[str]:
    return [
        f"The strategy {name} does not apply to this model, and is left out."
        for name in strategies
        if name not in runners
    ]
