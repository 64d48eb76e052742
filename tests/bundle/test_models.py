"""Properties of every built-in model after a round trip through a model file."""

import json
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.stats import norm

import icuboost
from icuboost.bundle.file import read_bundle, write_bundle
from icuboost.bundle.model import PortableModel
from icuboost.bundle.native_export import serialize_native_model
from icuboost.bundle.prediction import predict_cohort
from icuboost.cohort.concepts import load_concepts
from icuboost.config.expand import parse_experiment
from icuboost.errors import InputError
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.estimators.recalibration import Calibration, Recalibrated
from icuboost.plugins import registry
from icuboost.plugins.contracts import Training
from tests.ground_truth import fit_test_bundle
from tests.raw_frames import build_raw_frames
from tests.support import create_plugin

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")

TREES = "model.n_estimators=15"
SENSORS = {name: f"task=sao2 model={name} {TREES}" for name in ("x0", "xp", "v4", "v5")}
RUNS = SENSORS | {
    "anchor_boosting": f"task=creatinine gamma=4 {TREES} model.min_split_gain=0",
    "anchor_boosting event": f"task=circulatory_failure gamma=2 {TREES}",
    "anchor_boosting at hour 24": f"task=outcome {TREES} task.inputs=[age,sex,lact,airway]",
    "linear_anchor": "task=creatinine model=linear_anchor gamma=4",
    "linear_anchor event": "task=outcome model=linear_anchor task.inputs=[age,sex,lact,airway]",
    "logistic": "task=outcome model=logistic task.inputs=[age,sex,lact,airway]",
    "lightgbm": f"task=creatinine model=lightgbm {TREES}",
    "xgboost": f"task=creatinine model=xgboost {TREES}",
}


def create_dataset(name, seed):
    if name in SENSORS:
        return create_plugin("dataset", "synthetic_ventilator", patients=10, seed=seed)
    return create_plugin("dataset", "synthetic_multisite", patients=30 if seed else 200, seed=seed)


@cache
def fit_cached_bundle(name):
    return fit_test_bundle(create_dataset(name, 0), RUNS[name])


@cache
def load_new_cohort(name):
    return create_dataset(name, 1).load(load_concepts())


def test_every_built_in_model_is_covered():
    built_in = {
        entry.name
        for entry in registry.list_plugin_entries()
        if (entry.kind, entry.package) == ("model", "icuboost")
    }
    assert built_in <= set(RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_predictions_after_reloading_equal_those_before(name, tmp_path):
    bundle, cohort = fit_cached_bundle(name), load_new_cohort(name)
    write_bundle(bundle, tmp_path / "model")
    before, after = (
        predict_cohort(version, cohort).frame for version in (bundle, read_bundle(tmp_path / "model"))
    )
    pd.testing.assert_frame_equal(after, before, check_exact=True)
    assert before["prediction"].nunique() > 5
    if bundle.target.at_second is None:
        features = bundle.recipe.features(cohort, cohort.build_hourly_rows())
        direct = predict_expected_label(bundle.estimators[bundle.gamma], features, bundle.target.binary)
        np.testing.assert_array_equal(after["prediction"], direct)


@pytest.mark.parametrize("name", RUNS)
def test_a_truncated_stay_keeps_its_earlier_predictions(name):
    bundle = fit_cached_bundle(name)
    model, (measurements, stays) = (
        PortableModel(bundle, bundle.gamma),
        build_raw_frames(load_new_cohort(name)),
    )
    full = model.predict(measurements, stays).set_index(["stay_id", "hour"])
    for hour in (24, 37):
        truncated = model.predict(measurements[measurements["hour"] <= hour], stays).set_index(
            ["stay_id", "hour"]
        )
        expected = full[full.index.get_level_values("hour") <= hour]
        assert len(expected) >= 10
        # A matrix product may round a row differently at another row index.
        pd.testing.assert_frame_equal(truncated, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", ["anchor_boosting", "v5"])
def test_raw_frames_give_what_the_dataset_gives(name, monkeypatch):
    bundle, cohort = fit_cached_bundle(name), load_new_cohort(name)
    expected = predict_cohort(bundle, cohort).frame.drop(columns="synthetic")
    monkeypatch.setattr("icuboost.bundle.prediction._BATCH_ROWS", 300)
    measurements, stays = build_raw_frames(cohort)
    actual = PortableModel(bundle, bundle.gamma).predict(measurements.sample(frac=1, random_state=0), stays)
    pd.testing.assert_frame_equal(actual.drop(columns="synthetic"), expected)


@pytest.mark.parametrize("name", [name for name in RUNS if not name.startswith(("linear", "logistic"))])
def test_the_native_libraries_reproduce_the_predictions(name):
    bundle = fit_cached_bundle(name)
    model, frames = PortableModel(bundle, bundle.gamma), build_raw_frames(load_new_cohort(name))
    expected = model.predict(*frames).set_index(["stay_id", "hour"])["prediction"].dropna()
    X = model.features(*frames).loc[expected.index]
    if name.startswith(("anchor_boosting", "lightgbm")):
        actual = lightgbm.Booster(
            model_str=serialize_native_model(model.estimator, "lightgbm").decode()
        ).predict(X)
        np.testing.assert_allclose(norm.cdf(actual) if bundle.target.binary else actual, expected, atol=1e-12)
    else:
        margin = X.pop("base_margin") if name in SENSORS else None
        booster = xgboost.Booster(model_file=bytearray(serialize_native_model(model.estimator, "xgboost")))
        actual = booster.predict(xgboost.DMatrix(X, base_margin=margin, enable_categorical=True))
        np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=1e-6)  # XGBoost adds in float32


@pytest.mark.parametrize("name", ["v4", "v5"])
def test_an_exported_sensor_predicts_its_training_rows_nearly_as_the_fitted_one(name):
    experiment = parse_experiment(RUNS[name].split())
    table = experiment.task.build(create_dataset(name, 0).load(load_concepts()))
    fitted = experiment.model.fit(Training(table, None, experiment.config["seed"], threads=1))
    for rows in (table.features, table.warm_up.features):
        # Leaves of fewer than 5 of the 10 patients are merged. Readings are whole numbers.
        np.testing.assert_allclose(
            fit_cached_bundle(name).estimators[1].predict(rows), fitted.predict(rows), atol=0.5
        )


def test_a_model_without_a_native_format_is_rejected():
    (linear,), (booster,) = (
        fit_cached_bundle(name).estimators.values() for name in ("linear_anchor", "anchor_boosting")
    )
    with pytest.raises(InputError, match="no lightgbm form"):
        serialize_native_model(linear, "lightgbm")
    with pytest.raises(InputError, match=r"intercept 0\.25"):
        serialize_native_model(Recalibrated(booster, Calibration(0.25, 1.0, False)), "lightgbm")


@pytest.mark.parametrize("shift", [None, -1.5])
def test_a_sensor_gives_every_hour_with_parts_an_interval_and_an_age(shift):
    bundle, cohort = fit_cached_bundle("v5"), load_new_cohort("v5")
    parts = ["patient_anchor", "tree_part", "uptake_part"]
    width = predict_cohort(bundle, cohort).frame.eval("interval_high - interval_low")
    if shift:
        sensor = Recalibrated(bundle.estimators[1], Calibration(shift + 47, 0.5, False))
        bundle, parts = (
            type(bundle)(**vars(bundle) | {"estimators": {1.0: sensor}}),
            [*parts, "recalibration_part"],
        )
    frame = predict_cohort(bundle, cohort).frame
    assert len(frame) == cohort.grid_offsets[-1]
    np.testing.assert_allclose(frame[parts].sum(axis=1), frame["prediction"])
    assert frame["prediction"].between(frame["interval_low"], frame["interval_high"]).mean() > 0.99
    np.testing.assert_allclose(frame["interval_high"] - frame["interval_low"], width)
    assert frame["reading_age"].min() == 9
    assert frame["is_prior"].equals(frame["reading_age"].isna())


@pytest.mark.parametrize("name", RUNS)
def test_no_file_holds_an_id_or_a_range_of_values(name, tmp_path):
    write_bundle(fit_cached_bundle(name), tmp_path / "model")
    text = (tmp_path / "model").read_text()
    stays = create_dataset(name, 0).load(load_concepts()).stays
    assert not [
        identifier
        for identifier in {*stays["stay_id"], *stays["patient_id"]}
        if json.dumps(identifier) in text
    ]
    assert "feature_infos=[" not in text
    assert icuboost.load_model(tmp_path / "model").bundle.history[0].synthetic
