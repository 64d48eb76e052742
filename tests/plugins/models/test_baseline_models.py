"""The linear models and the plain boosters, through their plugins."""

import json
from dataclasses import replace

import lightgbm
import numpy as np
import optuna
import pandas as pd
import pytest
import xgboost
from scipy.special import logit, ndtri

from icuboost.errors import InputError
from icuboost.estimators.capabilities import (
    Explains,
    HasSummary,
    Refittable,
    Saveable,
    predict_expected_label,
)
from icuboost.metrics.definitions import compute_score
from tests.plugins.small_tables import build_linear_table, build_training, select_site
from tests.support import create_plugin

LINEAR = [("linear_anchor", False), ("linear_anchor", True), ("logistic", True)]
BOOSTED = [(name, binary) for name in ("lightgbm", "xgboost") for binary in (False, True)]


def create_model(name, **settings):
    return create_plugin(
        "model", name, **({"n_estimators": 40} if name in ("lightgbm", "xgboost") else {}) | settings
    )


@pytest.mark.parametrize(("name", "binary"), LINEAR + BOOSTED)
def test_fits_explains_and_round_trips_through_state(name, binary):
    table = build_linear_table(400, binary)
    fitted, new = create_model(name).fit(build_training(select_site(table, "A"))), select_site(table, "B")
    X = new.features.assign(
        airway__last=new.features["airway__last"].cat.rename_categories({"mask": "unseen"})
    )
    predicted = predict_expected_label(fitted, X, binary)
    assert np.mean((predicted - new.label) ** 2) < 0.5 * new.label.var()
    assert hasattr(fitted, "predict_proba") == binary
    assert all(isinstance(fitted, capability) for capability in (Saveable, Explains, HasSummary))

    state = json.loads(json.dumps(fitted.to_state(), default=lambda array: array.tolist()))
    np.testing.assert_array_equal(
        predict_expected_label(type(fitted).from_state(state), X, binary), predicted
    )

    contributions = fitted.contributions(X)
    raw = predicted if not binary else ndtri(predicted) if name == "linear_anchor" else logit(predicted)
    assert np.ptp((raw - contributions.sum(axis=1))[np.abs(raw) < 4]) < 1e-4  # XGBoost predicts in float32
    assert not contributions[:, X.columns.get_loc("crp__last")].any()


@pytest.mark.parametrize(("name", "binary"), BOOSTED)
def test_the_libraries_reproduce_an_exported_booster(name, binary, tmp_path):
    table, path = build_linear_table(400, binary), tmp_path / "model.json"
    fitted, X = create_model(name).fit(build_training(table)), table.features
    if name == "lightgbm":
        fitted.to_lightgbm().save_model(path)
        shuffled = X["airway__last"].cat.reorder_categories(X["airway__last"].cat.categories[::-1])
        library_prediction = lightgbm.Booster(model_file=path).predict(X.assign(airway__last=shuffled))
    else:
        fitted.to_xgboost().save_model(path)
        levels = fitted.columns_.levels[X.columns.get_loc("airway__last")]
        coded = X.assign(airway__last=X["airway__last"].cat.set_categories(levels))
        library_prediction = xgboost.Booster(model_file=path).predict(
            xgboost.DMatrix(coded, enable_categorical=True)
        )
    np.testing.assert_allclose(library_prediction, predict_expected_label(fitted, X, binary), rtol=1e-6)


def test_stored_lightgbm_holds_no_training_extreme():
    table = build_linear_table()
    table.features.loc[0, "hr__last"] = 31415.0
    fitted = create_model("lightgbm").fit(build_training(table))
    assert ":31415]" in fitted.booster_.model_to_string()
    assert ":31415]" not in fitted.to_state()["booster"] + fitted.to_lightgbm().model_to_string()


@pytest.mark.parametrize(("name", "binary"), BOOSTED)
def test_boosters_stop_early_and_ignore_the_thread_count(name, binary):
    table, stopping = (
        build_linear_table(400, binary),
        create_model(name, n_estimators=500, patience=5, min_split_gain=0.0),
    )
    single_threaded, multi_threaded = (stopping.fit(build_training(table, threads)) for threads in (1, 2))
    assert 5 < single_threaded.fit_summary()["rounds"] < 200
    np.testing.assert_array_equal(
        *(
            predict_expected_label(fitted, table.features, binary)
            for fitted in (single_threaded, multi_threaded)
        )
    )


@pytest.mark.parametrize(("name", "binary"), LINEAR)
def test_the_refitter_equals_refit_and_reads_only_training_labels(name, binary):
    table = build_linear_table(200, binary, shift=1.0)
    source, local = create_model(name).fit(build_training(select_site(table, "A"))), select_site(table, "B")
    assert isinstance(source, Refittable)
    train, test = np.arange(200), np.arange(200, 300)
    masked_label = np.where(np.arange(300) < 200, local.label, np.nan)
    fast = source.refitter(local.features).predictions(masked_label, train, test, source.refit_grid)
    for strength, predicted in zip(source.refit_grid, fast, strict=True):
        refitted = source.refit(local.features[:200], local.label[:200], strength)
        assert refitted.encoder is source.encoder
        np.testing.assert_allclose(
            predicted, predict_expected_label(refitted, local.features[200:], binary), atol=1e-7
        )


def test_lambda_is_relative_so_units_do_not_matter():
    table, lasso = (
        build_linear_table(),
        create_model("linear_anchor", gamma=4.0, lambda_ratio=0.1, l1_ratio=1.0),
    )
    rescaled = replace(
        table, label=100 * table.label, features=table.features.assign(hr__last=lambda X: X.hr__last / 64)
    )
    np.testing.assert_allclose(
        lasso.fit(build_training(rescaled)).predict(rescaled.features),
        100 * lasso.fit(build_training(table)).predict(table.features),
    )
    assert (
        not replace(lasso, gamma=None, lambda_ratio=1.0001)
        .fit(build_training(table))
        .get_coefficients()
        .any()
    )


def test_gamma_reduces_the_spread_of_environment_residuals():
    table = build_linear_table(shift=2.0)
    table = replace(table, features=table.features.assign(hint=table.label + 3 * np.sin(np.arange(600))))
    plain = create_model("linear_anchor")
    path = plain.fit_path(build_training(table), [replace(plain, gamma=gamma) for gamma in (1, 4, 64)])
    residuals = [pd.Series(table.label - fitted.predict(table.features)) for fitted in path]
    spreads = [residual.groupby(table.get_stay_column("environment")).mean().std() for residual in residuals]
    errors = [
        compute_score("mse", table.label, fitted.predict(table.features), table.patient) for fitted in path
    ]
    assert spreads == sorted(spreads, reverse=True)
    assert errors == sorted(errors)


@pytest.mark.parametrize(("name", "binary"), LINEAR + BOOSTED)
def test_suggested_and_local_settings_can_be_fitted(name, binary):
    table, base = build_linear_table(30, binary), create_model(name)
    trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask()
    for variant in (replace(base, **base.suggest(trial, table)), base.local_candidates()[-1]):
        fitted = variant.fit(replace(build_training(table), anchor=None))
        assert np.isfinite(predict_expected_label(fitted, table.features, binary)).all()


def test_invalid_labels_and_settings_are_rejected():
    with pytest.raises(InputError, match="needs a binary label"):
        create_model("logistic").check(build_linear_table())
    with pytest.raises(InputError, match=r"model\.l1_ratio"):
        create_model("linear_anchor", l1_ratio=1.5)
    with pytest.raises(InputError, match=r"model\.max_depth"):
        create_model("xgboost", max_depth=0)
