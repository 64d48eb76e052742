"""A new intercept, and optionally a slope, for the source model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from icuboost.cohort.table import TaskTable
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.estimators.recalibration import Calibration, Recalibrated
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
class InterceptRecalibration:
    with_slope: ClassVar[bool] = False
    spec = StrategySpec(
        label="new intercept",
        advice="recalibrate the model with a new intercept",
        family="recalibration",
        complexity=10,
        cost=0.02,
    )

    def is_applicable(self, source: SourceModel) -> bool:
        return True

    def fit(self, source: SourceModel, training: Training) -> tuple[Fitted, SelectedSettings]:
        table = training.table
        prediction = predict_expected_label(source.estimator, table.features, table.binary)
        calibration = Calibration.fit(prediction, table.label, table.binary, self.with_slope)
        return Recalibrated(source.estimator, calibration), _get_calibration_settings(calibration)

    def fit_for_export(
        self, source: SourceModel, training: Training
    ) -> tuple[Fitted, SelectedSettings, list[str]]:
        """The two parameters hold no feature value, so rare values need no masking."""
        return *self.fit(source, training), []

    def predict_samples(
        self, source: SourceModel, table: TaskTable, samples: Sequence[PatientSample], threads: int
    ) -> list[StrategyResult]:
        prediction, results = predict_expected_label(source.estimator, table.features, table.binary), []
        for sample in samples:
            train, test = sample.find_train_rows(table), sample.find_test_rows(table)
            calibration = Calibration.fit(
                prediction[train], table.label[train], table.binary, self.with_slope
            )
            results.append(
                StrategyResult(calibration(prediction[test]), _get_calibration_settings(calibration))
            )
        return results

    def preserves_ranking(self, settings: SelectedSettings) -> bool:
        return settings["slope"] > 0


@dataclass(frozen=True)
class SlopeRecalibration(InterceptRecalibration):
    with_slope = True
    spec = StrategySpec(
        label="new intercept and slope",
        advice="recalibrate the model with a new intercept and slope",
        family="recalibration",
        complexity=20,
        cost=0.02,
    )


def _get_calibration_settings(calibration: Calibration) -> SelectedSettings:
    return {"intercept": calibration.intercept, "slope": calibration.slope}
