import numpy as np
import pandas as pd
import pytest

from icuboost.analysis.scores import compute_draws_by_group
from icuboost.analysis.verdict import StrategyComparison
from icuboost.metrics.bootstrap import Estimate, compute_score_draws
from icuboost.metrics.definitions import METRICS, compute_score
from icuboost.results import OVERALL
from tests.metrics import interval_simulation as simulation


@pytest.mark.parametrize("kind", simulation.METRICS)
def test_scores_are_the_plain_ones_and_intervals_contain_them_within_range(kind):
    metrics = simulation.METRICS[kind]
    for seed in range(8):
        sizes = np.random.default_rng(seed).choice([1, 1, 2, 4, 5, 30], size=1 + seed)
        cohort = simulation.simulate_cohort(sizes, kind, True, seed)
        prediction = cohort.predictions[0].copy()
        prediction[-1] = 1e-9  # one very large error, in the last site
        first, second = compute_draws_by_group(cohort.rows, [prediction, cohort.predictions[1]], metrics)
        for (group, metric), draws in first.items():
            estimate, difference = (
                Estimate.from_draws(draws),
                Estimate.from_difference(draws, second[group, metric]),
            )
            lower, upper = METRICS[metric].bounds
            if not np.isnan(estimate.low):
                assert lower <= estimate.low <= estimate.value <= estimate.high <= upper
            if not np.isnan(difference.low):
                assert lower - upper <= difference.low <= difference.value <= difference.high <= upper - lower
            if group == OVERALL:
                continue
            if sizes[int(group)] < 5:
                assert np.isnan(estimate.low)
                assert difference.classify_difference(metric) == "no gain"
            if not METRICS[metric].needs_both_classes:
                rows = cohort.rows[cohort.rows["group"] == int(group)]
                expected = compute_score(
                    metric, rows["label"].to_numpy(), prediction[rows.index], rows["patient_id"]
                )
                assert estimate.value == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("size", [1, 2])
def test_thousands_of_tiny_sites_give_the_interval_of_a_mean_over_sites(size):
    rng = np.random.default_rng(0)
    row_counts = rng.integers(1, 6, 2000 * size)
    patient = np.repeat(np.arange(len(row_counts)), row_counts)
    # Longer stays have larger errors, so resampling within a site would be biased.
    rows = pd.DataFrame({"patient_id": patient, "group": patient // size, "label": 0.0})
    error = rng.normal(size=len(patient)) * row_counts[patient]
    (draws,) = compute_draws_by_group(rows, [error], ["mse"])
    site_scores = pd.Series(error**2).groupby(rows["group"]).mean()
    estimate, radius = Estimate.from_draws(draws[OVERALL, "mse"]), 1.96 * site_scores.sem()
    assert estimate.value == pytest.approx(site_scores.mean())
    # 2,000 resamples give a bound to about 3% of the radius; the skew moves it by as much again.
    assert estimate.low == pytest.approx(estimate.value - radius, abs=0.12 * radius)
    assert estimate.high == pytest.approx(estimate.value + radius, abs=0.12 * radius)


def test_a_large_site_keeps_its_percentile_interval():
    cohort = simulation.simulate_cohort([1500], "events", False, 0)
    rows, prediction, metrics = cohort.rows, cohort.predictions[0], simulation.METRICS["events"]
    (draws,) = compute_draws_by_group(rows, [prediction], metrics)
    for metric in metrics:
        (plain,) = compute_score_draws([(metric, prediction)], rows["label"].to_numpy(), rows["patient_id"])
        expected = np.percentile(plain[1:], [2.5, 97.5])
        estimate = Estimate.from_draws(draws[OVERALL, metric])
        assert estimate.value == plain[0]
        assert [estimate.low, estimate.high] == pytest.approx(expected, abs=0.05 * np.ptp(expected))


def test_draws_of_separate_calls_are_paired_across_small_sites():
    cohort = simulation.simulate_cohort([1, 2, 3, 20], "values", True, 0)
    _, together = compute_draws_by_group(cohort.rows, cohort.predictions[:2], ["mse"])
    (alone,) = compute_draws_by_group(cohort.rows, cohort.predictions[1:2], ["mse"])
    np.testing.assert_allclose(alone[OVERALL, "mse"], together[OVERALL, "mse"])


def test_coverage_with_many_two_patient_sites():
    rates = simulation.measure_coverage([2] * 150, "values", True, replicates=100).loc["mse"]
    # Three standard errors of 100 replicates are 6.5 points.
    assert min(rates["score"], rates["difference"], 100 - rates["false_verdicts"]) >= 88


@pytest.mark.slow
@pytest.mark.parametrize("heterogeneous", [False, True])
@pytest.mark.parametrize("kind", ["values", "events"])
@pytest.mark.parametrize("layout", simulation.LAYOUTS)
def test_coverage_is_nominal(layout, kind, heterogeneous, request):
    if (layout, kind, heterogeneous) == ("200, 200, 1", "values", True):
        reason = "Coverage is 88%: the variance of a lone one-patient site cannot be estimated."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    replicates = 1000 if kind == "values" else 500
    rates = simulation.measure_coverage(simulation.LAYOUTS[layout], kind, heterogeneous, replicates)
    coverage = rates.assign(false_verdicts=100 - rates["false_verdicts"]).to_numpy()
    margin = 2 * 100 * np.sqrt(0.95 * 0.05 / replicates)
    assert ((coverage >= 92 - margin) & (coverage <= 98 + margin)).all(), rates


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "patient_count"), [("values", 20), ("values", 200), ("events", 60)])
def test_adapt_rarely_prefers_an_equally_good_option(kind, patient_count):
    metric, wins = simulation.METRICS[kind][0], 0
    with simulation.accelerate_bootstrap():
        for seed in range(1000):
            cohort = simulation.simulate_cohort([patient_count], kind, False, seed)
            draws = compute_draws_by_group(cohort.rows, cohort.predictions[:2], [metric])
            comparison = StrategyComparison(
                dict(zip(("source_only", "refit"), draws, strict=True)), metric, specs={}
            )
            wins += comparison.has_significant_gain("refit", "source_only")
    assert wins <= 40  # 25 are expected, with a standard deviation of 5
