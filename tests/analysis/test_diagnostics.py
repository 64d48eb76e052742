"""Calibration, decision curves, subgroups and importance, against scikit-learn and naive references."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import calibration, linear_model, metrics

from icuboost.analysis.calibration import (
    compute_calibration_curve,
    fit_intercept_and_slope,
    summarize_calibration,
)
from icuboost.analysis.decisions import compute_decision_curve, compute_precision_recall
from icuboost.analysis.importance import build_importance_table, compute_concept_effects
from icuboost.analysis.subgroups import assign_subgroups, score_subgroups
from icuboost.metrics.ratios import estimate_ratios
from icuboost.results import OVERALL


@pytest.fixture(scope="module")
def rows():
    """Overconfident risks, with rows correlated within patients."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(300), 8)
    score = rng.normal(size=300)[patient] + 0.5 * rng.normal(size=2400) - 1.5
    label = rng.uniform(size=2400) < expit(score + rng.normal(size=300)[patient])
    columns = {
        "patient_id": patient,
        "label": label * 1.0,
        "prediction": expit(1.5 * score),
        "group": OVERALL,
    }
    demographics = {"sex": rng.choice(["female", "male", None], 300), "age": rng.uniform(10, 95, 300)}
    return pd.DataFrame(columns | {name: values[patient] for name, values in demographics.items()}).assign(
        **{"baseline/constant": 0.2}
    )


def fit_sklearn_slope(rows):
    model = linear_model.LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)
    return model.fit(logit(rows[["prediction"]]), rows["label"]).coef_[0, 0]


def test_the_slope_and_intercept_are_those_of_logistic_regressions(rows):
    row = summarize_calibration(rows).iloc[0]
    intercept = brentq(lambda a: (expit(a + logit(rows["prediction"])) - rows["label"]).sum(), -5, 5)
    assert row[["slope", "intercept"]].tolist() == pytest.approx(
        [fit_sklearn_slope(rows), intercept], abs=1e-6
    )


def test_the_slopes_interval_is_as_wide_as_a_patient_bootstrap(rows):
    rng, row = np.random.default_rng(1), summarize_calibration(rows).iloc[0]
    resamples = [(8 * rng.integers(300, size=(300, 1)) + np.arange(8)).ravel() for _ in range(200)]
    standard_error = np.std([fit_sklearn_slope(rows.iloc[indices]) for indices in resamples])
    # 200 resamples estimate the standard error to 5%. Assuming independent rows would be 25% narrower.
    assert (row["slope_high"] - row["slope_low"]) / 3.92 == pytest.approx(standard_error, rel=0.12)


def test_a_slope_that_does_not_exist_is_undefined():
    label, patient = np.repeat([0.0, 1.0], 10), np.arange(20)
    for risk in (np.full(20, 0.3), 0.1 + 0.8 * label):
        intercept, slope = fit_intercept_and_slope(label, risk, patient)
        assert np.isfinite(intercept.value)
        assert np.isnan(slope.value)
    assert np.isnan(fit_intercept_and_slope(0 * label, np.full(20, 0.3), patient)[0].value)


def test_the_calibration_curve_matches_sklearn(rows):
    observed, predicted = calibration.calibration_curve(
        rows["label"], rows["prediction"], n_bins=10, strategy="quantile"
    )
    curve = compute_calibration_curve(rows, binary=False)
    np.testing.assert_allclose(curve[["predicted", "observed"]].T, [predicted, observed])
    assert compute_calibration_curve(rows, binary=True)["rows"].tolist() == [240] * 9 + [120, 72, 48]


def test_precision_and_recall_lie_on_sklearns_curve(rows):
    tied = rows.assign(prediction=rows["prediction"].round(2))
    precision, recall, _ = metrics.precision_recall_curve(tied["label"], tied["prediction"])
    curve = compute_precision_recall(tied)
    points = set(zip(precision.round(12), recall.round(12), strict=True))
    assert set(zip(curve["precision"].round(12), curve["recall"].round(12), strict=True)) <= points
    assert curve["recall"].iloc[-1] == 1


def test_net_benefit_follows_from_the_confusion_matrix(rows):
    for row in compute_decision_curve(rows).iloc[::20].itertuples():
        for value, flagged in (
            (row.model, rows["prediction"] >= row.threshold),
            (row.act_on_all, rows["label"] >= 0),
        ):
            _, false_positives, _, true_positives = metrics.confusion_matrix(
                rows["label"] == 1, flagged
            ).ravel() / len(rows)
            assert value == pytest.approx(
                true_positives - false_positives * row.threshold / (1 - row.threshold)
            )


def test_a_ratios_interval_is_that_of_the_normal_theory():
    values = np.random.default_rng(0).normal(5, 2, 1000)
    mean, small_sample = estimate_ratios(
        np.array([values, values]), np.array([np.ones(1000), np.arange(1000) < 4])
    )
    half_width = 1.96 * values.std() / np.sqrt(1000)
    assert [mean.low, mean.value, mean.high] == pytest.approx(
        values.mean() + np.array([-half_width, 0, half_width]), abs=0.012
    )
    assert np.isnan(small_sample.low)


def test_subgroups_cover_every_row_and_match_sklearn(rows):
    groups = assign_subgroups(rows)
    scores = score_subgroups(rows, groups["age"], ["auroc"]).query("predictor == 'model'").set_index("group")
    assert list(scores.index) == ["under 18", "18–44", "45–64", "65–79", "80 and over"]
    in_band = rows[rows["age"].between(65, 80, inclusive="left")]
    assert scores["value"]["65–79"] == pytest.approx(
        metrics.roc_auc_score(in_band["label"], in_band["prediction"])
    )
    assert (groups["sex"] == "unknown").equals(rows["sex"].isna())
    assert list(assign_subgroups(rows.assign(age=np.nan))) == ["sex"]


def test_a_concepts_contributions_are_summed_before_the_absolute_value():
    contributions = np.array([[1.0, -1.0, 2.0], [3.0, -1.0, -4.0]])
    effects = compute_concept_effects(contributions, ["hr__last", "hr__mean", "lact__last"])
    assert effects == {"hr": 1, "lact": 3}
    frame = build_importance_table([effects, {"hr": 1, "lact": 5}], {"hr": "heart rate"}).frame
    assert frame.to_numpy().tolist() == [["lact", "lact", 4, 0.8], ["hr", "heart rate", 1, 0.2]]
