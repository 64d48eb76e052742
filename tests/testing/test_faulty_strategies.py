"""`check_strategy` detects each violation of the strategy contract."""

from dataclasses import dataclass, replace

import pytest

from icuboost.estimators.recalibration import Calibration, Recalibrated
from icuboost.plugins.contracts import Problem
from icuboost.plugins.strategies.recalibration import SlopeRecalibration
from icuboost.testing import ContractError, check_strategy
from tests.plugins.small_tables import build_linear_table
from tests.support import create_plugin


@dataclass(frozen=True)
class UnsaveableEstimator:
    source: object

    def predict(self, X):
        return self.source.predict(X)


class ReadsTestLabels(SlopeRecalibration):
    def predict_samples(self, source, table, samples, threads):
        results = super().predict_samples(source, table, samples, threads)
        return [replace(results[0], prediction=table.label[samples[0].find_test_rows(table)])]


class ReturnsUnsaveable(SlopeRecalibration):
    def fit(self, source, training):
        return UnsaveableEstimator(source.estimator), {}


class ReturnsArraySetting(SlopeRecalibration):
    def fit(self, source, training):
        return source.estimator, {"labels": training.table.label}


@dataclass(frozen=True)
class ReversesRanking:
    spec = SlopeRecalibration.spec

    def is_applicable(self, source):
        return True

    def fit(self, source, training):
        return Recalibrated(source.estimator, Calibration(0, -1, binary=False)), {}

    def preserves_ranking(self, settings):
        return True


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (ReadsTestLabels(), "predict_samples"),
        (ReturnsUnsaveable(), "to_state"),
        (ReturnsArraySetting(), "selected settings"),
        (ReversesRanking(), "preserves_ranking"),
    ],
)
def test_a_faulty_strategy_is_detected(strategy, expected):
    problem = Problem(build_linear_table(90), create_plugin("anchor", "none"), 0, "table")
    with pytest.raises(ContractError, match=expected):
        check_strategy(strategy, create_plugin("model", "linear_anchor"), problem)
