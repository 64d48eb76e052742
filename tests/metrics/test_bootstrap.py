import numpy as np
import pandas as pd
import pytest

from icuboost.analysis.scores import compute_draws_by_group
from icuboost.metrics import bootstrap
from icuboost.metrics.bootstrap import Estimate, compute_score_draws, generate_resample_counts
from icuboost.results import OVERALL


def test_the_interval_width_depends_on_patients_and_not_on_rows():
    error = np.random.default_rng(0).normal(size=400)
    patient = np.repeat(np.arange(400), 25)
    (draws,) = compute_score_draws([("mse", error[patient])], np.zeros(10_000), patient)
    estimate = Estimate.from_draws(draws)
    assert estimate.value == pytest.approx(np.mean(error**2))
    # 2,000 resamples give a percentile interval's width to about 3%.
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * np.std(error**2) / 20, rel=0.08)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_mean_over_many_small_groups_has_its_true_standard_error(size):
    loss = np.random.default_rng(0).uniform(size=400 * size)
    patient = np.arange(len(loss))
    rows = pd.DataFrame({"patient_id": patient, "group": patient // size, "label": 0.0})
    (draws,) = compute_draws_by_group(rows, [np.sqrt(loss)], ["mse"])
    # 400 groups give the spread to about 3%; five patients drawn from five would make it 11% too small.
    assert draws[OVERALL, "mse"][1:].std() == pytest.approx(loss.std() / np.sqrt(len(loss)), rel=0.07)


def test_separate_calls_are_paired():
    rng = np.random.default_rng(1)
    label, patient = rng.normal(size=300), np.arange(300) // 3
    first, second = (compute_score_draws([("mse", label * 0.5 * k)], label, patient)[0] for k in (0, 1))
    np.testing.assert_allclose(second / first, 0.25)


def test_blocks_do_not_change_the_resamples(monkeypatch):
    whole = np.hstack(list(generate_resample_counts(50, 300)))
    monkeypatch.setattr(bootstrap, "BLOCK_BYTES", 1)
    np.testing.assert_array_equal(np.hstack(list(generate_resample_counts(50, 300))), whole)
    assert whole.shape == (50, 301)
    assert (whole[:, 0] == 1).all()
    assert (whole[:, 1:].sum(axis=0) == 49).all()


@pytest.mark.parametrize(
    ("low", "high", "metric", "verdict"),
    [
        (-2, -1, "mse", "better"),
        (-2, -1, "auprc", "worse"),
        (1, 2, "auprc", "better"),
        (-1, 2, "mse", "no gain"),
        (np.nan, np.nan, "mse", "no gain"),
    ],
)
def test_verdicts_follow_the_metrics_direction(low, high, metric, verdict):
    assert Estimate(0, low, high).classify_difference(metric) == verdict
