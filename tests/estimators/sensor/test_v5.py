from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import huber

from icuboost.estimators.sensor.v5 import SMOOTHING, fit_blend_coefficients, fit_median_regression
from icuboost.sources.synthetic_ventilator import UPTAKE_SIGNAL
from tests.sensor_support import (
    analyse_model,
    create_small_model,
    cross_validate_model,
    fit_model,
    simulate_cohort,
    simulate_table,
)
from tests.support import create_plugin


@pytest.fixture(scope="module")
def sensor():
    return fit_model(create_small_model("v5"), simulate_table())


@pytest.fixture(scope="module")
def unseen_patients():
    return create_plugin("task", "sao2").build(simulate_cohort(40, seed=1))


def test_median_regression_agrees_with_a_general_optimiser():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(300), random.normal(size=300)])
    label = design @ [98, 1] - random.exponential(3, 300)
    expected = minimize(lambda b: (100 * huber(SMOOTHING, label - design @ b) / label).sum(), [95, 0]).x
    assert fit_median_regression(design, label, label) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("tree_weight", "beta"), [(0.7, 0.3), (1.5, 0), (-0.5, 1)])
def test_true_coefficients_are_recovered_despite_outliers(tree_weight, beta):
    tree_sum, uptake = np.random.default_rng(0).normal(0, [1, 50], (4000, 2)).T
    label = 95 + tree_weight * tree_sum + 0.02 * uptake - 20 * (np.arange(4000) % 20 == 0)
    coefficients = fit_blend_coefficients(label, np.full(4000, 95), tree_sum, uptake)
    assert coefficients[0] == pytest.approx(beta, abs=0.01)
    assert coefficients[1] == pytest.approx(0.02, abs=0.001)


@pytest.mark.parametrize("factor", [1000, 1e-6])
def test_the_uptake_signals_unit_changes_beta1_and_no_prediction(sensor, factor):
    def convert_units(table):
        signal = table.features.filter(like=UPTAKE_SIGNAL).astype(np.float64)
        return replace(table, features=table.features.assign(**signal * factor))

    table = simulate_table()
    other = fit_model(
        create_small_model("v5"), replace(convert_units(table), warm_up=convert_units(table.warm_up))
    )
    assert sensor.beta1 != 0
    assert other.beta1 * factor == pytest.approx(sensor.beta1, rel=1e-3)
    np.testing.assert_allclose(
        other.predict(convert_units(table).features), sensor.predict(table.features), atol=1e-3, rtol=0
    )


def test_no_coefficient_prior_or_interval_depends_on_the_scored_patients_readings():
    table = simulate_table()
    before = cross_validate_model(table, create_small_model("v5"), folds=2)
    scored = (before.predictions["fold"] == "1").to_numpy()

    def lower_labels(part):
        return replace(part, label=part.label - 7 * np.isin(part.patient, table.patient[scored]))

    after = cross_validate_model(
        replace(lower_labels(table), warm_up=lower_labels(table.warm_up)), create_small_model("v5"), folds=2
    )
    old, new = (result.tables["folds"].frame[["beta", "beta1", "prior", "c0"]] for result in (before, after))
    assert old.iloc[0].equals(new.iloc[0])
    assert (old.iloc[1] != new.iloc[1])[["beta1", "prior", "c0"]].all()
    old, new = (result.predictions.filter(regex="prediction|detail/")[scored] for result in (before, after))
    assert old.equals(new)


def test_intervals_cover_new_patients(sensor, unseen_patients):
    details = sensor.details(unseen_patients.features)
    low, high, prediction = (
        details["interval_low"],
        details["interval_high"],
        sensor.predict(unseen_patients.features),
    )
    assert ((low <= unseen_patients.label) & (unseen_patients.label <= high)).mean() == pytest.approx(
        0.9, abs=0.04
    )
    assert ((low <= prediction) & (prediction <= high) & (high <= 100)).all()


def test_a_lower_level_gives_narrower_intervals(sensor, unseen_patients):
    wide = sensor.details(unseen_patients.features)
    narrow = fit_model(create_small_model("v5", interval_level=0.5), simulate_table()).details(
        unseen_patients.features
    )
    assert (narrow["interval_low"] > wide["interval_low"]).all()
    assert (narrow["interval_high"] <= wide["interval_high"]).all()


def test_rows_without_a_reading_start_from_the_prior_and_are_flagged(sensor, unseen_patients):
    details = sensor.details(unseen_patients.warm_up.features)
    assert details["is_prior"].all()
    assert details["reading_age"].isna().all()
    assert (details["patient_anchor"] == sensor.anchor.prior).all()
    assert sensor.anchor.prior == pytest.approx(np.median(simulate_table().warm_up.label), abs=0.5)
    assert np.isfinite(details[["interval_low", "interval_high"]]).all(axis=None)
    assert not sensor.details(unseen_patients.features)["is_prior"].any()


def test_prior_rows_are_scored_separately():
    table = simulate_table()
    sets = analyse_model(table, create_small_model("v5")).tables["sensor_row_sets"].frame
    rows = sets[sets["predictor"] == "model"].set_index("rows_scored")["rows"]
    assert (rows["strict"], rows["warm_up"]) == (len(table), len(table.warm_up))
    assert "all_rows" not in rows


def test_without_warm_up_rows_the_priors_interval_is_the_whole_range(unseen_patients):
    sensor = fit_model(create_small_model("v5"), replace(simulate_table(), warm_up=None))
    bounds = sensor.details(unseen_patients.warm_up.features)[["interval_low", "interval_high"]]
    assert (bounds == [20, 100]).all(axis=None)
