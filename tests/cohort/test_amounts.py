import numpy as np
import pytest

from icuboost.cohort.labels.early_warning import TRUE
from icuboost.cohort.labels.kidney import detect_kidney_events
from icuboost.errors import InputError
from tests.cohort.timing_support import HOURLY, build_timed_cohort, count_corrections
from tests.cohort_support import build_entries, build_test_cohort, get_stay_values


def build_urine(pairs, **options):
    return build_timed_cohort("urine", [(0, hour, volume) for hour, volume in pairs], **options)


def get_flows(pairs, **options):
    return [flow for _, flow in get_stay_values(build_urine(pairs, **options), "urine_rate")]


def test_flow_uses_exact_times():
    pairs = [(65 / 60, 50), (175 / 60, 110)]
    assert get_flows(pairs) == pytest.approx([60])
    assert get_flows(pairs, concepts=HOURLY) == [110]


@pytest.mark.parametrize("seed", range(4))
def test_a_constant_flow_is_recovered_from_any_reading_times(seed):
    hours = np.cumsum(np.random.default_rng(seed).choice([1, 5, 20, 60, 200], 14)) / 60
    np.testing.assert_allclose(get_flows(zip(hours, 42 * np.diff(hours, prepend=-9), strict=True)), 42)


def test_a_collection_of_minutes_counts_towards_the_next_reading():
    assert get_flows([(1, 50), (2, 50), (2.02, 100), (4, 20)]) == [50, 60]


def test_flow_is_unknown_after_a_gap_of_over_a_day():
    assert get_flows([(1, 50), (2, 50), (2.1, 9), (30, 900), (32, 80)]) == [50, 40]


@pytest.mark.parametrize(
    ("pairs", "expected", "netted_count"),
    [
        ([(2, 2050), (2, -2000)], [50], 1),
        ([(2, 15_050), (2, -15_000)], [50], 1),
        ([(1.5, -2000), (2, 2050)], [50], 1),
        ([(2, -2000), (3, 2100)], [50], 1),
        ([(2, 50), (2, -2000), (3, 60)], [50, 60], 0),
        ([(2, 50), (2, -1), (3, -99), (4, 200)], [50, 100], 0),
    ],
    ids=["same time", "beyond the range", "same hour", "next entry", "never covered", "missing codes"],
)
def test_negative_corrections_are_netted(pairs, expected, netted_count):
    cohort = build_urine([(1, 50), *pairs])
    assert [flow for _, flow in get_stay_values(cohort, "urine_rate")] == expected
    assert count_corrections(cohort, "subtracted") == netted_count


def test_a_duplicate_row_counts_once():
    pairs = [(1, 50), (2, 60), (2, 60), (2, 10)]
    assert get_flows(pairs) == [70]
    assert count_corrections(build_urine(pairs), "dropped as duplicates") == 1
    assert get_flows(pairs, concepts=HOURLY) == [130]


@pytest.mark.parametrize("seed", range(4))
def test_no_later_amount_alters_an_earlier_flow(seed):
    rng = np.random.default_rng(seed)
    hours = np.cumsum(rng.choice([0, 0.1, 0.5, 1, 2], 30))
    pairs = list(zip(hours, rng.choice([0, 30, 80, 600, -500], 30), strict=True))
    cutoff = np.ceil(hours[18])
    expected = [pair for pair in get_stay_values(build_urine(pairs), "urine_rate") if pair[0] <= cutoff]
    assert (
        get_stay_values(build_urine([pair for pair in pairs if pair[0] <= cutoff]), "urine_rate") == expected
    )


@pytest.mark.parametrize("reset_hours", [8, 24, 1000])
def test_running_totals_are_rejected_or_differenced(reset_hours):
    volumes = np.random.default_rng(0).integers(20, 400, 48)
    totals = [(hour, volumes[hour - hour % reset_hours : hour + 1].sum()) for hour in range(48)]
    with pytest.raises(InputError, match=r"dataset.running_totals=\[urine\]"):
        build_urine(totals, weight=80).require_plausible_units(["rel_urine_rate"])
    assert get_flows(totals, running_total=True) == volumes[1:].tolist()


@pytest.mark.parametrize(
    "totals", [np.cumsum([40, 65, 30, 80, 55, 20, 45, 70]), [200, 400, 600, 800, 1000, 1200] * 2]
)
def test_a_short_running_total_is_rejected(totals):
    assert "dataset.running_totals" in build_urine(enumerate(totals)).unit_problems["urine_rate"]


def test_one_rising_stay_at_a_small_site_is_no_running_total():
    rows = [(0, hour, 20 + 10 * hour) for hour in range(8)] + [(1, hour, 50 + hour % 2) for hour in range(9)]
    assert not build_timed_cohort("urine", rows, site=list("ab")).unit_problems


def test_a_corrected_total_or_a_code_is_no_reset():
    totals = [(1, 1000), (2, 1100), (3, 1080), (4, 999_999), (5, 1160)]
    assert get_flows(totals, running_total=True) == [100, 20]


@pytest.mark.parametrize("volumes", [[50] * 48, np.random.default_rng(0).integers(0, 200, 48), range(8)])
def test_separate_amounts_are_no_running_total(volumes):
    assert not build_urine(enumerate(volumes)).unit_problems


def test_treatments_that_start_from_zero_are_no_running_total():
    rows = [(stay, hour, amount) for stay in range(30) for hour, amount in enumerate([0, 100, 100])]
    assert not build_timed_cohort("ufilt", rows).unit_problems


def test_sites_that_differ_in_running_totals_are_rejected_either_way():
    volumes = np.random.default_rng(0).integers(20, 200, (7, 48))
    volumes[0] = volumes[0].cumsum()
    rows = [(stay, hour, volume) for (stay, hour), volume in np.ndenumerate(volumes)]
    for running_total, message in [(False, "running total at site a:"), (True, "site b it holds separate")]:
        cohort = build_timed_cohort("urine", rows, running_total=running_total, site=list("abbbbbb"))
        assert message in cohort.unit_problems["urine_rate"]


def test_only_an_amount_can_be_a_running_total():
    with pytest.raises(InputError, match=r"dataset\.running_totals"):
        build_timed_cohort("map", [(0, 1, 80)], running_total=True)


def test_an_implausible_flow_is_dropped_and_counted():
    cohort = build_urine([(1, 50), (2, 50), (2.25, 2000), (3.25, 40), (4.25, 30)])
    assert [flow for _, flow in get_stay_values(cohort, "urine_rate")] == [50, 40, 30]
    assert count_corrections(cohort, "dropped as implausible once derived") == 1


@pytest.mark.parametrize("seed", range(4))
def test_oliguria_equals_a_simulation_by_the_minute(seed):
    rng = np.random.default_rng(seed)
    minutes = np.cumsum(rng.integers(61, 200, 40))
    flows = rng.uniform(5, 43, 40)  # around the limit of 24 mL/h at 80 kg
    volumes = dict(zip(minutes / 60, flows * np.diff(minutes, prepend=0) / 60, strict=True))
    cohort = build_test_cohort(build_entries("urine", volumes) + build_entries("crea", {0: 1}), weight=[80])
    is_oliguric = detect_kidney_events(cohort, "no_dialysis") == TRUE
    flow_by_minute = np.repeat(flows, np.diff(minutes, prepend=0))
    for hour in range(minutes[1] // 60 + 25, minutes[-1] // 60):
        known = flow_by_minute[(hour - 24) * 60 : minutes[minutes <= hour * 60].max()]
        assert is_oliguric[hour] == (known.mean() < 24)
