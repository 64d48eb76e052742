"""The verdict's rules, on losses with a known expected result."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from icuboost.analysis.verdict import StrategyComparison, describe_shortfall
from icuboost.analysis.verdict_curve import PowerLaw, build_curve_findings
from icuboost.analysis.verdict_groups import build_subgroup_findings
from icuboost.results import OVERALL
from tests.support import load_default_specs

SPECS = load_default_specs()


def simulate_draws(value, noise, stream, count=2001):
    return value + noise * np.append(0, np.random.default_rng(stream).normal(size=count - 1))


def create_comparison(losses, noise):
    """Each difference between two strategies has the standard error `noise`·√2."""
    values_by_strategy = {
        name: simulate_draws(loss, noise, k) for k, (name, loss) in enumerate(zip(SPECS, losses, strict=True))
    }
    return StrategyComparison(
        {name: {(OVERALL, "mse"): values} for name, values in values_by_strategy.items()}, "mse", SPECS
    )


@pytest.mark.parametrize(
    ("losses", "noise", "expected"),
    [
        ([1, 1, 1, 1, 1.2], 0.001, "source_only"),
        ([1, 0.995, 0.995, 0.995, 1.2], 0.0001, "source_only"),  # significant, but below 1%
        ([1, 0.97, 0.97, 0.97, 1.2], 0.02, "source_only"),  # above 1%, but not significant
        ([1, 0.8, 0.79, 0.79, 0.79], 0.01, "recalibrate_intercept"),
        ([1, 0.95, 0.8, 0.8, 0.8], 0.01, "recalibrate_slope"),
        ([1, 1, 0.9, 0.5, 0.49], 0.01, "refit"),
        ([1, 1, 0.9, 0.5, 0.4], 0.01, "target_only"),
        ([1, 0.9, 1, 1, 1], 0.1, "too_few"),
    ],
)
def test_the_simplest_strategy_is_selected_unless_another_is_significantly_better(losses, noise, expected):
    comparison = create_comparison(losses, noise)
    assert comparison.recommendation == expected
    rows = comparison.to_findings().tables["options"].frame
    assert rows["option"][rows["recommended"]].tolist() == [expected] * (expected != "too_few")


def test_events_are_counted_in_patients():
    patient = np.repeat(np.arange(50), 20)
    assert "with the event: 9," in describe_shortfall(patient < 9, patient, binary=True)
    assert describe_shortfall(patient < 10, patient, binary=True) is None
    assert "with a label: 19," in describe_shortfall(np.ones(19), np.arange(19), binary=False)


SIZES = np.array([50, 100, 200, 400])


def extrapolate_curves(local_losses, noise):
    """Every strategy has the loss 1, except local training, whose loss is `local_losses` at each size."""
    comparison = create_comparison([1, 1, 1, 1, local_losses[-1]], noise)
    losses = {name: np.tile(comparison.get_losses(name), (len(SIZES), 1)) for name in SPECS}
    losses["target_only"] = losses["target_only"] + (local_losses - local_losses[-1])[:, None]
    return build_curve_findings(comparison, SIZES, losses)


def test_the_power_law_is_recovered_and_non_increasing():
    losses = np.column_stack([2 + 30 * SIZES**-0.5, 1 + SIZES / 1000])
    decreasing, increasing = PowerLaw.fit(SIZES, losses)(np.array([400.0, 1600.0])).T
    np.testing.assert_allclose(decreasing, [3.5, 2.75])
    assert increasing[0] == increasing[1]


def test_required_patients_follow_from_the_extrapolated_curve():
    """The loss is 0.89 + 80 / patients, so the gain reaches 1% at 800 patients."""
    findings = extrapolate_curves(0.89 + 80 / SIZES, noise=1e-4)
    row = findings.tables["more_patients"].frame.set_index("option").loc["target_only"]
    assert row["more_low"] <= row["more"] <= row["more_high"]
    assert row["more"] == pytest.approx(400, abs=5)
    assert findings.conclusions[0].startswith("Extrapolation: about 400 more patients")
    curve = findings.tables["local_curve"].frame
    assert curve["extrapolated"].equals(curve["local_patients"] > 400)


def test_an_uncertain_gain_requires_the_patients_that_narrow_its_interval():
    """A gain of 0.02 with a half-width of 0.03 needs (0.03 / 0.02)² times the 400 patients."""
    findings = extrapolate_curves(np.full(4, 0.98), noise=0.03 / 1.96 / np.sqrt(2))
    assert findings.tables["more_patients"].frame["more"].min() == pytest.approx(500, rel=0.2)


def test_curves_that_never_cross_predict_no_change():
    findings = extrapolate_curves(np.full(4, 1.3), noise=1e-4)
    assert "same answer with up to 1,200 more patients" in findings.conclusions[0]


def test_an_inconclusive_verdict_is_not_predicted_to_persist():
    [sentence] = extrapolate_curves(np.full(4, 1.3), noise=0.05).conclusions
    assert "suggest no clear gain over the model as it is" in sentence


def test_an_unbounded_interval_is_reported_as_uncertain():
    [sentence] = extrapolate_curves(np.full(4, 0.98), noise=0.03 / 1.96 / np.sqrt(2)).conclusions
    assert "to over 1,200) might change the answer" in sentence


def test_relative_gain_is_below_one():
    external = simulate_draws(1, 0.2, stream=0)
    losses = {"source_only": external, "target_only": external / 10}
    comparison = StrategyComparison(
        {name: {(OVERALL, "mse"): values} for name, values in losses.items()}, "mse", SPECS
    )
    assert comparison.estimate_gain("target_only", "source_only").high == pytest.approx(0.9)


def create_rows(seed, count=600):
    rng = np.random.default_rng(seed)
    columns = {"sex": rng.choice(["female", "male"], count), "age": rng.uniform(45, 90, count)}
    return pd.DataFrame(
        columns | {"patient_id": range(count), "label": rng.normal(size=count), "prediction": 0.0}
    )


def test_a_subgroup_with_a_higher_error_is_named():
    rows = create_rows(0)
    rows["prediction"] = 1.0 * (rows["sex"] == "female")
    others, external, *_ = build_subgroup_findings(rows, np.zeros(len(rows)), "mse", binary=False).conclusions
    assert "worse for sex female than for the other patients" in others
    assert "for sex female, the recommended model is clearly worse than the model as it is" in external


def test_subgroups_with_equal_errors_rarely_get_a_warning():
    findings = [
        build_subgroup_findings(create_rows(seed, 300), np.zeros(300), "mse", binary=False)
        for seed in range(20)
    ]
    assert sum(bool(result.conclusions) for result in findings) <= 2


def test_a_higher_event_rate_gives_no_warning_and_small_groups_are_skipped():
    rows, rng = create_rows(0, 2000), np.random.default_rng(1)
    rows.loc[:9, "age"] = 30
    rows["prediction"] = expit(rng.normal(size=2000) - 3 + 2.5 * (rows["age"] >= 80))
    rows["label"] = 1.0 * (rng.uniform(size=2000) < rows["prediction"])
    findings = build_subgroup_findings(rows, rows["prediction"].to_numpy(), "log_loss", binary=True)
    assert not [text for text in findings.conclusions if "80 and over" in text and "log loss" in text]
    assert "Too few patients or events to check: age 18–44." in findings.notes


def test_relative_and_absolute_intervals_agree_on_zero():
    scale, verdicts = np.exp(simulate_draws(0, 0.4, stream=0)), set()
    for log_ratio in np.linspace(-0.4, 0.4, 41):
        losses = {"source_only": scale, "refit": scale * np.exp(simulate_draws(log_ratio, 0.1, stream=1))}
        comparison = StrategyComparison(
            {name: {(OVERALL, "mse"): values} for name, values in losses.items()}, "mse", SPECS
        )
        gain, difference = (
            comparison.estimate_gain("refit", "source_only"),
            comparison.compute_difference("refit", "mse"),
        )
        assert (gain.low > 0, gain.high < 0) == (difference.high < 0, difference.low > 0)
        assert difference.low <= difference.value <= difference.high
        verdicts.add(difference.classify_difference("mse"))
    assert verdicts == {"better", "worse", "no gain"}
