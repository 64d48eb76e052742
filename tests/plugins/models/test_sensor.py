import json
from dataclasses import replace

import numpy as np
import optuna
import pytest
import xgboost

from icuboost.errors import InputError
from icuboost.estimators.capabilities import Explains, HasDetails, HasSummary, Saveable
from icuboost.plugins.capabilities import ChecksTable, Tunable, fit_path_models, group_by_path
from icuboost.plugins.contracts import Training
from tests.sensor_support import (
    create_small_model,
    cross_validate_model,
    fit_model,
    select_first_stays,
    simulate_cohort,
    simulate_table,
)
from tests.support import create_plugin

PARTS = ["patient_anchor", "tree_part", "uptake_part"]


@pytest.fixture(scope="module", params=["xp", "v4", "v5"])
def sensor(request):
    return fit_model(create_small_model(request.param), simulate_table())


@pytest.fixture(scope="module")
def hours():
    """Every hour of a new patient, warm-up included."""
    cohort = simulate_cohort(1, seed=5)
    return simulate_table().recipe.features(cohort, cohort.build_hourly_rows())


@pytest.mark.parametrize(("name", "count"), [("x0", 55), ("xp", 55), ("v4", 19)])
def test_the_trees_get_the_papers_number_of_inputs(name, count):
    assert len(create_plugin("model", name).select_columns(simulate_table()).inputs) == count


def test_x0_and_xp_share_their_trees():
    models, table = [create_small_model("x0"), create_small_model("xp")], simulate_table()
    x0, xp = (fit_model(model, table) for model in models)
    assert x0.trees == xp.trees
    assert group_by_path([*models, create_small_model("v4")]) == [[0, 1], [2]]
    assert fit_path_models(Training(table, None, seed=0, threads=1), models) == [x0, xp]


def test_the_parts_add_up(sensor, hours):
    assert all(isinstance(sensor, capability) for capability in (Explains, HasDetails, HasSummary, Saveable))
    total = sensor.details(hours)[PARTS].sum(axis=1, skipna=False)
    np.testing.assert_allclose(total, sensor.predict(hours), atol=1e-9, rtol=0)


def test_contributions_add_up_to_the_prediction_less_a_constant(sensor, hours):
    remainder = sensor.predict(hours) - sensor.contributions(hours).sum(axis=1)
    assert np.nanmax(remainder) - np.nanmin(remainder) < 1e-4
    assert not sensor.contributions(hours.iloc[20:])[:, ~hours.columns.isin(sensor.columns.names)].any()


def test_a_reloaded_sensor_predicts_the_same(sensor, hours):
    reloaded = type(sensor).from_state(json.loads(json.dumps(sensor.to_state(), allow_nan=False)))
    np.testing.assert_array_equal(reloaded.predict(hours), sensor.predict(hours))
    assert reloaded.details(hours).equals(sensor.details(hours))


def test_stock_xgboost_reproduces_the_sensor_from_its_margin(sensor, hours, tmp_path):
    sensor.to_xgboost().save_model(tmp_path / "sensor.json")
    booster, rows = xgboost.Booster(model_file=tmp_path / "sensor.json"), hours.iloc[20:]
    matrix = xgboost.DMatrix(rows[booster.feature_names], base_margin=sensor.compute_base_margin(rows))
    np.testing.assert_allclose(booster.predict(matrix), sensor.predict(rows), atol=1e-4, rtol=0)


def test_a_prediction_does_not_depend_on_the_other_rows(sensor, hours):
    expected = sensor.predict(hours)
    for part in (slice(0), slice(3), slice(25, 26)):
        np.testing.assert_array_equal(sensor.predict(hours.iloc[part, ::-1]), expected[part])
    with pytest.raises(InputError, match="sao2__last"):
        sensor.predict(hours.drop(columns="sao2__last"))


def test_the_papers_sensors_neither_learn_from_warm_up_rows_nor_predict_them():
    table = simulate_table()
    sensor = fit_model(create_small_model("v4"), table)
    assert sensor == fit_model(create_small_model("v4"), replace(table, warm_up=None))
    assert np.isnan(sensor.predict(table.warm_up.features)).all()
    assert not sensor.details(table.warm_up.features)["has_reading"].any()


def test_under_the_papers_protocol_warm_up_rows_are_fitted_and_predicted():
    table = simulate_table("paper")
    sensor = fit_model(create_small_model("v4"), table)
    assert sensor.anchor != fit_model(create_small_model("v4"), simulate_table()).anchor
    assert np.isfinite(sensor.predict(table.warm_up.features)).all()


@pytest.mark.parametrize("name", ["v4", "v5"])
@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_only_the_papers_protocol_lets_scored_labels_affect_their_predictions(name, protocol):
    table, model = simulate_table(protocol), create_small_model(name, early_stopping_rounds=3)
    before = cross_validate_model(table, model).predictions
    scored = (before["fold"] == "1").to_numpy()
    mirrored = np.where(scored, 3 * before["detail/patient_anchor"] - 2 * before["prediction"], table.label)
    after = cross_validate_model(replace(table, label=mirrored), model).predictions
    assert before["prediction"][scored].equals(after["prediction"][scored]) == (protocol == "strict")


@pytest.mark.parametrize("name", ["v4", "v5"])
def test_without_an_uptake_signal_the_term_is_zero_with_a_note(name):
    table = create_plugin("task", "sao2", signals=[]).build(simulate_cohort())
    assert "cOUR term is zero" in " ".join(create_small_model(name).check(table))
    assert not fit_model(create_small_model(name), table).details(table.features)["uptake_part"].any()
    assert not create_small_model(name).check(simulate_table())


@pytest.mark.parametrize("name", ["v4", "v5"])
def test_two_patients_are_enough_to_train(name):
    table = simulate_table()
    sensor = fit_model(create_small_model(name), table.select_stays(select_first_stays(table, 2)))
    assert np.isfinite(sensor.predict(table.features)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lags": {"o2conk": [0]}}, "Did you mean o2conc"),
        ({"lags": {"o2conc": [13]}}, "task.lags"),
        ({"lags": {"o2diffxpower": [0]}}, "model.uptake_lags"),
        ({"hidden": ["wieght"]}, "Did you mean weight"),
        ({"beta": 1.5}, "model.beta"),
        ({"max_depth": 0}, "model.max_depth"),
        ({"backend": "patched"}, "make native"),
    ],
)
def test_invalid_settings_are_refused_before_training(settings, message):
    with pytest.raises(InputError, match=message):
        create_small_model("v4", **settings).check(simulate_table())


def test_another_task_is_refused():
    with pytest.raises(InputError, match="task=sao2"):
        create_small_model("v4").check(replace(simulate_table(), recipe=None))


@pytest.mark.parametrize("name", ["x0", "v4", "v5"])
def test_suggested_settings_are_valid_and_exclude_inputs(name):
    model, table = create_small_model(name), simulate_table()
    assert isinstance(model, Tunable)
    assert isinstance(model, ChecksTable)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    trials = [
        replace(model, **model.suggest(study.ask(), table)).select_columns(table).inputs for _ in range(30)
    ]
    assert all("sao2__last" in inputs for inputs in trials)
    kept = {("o2conc__lag_0h" in inputs, "o2conc__lag_1h" in inputs) for inputs in trials}
    assert kept == {(True, True), (True, False), (False, False)}
    assert any("sao2__first" not in inputs for inputs in trials)
