from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LinearRegression

from icuboost.errors import InputError
from icuboost.estimators.sensor.inputs import LabelledRows, SensorColumns
from icuboost.estimators.sensor.paper import compute_cost_weights, fit_least_squares_anchor
from icuboost.plugins.models.sensor import build_labelled_rows
from tests.sensor_support import create_small_model, fit_model, select_first_stays, simulate_table


def test_cost_weights_of_the_papers_example():
    assert compute_cost_weights(np.array([60, 90]), 0.15, 1.75) == pytest.approx([0.15066, 0.15032], abs=1e-5)


def test_the_anchor_is_weighted_least_squares():
    random = np.random.default_rng(0)
    regressors = np.column_stack([np.ones(50), random.normal(95, 3, (50, 2))])
    label, weight = random.normal(95, 3, 50), random.uniform(0.1, 1, 50)
    expected = LinearRegression().fit(regressors[:, 1:], label, weight)
    anchor = fit_least_squares_anchor(regressors, label, weight)
    assert [anchor.c0, anchor.c1, anchor.c2] == pytest.approx([expected.intercept_, *expected.coef_])


def test_a_history_that_never_varies_gives_the_mean():
    anchor = fit_least_squares_anchor(
        np.tile([1, 97.1, 96.3], (3, 1)), np.array([90.0, 95, 97]), np.full(3, 0.3)
    )
    assert (anchor.c0, anchor.c1, anchor.c2) == pytest.approx((94, 0, 0))


def test_cumulative_uptake_and_default_mass_by_hand():
    columns = SensorColumns((), "", "", "", mass="kg", uptake=("now", "before"), gap_hours=9)
    X = pd.DataFrame({"kg": [90, 90, np.nan, 30], "now": [100, 100, 100, np.nan]})
    X["before"] = [300, np.nan, 100, np.nan]
    default_mass = columns.compute_mean_mass(LabelledRows(X, np.zeros(4), patient=np.array([0, 0, 1, 2])))
    assert default_mass == 60
    np.testing.assert_allclose(columns.compute_cumulative_uptake(X, default_mass), [20, 10, 15, np.nan])


def test_xp_is_plain_xgboost_with_the_papers_formulas():
    table = simulate_table()
    train, test = (
        table.select_stays(select_first_stays(table, 7)),
        table.select_stays(~select_first_stays(table, 7)),
    )
    sensor = fit_model(create_small_model("xp"), train)
    settings = {"eta": 0.015, "max_depth": 4, "min_child_weight": 0.632, "lambda": 17.17, "alpha": 0.328}
    settings |= {"subsample": 0.505, "seed": 0, "base_score": 0, "nthread": 1}
    inputs, X = list(sensor.columns.inputs), test.features
    rows = xgboost.DMatrix(train.features[inputs], train.label, base_margin=train.baselines["persistence"])
    rows.set_weight(0.852 / (train.label**3.656 + 1e-6) + 0.148)
    last = test.baselines["persistence"]
    booster = xgboost.train(settings, rows, sensor.fit_summary()["trees"])
    boosted = booster.predict(xgboost.DMatrix(X[inputs], base_margin=last))
    uptake = X[[f"o2diffxpower__lag_{lag}h" for lag in (0, 1, 2, 4, 5, 7, 8, 10, 11)]].mean(axis=1)
    mass = X["weight__kg"].fillna(train.stays["weight"][:7].mean())
    expected = last + (1 - 0.1418) * (boosted - last) + 0.00139 * 9 * uptake / mass
    np.testing.assert_allclose(sensor.predict(X), expected, atol=2e-5, rtol=0)  # XGBoost adds in float32


def test_early_stopping_keeps_only_the_best_round():
    table = simulate_table()
    method, rows = (
        create_small_model("v4", early_stopping_rounds=5).build_method(table, 0),
        build_labelled_rows(table),
    )
    # Every tree that helps on the training rows does harm on their mirror image.
    anchor = method.fit(rows, 0).details(rows.features)["patient_anchor"].to_numpy()
    mirrored = replace(rows, label=2 * anchor - rows.label)
    assert method.fit(rows, 0, mirrored).fit_summary()["trees"] == 1
    assert method.fit(rows, 0, rows).fit_summary()["trees"] == 15


def test_folds_do_not_split_patients():
    rows = build_labelled_rows(simulate_table())
    folds = rows.split_into_folds(4, seed=0)
    assert (np.sum(folds, axis=0) == 1).all()
    assert sum(len(set(rows.patient[fold])) for fold in folds) == len(set(rows.patient))
    with pytest.raises(InputError, match="at least 2"):
        rows[rows.patient == 0].split_into_folds(4, seed=0)
