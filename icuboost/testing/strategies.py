"""The contract of a strategy, and of the capabilities that it claims."""

from dataclasses import replace

import numpy as np

from icuboost.adaptation.samples import compact_table
from icuboost.adaptation.strategy_runner import StrategyRunner
from icuboost.estimators.capabilities import Saveable, predict_expected_label
from icuboost.plugins.capabilities import PredictsSamples, PreservesRanking
from icuboost.plugins.contracts import Model, PatientSample, Problem, SourceModel, Strategy, Training
from icuboost.testing.models import check_estimator, is_close
from icuboost.testing.rules import assert_rule, enforce_contract


def check_strategy(strategy: Strategy, model: Model, problem: Problem) -> None:
    """A third of the patients each train the source `model`, are the local sample, and are predicted."""
    table = problem.table
    source_stays, local_stays, test_stays = (table.patient_of_stay % 3 == index for index in range(3))
    source_estimator = model.fit(problem.build_training(source_stays, threads=1))
    source = SourceModel({1.0: source_estimator}, 1.0, model, table.binary)
    training = Training(compact_table(table, local_stays), None, problem.seed, 1)
    features = table.select_stays(test_stays).features
    source_prediction = predict_expected_label(source_estimator, features, table.binary)
    with enforce_contract(strategy, Strategy, table=training.table, features=features):
        assert_rule(
            strategy.is_applicable(source), "is_applicable is False. Check with another model or task."
        )
        source = StrategyRunner.from_source(strategy, source).source
        fitted, settings = strategy.fit(source, training)
        assert_rule(
            all(isinstance(value, str | int | float | np.number | None) for value in settings.values()),
            "The selected settings must be numbers, text or None, since result tables store them.",
        )
        assert_rule(
            isinstance(fitted, Saveable) or not isinstance(source_estimator, Saveable),
            "The estimator needs to_state and from_state, since adapt writes it to a model file.",
        )
        prediction = check_estimator(fitted, lambda t: strategy.fit(source, t)[0], training, features)
        assert_rule(
            np.array_equal(
                predict_expected_label(source_estimator, features, table.binary), source_prediction
            ),
            "fit must not change the source estimator, which other jobs share.",
        )
        if isinstance(strategy, PredictsSamples):
            label = np.where(local_stays[table.rows.stay], table.label, np.nan)
            sample = PatientSample(local_stays, test_stays, problem.seed)
            [result] = strategy.predict_samples(source, replace(table, label=label), [sample], 1)
            assert_rule(
                result.prediction is not None and is_close(result.prediction, prediction),
                "predict_samples must agree with fit, and must read the labels of sample.train only.",
            )
        if isinstance(strategy, PreservesRanking) and strategy.preserves_ranking(settings):
            steps = np.diff(prediction[np.argsort(source_prediction)])
            assert_rule(
                (steps >= -1e-9 * prediction.std()).all(),
                "preserves_ranking is True, but the predictions are not in the source model's order.",
            )
