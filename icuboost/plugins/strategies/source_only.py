"""The unchanged source model, which is the reference of every comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from icuboost.cohort.table import TaskTable
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.plugins.contracts import (
    Fitted,
    PatientSample,
    SelectedSettings,
    SourceModel,
    StrategyResult,
    StrategySpec,
    Training,
)


@dataclass(frozen=True)
class SourceOnly:
    spec = StrategySpec(label="as it is", advice="use the model as it is", family="reference", complexity=0)

    def is_applicable(self, source: SourceModel) -> bool:
        return True

    def fit(self, source: SourceModel, training: Training) -> tuple[Fitted, SelectedSettings]:
        return source.estimator, {}

    def predict_samples(
        self, source: SourceModel, table: TaskTable, samples: Sequence[PatientSample], threads: int
    ) -> list[StrategyResult]:
        prediction = predict_expected_label(source.estimator, table.features, table.binary)
        return [StrategyResult(prediction[sample.find_test_rows(table)]) for sample in samples]
