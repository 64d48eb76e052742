import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.analysis.regime_findings import TargetScores, build_regime_findings
from icuboost.metrics.regime_curves import fit_monotone_spline
from tests.support import load_default_specs

SIZES = np.array([25, 35, 50, 70, 100, 140, 200, 280, 400, 560, 800, 1120, 1600, 2250, 3200, 4480, 6400])


def compute_local_loss(patients):
    return 0.1 + 3 / np.sqrt(patients)


def compute_refit_loss(patients):
    return 0.14 + 1 / np.sqrt(patients)


def analyse_regimes(
    source,
    refit=compute_refit_loss,
    *,
    seed_noise=0.0,
    test_noise=0.0,
    seed=0,
    metric="mse",
    skip=None,
    **target_fields,
):
    """Return the crossings and findings for a constant `source` loss.

    The local curve crosses it at (3 / (source − 0.1))² patients and the refit curve at (1 / (source −
    0.14))². They cross each other at 2,500.
    """
    rng, sign = np.random.default_rng(seed), -1 if metric == "auprc" else 1

    def simulate_scores(curve):
        values = (
            curve(SIZES)[:, None]
            + seed_noise * rng.normal(size=(20, len(SIZES), 1)) / np.sqrt(SIZES)[:, None]
        )
        if skip is not None:
            values[skip] = np.nan
        return sign * (values + np.append(0, test_noise * rng.normal(size=50)))

    sources = {1.0: np.full(51, sign * source), 4.0: np.full(51, sign * (source - 0.02))}
    target = TargetScores(
        "B",
        SIZES,
        sources,
        1.0,
        {"refit": simulate_scores(refit), "target_only": simulate_scores(compute_local_loss)},
        load_default_specs(),
        **target_fields,
    )
    findings = build_regime_findings([target], metric)
    return findings.tables["regime_crossings"].frame.set_index("crossing"), findings


@pytest.mark.parametrize("metric", ["mse", "auprc"])
@pytest.mark.parametrize("seed", range(3))
def test_known_crossings_are_recovered_within_ten_percent(metric, seed):
    crossings, findings = analyse_regimes(0.24, seed_noise=0.1, seed=seed, metric=metric)
    expected = {"refit_from": 100, "patient_equivalent": (3 / 0.14) ** 2, "local_from": 2500}
    assert crossings["value"].to_dict() == pytest.approx(expected, rel=0.1)
    assert (crossings["state"] == "observed").all()
    assert findings.metrics["env/B/local_from"] == crossings["value"]["local_from"]
    equivalents = findings.tables["patient_equivalents"].frame
    assert equivalents["value"].tolist() == pytest.approx([(3 / 0.14) ** 2, (3 / 0.12) ** 2], rel=0.1)


def test_crossings_that_do_not_exist_are_not_reached():
    crossings, findings = analyse_regimes(0.09, seed_noise=0.1)
    assert (crossings["state"] == "not reached").all()
    assert "has not beaten the external model at 25,600 patients" in findings.conclusions[0]
    assert not findings.metrics


def test_a_refit_equal_to_its_source_has_no_crossing():
    crossings, _ = analyse_regimes(0.3, refit=lambda patients: np.full(len(patients), 0.3))
    assert crossings["state"]["refit_from"] == "not reached"


def test_states_below_and_beyond_the_samples():
    assert analyse_regimes(0.9)[0]["state"]["patient_equivalent"] == "below range"
    crossings, findings = analyse_regimes(0.13)
    assert crossings["state"]["patient_equivalent"] == "extrapolated"
    assert crossings["value"]["patient_equivalent"] == pytest.approx(10_000, rel=0.1)
    assert "env/B/patient_equivalent" not in findings.metrics


def test_a_poor_refit_on_few_patients_does_not_end_the_adaptation_regime():
    crossings, _ = analyse_regimes(
        0.9, refit=lambda patients: compute_refit_loss(patients) + 4e4 / patients**3.0
    )
    assert crossings["value"]["local_from"] == pytest.approx(2500, rel=0.1)


def test_intervals_reflect_both_the_seeds_and_the_test_patients():
    def compute_interval_width(**noise):
        crossing = analyse_regimes(0.24, **noise)[0].loc["patient_equivalent"]
        return np.log(crossing["high"] / crossing["low"])

    assert compute_interval_width() < 1e-6
    assert compute_interval_width(seed_noise=0.3) > 0.02
    # The local curve falls by 0.07 per unit of ln(patients) there, and 95% spans 3.9 standard deviations.
    assert compute_interval_width(test_noise=0.005) == pytest.approx(3.9 * 0.005 / 0.07, rel=0.35)


def test_an_interval_over_the_whole_range_is_inconclusive():
    _, findings = analyse_regimes(0.24, test_noise=1.0)
    assert findings.conclusions[0].startswith("At B, it is unclear whether refitting beats the external")


def test_skipped_samples_move_the_start_of_the_range():
    skip = np.zeros((20, len(SIZES)), dtype=bool)
    skip[:15, :3] = skip[0] = True
    crossing = analyse_regimes(0.9, skip=skip)[0].loc["patient_equivalent"]
    assert (crossing["state"], round(crossing["smallest"])) == ("below range", 70)
    crossings, findings = analyse_regimes(0.9, skip=np.ones_like(skip))
    assert crossings.empty
    assert "gets no regimes" in findings.conclusions[0]


def test_too_few_test_patients_give_curves_but_no_crossing():
    crossings, findings = analyse_regimes(0.24, too_few="it has 7 test patients")
    assert crossings.empty
    assert findings.conclusions == ["B gets no regimes: it has 7 test patients."]
    assert len(findings.tables["regime_curves"].frame)


@given(st.integers(0, 1000), st.integers(2, 17))
def test_smoothing_is_non_increasing_and_preserves_a_decreasing_line(seed, point_count):
    x, grid = np.log(SIZES[:point_count]), np.linspace(np.log(25), 11, 200)
    noise = np.random.default_rng(seed).normal(size=point_count)
    smoothed = fit_monotone_spline(x, np.column_stack([noise, 3 - 0.2 * x]), grid)
    assert (np.diff(smoothed[:, 0]) <= 1e-12).all()
    np.testing.assert_allclose(smoothed[:, 1], 3 - 0.2 * grid, atol=1e-8)
