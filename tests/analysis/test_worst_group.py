"""Every summary names the site at which the model fails."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from icuboost.analysis.alarms import THRESHOLD_MULTIPLIERS, build_alarm_tables
from icuboost.analysis.comparison import compare_results
from icuboost.analysis.diagnostics import compute_diagnostics
from icuboost.analysis.gamma_curve import build_gamma_findings
from icuboost.analysis.scores import score_models
from icuboost.analysis.sensor_subsets import compute_interval_coverage, score_desaturation
from icuboost.analysis.verdict_groups import compare_sites
from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.report.page.summary import build_run_summary
from icuboost.results import OVERALL, Counts, Record, Result

EVENT_METRICS = ["auprc", "auroc", "log_loss"]


def make_rows(sizes, left_out=True):
    site = np.repeat(list(sizes), list(sizes.values()))
    rows = pd.DataFrame({"patient_id": np.arange(len(site)), "site": site, "environment": site})
    label = np.random.default_rng(0).normal(size=len(site))
    return rows.assign(group=site if left_out else OVERALL, label=label, **{"baseline/constant": 0.0})


def make_result(rows, prediction, metrics):
    rows = rows.assign(prediction=prediction)
    ((findings, draws),) = score_models(rows, [rows["prediction"].to_numpy()], metrics)
    counts = Counts(len(rows), len(rows), rows["site"].nunique())
    return Result(counts=counts, headline=metrics[0], predictions=rows, draws=draws, **vars(findings))


def render_summary(result):
    result.tables |= compute_diagnostics(result)
    lead, *_, sentences = build_run_summary(
        Record(kind="run", title="", findings=result, config={}, command="", versions={})
    )
    return lead.text, " ".join(sentences.items)


def predict_with_failing_sites(rows, *sites):
    return np.where(rows["site"].isin(sites), -0.3, 0.9) * rows["label"]


@pytest.mark.parametrize("left_out", [True, False])
def test_a_failing_site_is_named_beside_an_overall_gain(left_out):
    rows = make_rows({"A": 100, "B": 100, "C": 60}, left_out)
    result = make_result(rows, predict_with_failing_sites(rows, "C"), ["mse"])
    assert result.conclusions[0].startswith("The model is better than a constant")
    expected = "The model does worst at C, where it is worse than a constant: MSE +"
    assert result.conclusions[1].startswith(expected)
    lead, sentences = render_summary(result)
    assert sentences.count(expected) == 1
    assert lead.endswith("But it did worse than a baseline at: C.") == left_out


@pytest.mark.parametrize("left_out", [True, False])
def test_a_small_site_is_neither_named_nor_disclosed_by_differencing(left_out):
    assert MIN_INTERVAL_PATIENTS >= MIN_GROUP_PATIENTS  # comparisons name any group that has an interval
    rows = make_rows({"A": 100, "C": 60, "Tiny": 4}, left_out)
    prediction = np.where(rows["site"] == "Tiny", 50, predict_with_failing_sites(rows, "C"))
    sentence = make_result(rows, prediction, ["mse"]).conclusions[1]
    assert sentence.startswith("The model does worst at C, where it is worse than")
    assert any(map(str.isdigit, sentence)) == left_out


@pytest.mark.parametrize("left_out", [True, False])
@pytest.mark.parametrize("is_stored", [True, False])
def test_opposite_miscalibrations_do_not_cancel(left_out, is_stored):
    rows = make_rows({"A": 700, "B": 700}, left_out)
    log_odds = rows["label"] - 1.6
    true_risk = expit(log_odds + np.where(rows["site"] == "A", 0.7, -0.9))
    rows["label"] = 1.0 * (np.random.default_rng(1).uniform(size=len(rows)) < true_risk)
    result = make_result(rows.assign(**{"baseline/constant": 0.2}), expit(log_odds), EVENT_METRICS)
    sentence = result.conclusions[-1]
    assert sentence.startswith("The model is worst calibrated at B, where its risks are too high")
    assert f"{rows['label'][rows['site'] == 'B'].mean():.1%} observed" in sentence
    assert sentence.endswith("also off at: A (too low).")
    if not is_stored:  # as in a run of release 0.1.0
        result.conclusions = result.conclusions[:1]
    assert render_summary(result)[1].count(sentence) == 1


def test_harm_and_missed_events_at_one_site_are_named():
    rows = make_rows({"A": 100, "B": 100})
    is_event = rows["patient_id"] % 5 == 0
    rows = rows.assign(label=1.0 * is_event, stay_id=rows["patient_id"], hour=1.0, fold="1")
    rows["baseline/constant"] = 0.2
    result = make_result(rows, np.where(is_event == (rows["site"] == "A"), 0.6, 0.1), EVENT_METRICS)
    onsets = rows.loc[is_event, ["stay_id", "patient_id", "group"]].assign(hour=2.0)
    thresholds = pd.DataFrame(
        [{"fold": "1", "horizon_hours": 8, **dict.fromkeys(THRESHOLD_MULTIPLIERS, 0.5)}]
    )
    result.tables |= build_alarm_tables(result.predictions, onsets, thresholds)
    _, sentences = render_summary(result)
    assert "smallest share of events at B: 0 of 20." in sentences
    assert "False alarms were most frequent at B" in sentences
    # At B it flags the 80 cases without the event, each of which costs 0.2 / 0.8.
    assert "does harm at B: a net -20.00 [" in sentences


def test_comparisons_name_the_site_that_a_better_setting_harms():
    rows = make_rows({"A": 100, "B": 100, "C": 60, "D": 100})
    plain = make_result(rows, 0.1 * rows["label"], ["mse"])
    other = make_result(rows, predict_with_failing_sites(rows, "C"), ["mse"])
    overall, worst = compare_results({"plain": plain.draws, "other": other.draws}, "mse").conclusions
    assert overall.startswith("other is better than plain")
    assert worst.startswith("other does worst at C, where it is worse than plain")
    _, worst = build_gamma_findings({"": {1: plain, 4: other}}).conclusions
    assert worst.startswith("The oracle γ = 4 does worst at C, where it is worse than γ = 1")
    (worst,) = compare_sites(other.predictions, plain.predictions, "mse")
    assert "does worst at C, where it is worse than the model as it is" in worst


def test_the_sensor_names_the_site_with_the_lowest_coverage_and_sensitivity():
    rows = make_rows({"A": 100, "B": 40, "Tiny": 2})
    label = 88 + 2 * rows["label"]
    prediction = label + rows["site"].map({"A": 0, "B": 10, "Tiny": 20})
    rows = rows.assign(label=label, prediction=prediction, **{"baseline/persistence": 90.0})
    rows["detail/interval_low"], rows["detail/interval_high"] = prediction - 1, prediction + 1
    assert compute_interval_coverage(rows, 0.9).conclusions[0].endswith("Coverage is lowest at B: 0.0%.")
    assert score_desaturation(rows, 88).conclusions[0].endswith("Sensitivity is lowest at B: 0.0%.")
