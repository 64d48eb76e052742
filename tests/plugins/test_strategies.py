import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.adaptation.samples import assign_stratified_folds, compact_table, find_skip_reason
from icuboost.adaptation.strategy_runner import build_runners
from icuboost.errors import InputError
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.estimators.states import deserialize_estimator, serialize_estimator
from icuboost.plugins.contracts import PatientSample, SourceModel, Training
from tests.plugins.small_tables import build_linear_table, build_training, select_site
from tests.support import create_plugin, load_default_strategies

FIRST_HALF = np.arange(200) < 100
SAMPLE = PatientSample(FIRST_HALF, ~FIRST_HALF, seed=0)


def build_runners_and_table(name="linear_anchor", binary=False, **shift):
    """The strategies for a model from site A, and site B's table of 200 patients."""
    table = build_linear_table(400, binary, **shift)
    model = create_plugin("model", name, **({} if name == "linear_anchor" else {"n_estimators": 20}))
    variants = (
        {1.0: model} if name == "lightgbm" else {gamma: replace(model, gamma=gamma) for gamma in (1.0, 4.0)}
    )
    sources = {
        gamma: variant.fit(build_training(select_site(table, "A"))) for gamma, variant in variants.items()
    }
    runners = build_runners(load_default_strategies(), SourceModel(sources, 1.0, model, binary))
    return runners, compact_table(table, (table.stays["site"] == "B").to_numpy())


def compute_errors(**shift):
    strategies, table = build_runners_and_table(**shift)
    label = table.select_stays(SAMPLE.test).label
    outcomes = {
        name: strategy.predict_samples(table, [SAMPLE], 1)[0] for name, strategy in strategies.items()
    }
    return {name: np.mean((outcome.prediction - label) ** 2) for name, outcome in outcomes.items()}


def test_each_strategy_corrects_the_shifts_that_it_models():
    """The noise alone gives an MSE of 0.28."""
    names = ["source_only", "recalibrate_intercept", "recalibrate_slope", "refit", "target_only"]
    for first_effective_index, shift in [
        (0, {}),
        (1, {"shift": 1.0}),
        (2, {"effect": 0.3}),
        (3, {"effect": -1.0}),
    ]:
        assert [name for name, error in compute_errors(**shift).items() if error < 0.36] == names[
            first_effective_index:
        ]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ["linear_anchor", "lightgbm"])
def test_predict_equals_a_saved_fit_and_never_reads_test_labels(name, binary):
    strategies, table = build_runners_and_table(name, binary, shift=0.5)
    assert ("refit" in strategies) == (name != "lightgbm")
    masked = replace(table, label=np.where(SAMPLE.train[table.rows.stay], table.label, np.nan))
    for strategy in strategies.values():
        [outcome] = strategy.predict_samples(masked, [SAMPLE], 1)
        fitted, settings, _ = strategy.fit_for_export(table.select_stays(SAMPLE.train), SAMPLE.seed, 1)
        restored = deserialize_estimator(
            json.loads(json.dumps(serialize_estimator(fitted), default=lambda array: array.tolist()))
        )
        expected = predict_expected_label(restored, table.select_stays(SAMPLE.test).features, binary)
        np.testing.assert_allclose(outcome.prediction, expected, atol=1e-6)
        assert outcome.settings == pytest.approx(settings)


def test_refit_chooses_what_a_plain_cross_validation_chooses():
    strategies, table = build_runners_and_table(effect=0.8)
    table, sources = table.select_stays(np.arange(200) < 20), strategies["refit"].source.estimators
    fold = assign_stratified_folds(table, np.arange(len(table)), seed=3)

    def compute_loss(option):
        source, X, y = sources[option[0]], table.features, table.label
        refits = [source.refit(X[fold != k], y[fold != k], option[1]) for k in range(5)]
        return sum(
            np.sum((refit.predict(X[fold == k]) - y[fold == k]) ** 2) for k, refit in enumerate(refits)
        )

    gamma, alpha = min(
        ((gamma, alpha) for gamma in sources for alpha in sources[gamma].refit_grid), key=compute_loss
    )
    runner = strategies["refit"]
    assert runner.strategy.fit(runner.source, Training(table, None, 3, 1))[1] == {
        "gamma": gamma,
        "alpha": alpha,
    }


def test_insufficient_samples_are_skipped_with_a_reason():
    strategies, table = build_runners_and_table(binary=True)
    table = replace(table, label=np.where(np.isin(table.rows.stay, [20, 40]), 1.0, 0.0))
    samples = [PatientSample(np.arange(200) < size, ~FIRST_HALF, 0) for size in (5, 15, 30, 50)]
    reasons = ["fewer than 10 patients", "a single class", "one class in a single patient", None]
    for strategy in list(strategies.values())[1:]:
        assert [outcome.skipped for outcome in strategy.predict_samples(table, samples, 1)] == reasons
        with pytest.raises(InputError, match="a single class"):
            strategy.fit_for_export(table.select_stays(samples[1].train), 0, 1)


@given(st.integers(0, 1000), st.integers(10, 30), st.sampled_from([0.05, 0.95]))
def test_folds_keep_patients_whole_and_both_classes_in_training(seed, patients, prevalence):
    table = build_linear_table(patients, binary=True)
    label = (np.random.default_rng(seed).uniform(size=len(table)) < prevalence).astype(float)
    table, rows = replace(table, label=label), np.arange(len(table))
    fold = assign_stratified_folds(table, rows, seed)
    assert (fold.reshape(-1, 3) == fold[::3, None]).all()
    assert np.ptp(np.bincount(fold[::3], minlength=5)) <= 1
    assert find_skip_reason(table, rows) or all(np.ptp(label[fold != number]) == 1 for number in range(5))
