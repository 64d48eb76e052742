"""Calibration curves, intercepts and slopes."""

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit, ndtri

from icuboost.analysis.worst_group import (
    MAX_GROUPS_LISTED,
    ONE_SIDED_ERROR_RATE,
    WORST_CALIBRATION_PREFIX,
    describe_expected_false_positives,
    select_reportable_groups,
    split_groups,
)
from icuboost.arrays import FloatArray, IntArray
from icuboost.errors import format_list
from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS, Estimate, count_patients_in_rarer_class
from icuboost.metrics.ratios import build_interval_columns, estimate_ratios
from icuboost.results import OVERALL

BIN_COUNT = 10
# Most risks of a rare event are near zero, so the top decile, where alarms fire, is split further.
_RISK_QUANTILES = (0.95, 0.98)
_MIN_RISK = 1e-12
_MAX_NEWTON_STEPS, _GRADIENT_TOLERANCE, _LOSS_TOLERANCE = 100, 1e-9, 1e-12
_RIDGE = 1e-10  # keeps the Hessian invertible where all risks are 0 or 1
# Deviations from intercept 0 and slope 1 within these tolerances are never reported as miscalibration.
_INTERCEPT_TOLERANCE, _SLOPE_TOLERANCE = 0.1, 0.1
_UNDEFINED_ESTIMATE = Estimate(np.nan, np.nan, np.nan)


def compute_calibration_curve(rows: pd.DataFrame, binary: bool) -> pd.DataFrame:
    """Return the mean prediction and the mean label, with its interval, per decile of the predictions."""
    prediction, label = rows["prediction"].to_numpy(), rows["label"].to_numpy()
    patient = pd.factorize(rows["patient_id"])[0]
    edges = np.quantile(
        prediction, [*np.arange(1, BIN_COUNT) / BIN_COUNT, *(_RISK_QUANTILES if binary else ())]
    )
    bin_index = np.unique(np.searchsorted(edges, prediction), return_inverse=True)[1]
    shape = bin_index.max() + 1, patient.max() + 1
    sizes, labels = (
        np.bincount(np.ravel_multi_index((bin_index, patient), shape), weights, np.prod(shape)).reshape(shape)
        for weights in (np.ones(len(label)), label)
    )
    frame = pd.DataFrame(
        [build_interval_columns("observed", estimate) for estimate in estimate_ratios(labels, sizes)]
    )
    frame.insert(0, "predicted", np.bincount(bin_index, prediction) / np.bincount(bin_index))
    return frame.assign(rows=np.bincount(bin_index), patients=np.count_nonzero(sizes, axis=1))


def summarize_calibration(rows: pd.DataFrame) -> pd.DataFrame:
    """The intercept and slope of a classifier on all rows together, then in each group."""
    groups = {OVERALL: rows, **split_groups(rows)}
    return pd.DataFrame(_summarize_group(name, selected) for name, selected in groups.items())


def summarize_group_calibration(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of `summarize_calibration` of groups with enough patients per class for an interval."""
    rows = rows[["group", "patient_id", "label", "prediction"]]
    counts = rows.groupby(["group", "label"], observed=True)["patient_id"].nunique()
    class_counts = (counts >= MIN_INTERVAL_PATIENTS).groupby("group", observed=True).sum()
    groups = rows[rows["group"].isin(class_counts.index[class_counts == 2])].groupby("group", observed=True)
    return pd.DataFrame(_summarize_group(str(name), selected) for name, selected in groups)


def _summarize_group(name: str, rows: pd.DataFrame) -> dict[str, object]:
    label, risk = rows["label"].to_numpy(), rows["prediction"].to_numpy()
    patient = pd.factorize(rows["patient_id"])[0]
    intercept, slope = fit_intercept_and_slope(label, risk, patient)
    return (
        {"group": name, "patients": patient.max() + 1, "predicted": risk.mean(), "observed": label.mean()}
        | build_interval_columns("intercept", intercept)
        | build_interval_columns("slope", slope)
    )


def describe_miscalibration(row: pd.Series) -> str:
    """Describe the significant miscalibration in a `row` of `summarize_calibration`, or return ""."""
    deviations = {
        "too high": row["intercept_high"] < 0 and row["intercept"] < -_INTERCEPT_TOLERANCE,
        "too low": row["intercept_low"] > 0 and row["intercept"] > _INTERCEPT_TOLERANCE,
        "too extreme": row["slope_high"] < 1 and row["slope"] < 1 - _SLOPE_TOLERANCE,
        "too close to the average": row["slope_low"] > 1 and row["slope"] > 1 + _SLOPE_TOLERANCE,
    }
    return " and ".join(deviation for deviation, applies in deviations.items() if applies)


def describe_worst_calibration(summary: pd.DataFrame, with_figures: bool = True) -> list[str]:
    """The group of `summarize_calibration` whose intervals lie furthest from intercept 0 and slope 1."""
    if summary.empty or (groups := select_reportable_groups(summary, "intercept_low")).empty:
        return []
    margins = [
        groups["intercept_low"],
        -groups["intercept_high"],
        groups["slope_low"] - 1,
        1 - groups["slope_high"],
    ]
    deviations = groups.apply(describe_miscalibration, axis=1)
    distance = pd.concat(margins, axis=1).max(axis=1).where(deviations != "", groups["intercept"].abs())
    groups = groups.assign(faults=deviations, is_off=deviations != "", distance=distance)
    groups = groups.sort_values(["is_off", "distance"], ascending=False, kind="stable")
    worst, others = groups.iloc[0], groups.iloc[1:].query("is_off")
    deviation = worst["faults"] or "not clearly off"
    text = f"{WORST_CALIBRATION_PREFIX}{worst['group']}, where its risks are {deviation}"
    if with_figures:
        slope = "" if np.isnan(worst["slope"]) else f", slope {worst['slope']:.2f}"
        text += (
            f": {worst['predicted']:.1%} predicted and {worst['observed']:.1%} observed, intercept "
            f"{worst['intercept']:+.2f} [{worst['intercept_low']:+.2f}, {worst['intercept_high']:+.2f}]"
            f"{slope}"
        )
    if len(others):
        names = (f"{row.group} ({row.faults})" for row in others.itertuples())
        text += f". They are also off at: {format_list(names, max_count=MAX_GROUPS_LISTED)}"
    # Two two-sided intervals are tested in each group.
    return [
        f"{text}."
        f"{describe_expected_false_positives(len(groups), 4 * ONE_SIDED_ERROR_RATE) * bool(worst['is_off'])}"
    ]


def fit_intercept_and_slope(
    label: FloatArray, risk: FloatArray, patient: IntArray
) -> tuple[Estimate, Estimate]:
    """a in logit P = a + logit(risk), which is ideally 0, and b in logit P = c + b·logit(risk), ideally 1."""
    if label.min() == label.max():
        return _UNDEFINED_ESTIMATE, _UNDEFINED_ESTIMATE
    log_odds = logit(np.clip(risk, _MIN_RISK, 1 - _MIN_RISK))
    ones = np.ones((len(label), 1))
    intercept = _estimate_last_coefficient(ones, log_odds, label, patient)
    events, non_events = log_odds[label == 1], log_odds[label == 0]
    if events.min() >= non_events.max() or events.max() <= non_events.min():  # no finite slope fits best
        return intercept, _UNDEFINED_ESTIMATE
    return intercept, _estimate_last_coefficient(
        np.column_stack([ones, log_odds]), 0 * log_odds, label, patient
    )


def _estimate_last_coefficient(
    design: FloatArray, offset: FloatArray, label: FloatArray, patient: IntArray
) -> Estimate:
    """Fit a logistic regression; the interval is patient-clustered (sandwich), approximating a bootstrap."""
    sign = 2 * label - 1

    def compute_loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
        score = offset + design @ coefficients
        return -log_expit(sign * score).mean(), (expit(score) - label) @ design / len(label)

    def compute_hessian(coefficients: FloatArray) -> FloatArray:
        risk = expit(offset + design @ coefficients)
        return design.T @ (design * (risk * (1 - risk))[:, None]) / len(label)

    # Newton's method with step halving. SciPy's overhead would dominate a run with many small sites.
    solution = np.zeros(design.shape[1])
    value, gradient = compute_loss_and_gradient(solution)
    for _ in range(_MAX_NEWTON_STEPS):
        if np.abs(gradient).max() < _GRADIENT_TOLERANCE:
            break
        step = np.linalg.solve(compute_hessian(solution) + _RIDGE * np.eye(len(solution)), gradient)
        while (trial := compute_loss_and_gradient(solution - step))[0] > value * (1 + _LOSS_TOLERANCE):
            step /= 2
        solution, (value, gradient) = solution - step, trial
    if count_patients_in_rarer_class(label, patient) < MIN_INTERVAL_PATIENTS:
        return Estimate(solution[-1], np.nan, np.nan)
    direction = np.linalg.pinv(compute_hessian(solution))[-1] / len(label)
    influence = np.bincount(patient, (label - expit(offset + design @ solution)) * (design @ direction))
    half_width = ndtri(0.975) * np.linalg.norm(influence)
    return Estimate(solution[-1], solution[-1] - half_width, solution[-1] + half_width)
