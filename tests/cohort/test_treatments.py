import numpy as np
import pandas as pd
import pytest

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.charting import apply_training_convention, mark_charted_hourly
from icuboost.cohort.concepts import load_concepts
from icuboost.errors import InputError
from tests.cohort.timing_support import (
    EXACT,
    HOURLY,
    build_timed_cohort,
    count_corrections,
    get_grid_values,
    get_positive_hours,
)
from tests.cohort_support import build_entries, build_test_cohort, get_stay_values

MINUTES = np.arange(-59, 48 * 60 + 1)  # each stands for the minute that it ends


def build_hourly_entries(stay, hours, value=10, offset=0.0):
    return [(stay, hour + offset, value) for hour in hours]


def test_an_interval_fills_the_hours_after_its_start():
    cohort = build_timed_cohort("norepi", [(0, 1, 10, 6), (0, 6, 10, 11)])
    assert get_grid_values(cohort, "norepi")[1:9].sum() == 70
    assert get_positive_hours(cohort, "cf_treat_ind") == list(range(2, 12))


@pytest.mark.parametrize("seed", range(4))
def test_intervals_equal_a_simulation_by_the_minute(seed):
    rng = np.random.default_rng(seed)
    start = rng.integers(-300, 2800, 12)
    end, rate, stay = start + rng.integers(1, 900, 12), rng.integers(1, 30, 12), np.arange(12) % 2
    rows = list(zip(stay, start / 60, rate, end / 60, strict=True))
    rates = build_timed_cohort("norepi", rows + rows[:3])
    ventilation = build_timed_cohort("vent_ind", [(*row[:2], 1, row[3]) for row in rows])
    assert count_corrections(rates, "dropped as duplicates") == 3
    for index in (0, 1):
        is_running = (start[:, None] < MINUTES) & (end[:, None] >= MINUTES) & (stay == index)[:, None]
        expected = (rate @ is_running).reshape(-1, 60).mean(axis=1)
        np.testing.assert_allclose(get_grid_values(rates, "norepi", index), expected)
        np.testing.assert_array_equal(get_grid_values(rates, "cf_treat_ind", index), expected > 0)
        np.testing.assert_array_equal(get_grid_values(ventilation, "vent_ind", index), expected > 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_change_log_equals_a_simulation_by_the_minute(seed):
    rng = np.random.default_rng(seed)
    rows, expected = [], np.zeros((3, len(MINUTES)))
    for stay in range(3):
        for minute in np.sort(rng.choice(np.arange(-300, 2800), 8, replace=False)):
            rate = rng.choice([0, 2, 5, 20])
            rows.append((stay, minute / 60, rate))
            expected[stay, minute < MINUTES] = 0
            expected[stay, (minute < MINUTES) & (minute + 6 * 60 >= MINUTES)] = rate
    cohort = build_timed_cohort("norepi", rows, load_concepts({"norepi": {"hold_hours": 6}}))
    for stay in range(3):
        hourly_means = expected[stay].reshape(-1, 60).mean(axis=1)
        np.testing.assert_allclose(get_grid_values(cohort, "norepi", stay), hourly_means)


@pytest.mark.parametrize(("name", "value"), [("norepi", 10), ("norepi_ind", 1), ("vent_ind", 1)])
def test_change_rows_equal_hourly_rows_in_one_dataset(name, value):
    hourly = build_hourly_entries(1, [0, 1, 12], 0) + build_hourly_entries(1, range(2, 12), value)
    cohort = build_timed_cohort(name, [(0, 2, value), (0, 12, 0), *hourly])
    assert get_positive_hours(cohort, name) == list(range(2, 12))
    np.testing.assert_array_equal(get_grid_values(cohort, name, 0), get_grid_values(cohort, name, 1))
    assert count_corrections(cohort, "held") == 1


def test_a_rate_holds_for_hold_hours_and_never_extends_the_stay():
    assert get_positive_hours(build_timed_cohort("norepi", [(0, 2, 10)]), "norepi") == list(range(2, 26))
    cohort = build_test_cohort(build_entries("norepi", {2: 10}) + build_entries("hr", {0: 80, 4.5: 80}))
    assert get_stay_values(cohort, "norepi") == [(2, 10), (3, 10), (4, 10), (5, 10)]
    assert cohort.stays["end_hour"].tolist() == [4.5]


@pytest.mark.parametrize("offset", [0, -0.4])
def test_an_hourly_export_keeps_its_entries(offset):
    runs = [[2, 3, 4, 20], [5, 6, 7, 8], [9], [1, 30, 31]]
    rows = [
        row for stay, hours in enumerate(runs) for row in build_hourly_entries(stay, hours, offset=offset)
    ]
    exact, published = (build_timed_cohort("norepi", rows, concepts) for concepts in (EXACT, HOURLY))
    for name in ("norepi", "cf_treat_ind"):
        np.testing.assert_equal(vars(exact.series[name]), vars(published.series[name]))
    assert not exact.corrections


@pytest.mark.parametrize(("stop", "last_hour"), [([], 7), ([(30.5, 0)], 29)])
def test_frequent_entries_are_held_briefly_where_stops_are_not_charted(stop, last_hour):
    pairs = [(2.1, 5), (3.05, 5), (4.2, 5), *stop]
    cohort = build_timed_cohort("norepi", [(stay, *pair) for stay in range(6) for pair in pairs])
    assert get_positive_hours(cohort, "norepi") == list(range(3, last_hour + 1))


def test_each_site_and_each_drug_has_its_own_convention():
    hourly = build_hourly_entries(0, [2, 3, 4]) + build_hourly_entries(1, [7])
    cohort = build_timed_cohort("norepi", [*hourly, (2, 1, 5), (2, 9, 0), (3, 46, 5)], site=list("aabb"))
    assert [get_positive_hours(cohort, "norepi", stay) for stay in (1, 3)] == [[7], [46, 47, 48]]

    rows = [build_entries("hep", dict.fromkeys([1, 2, 3], 500), stay) for stay in (0, 1)]
    rows += [build_entries("norepi", {1: 5, 5: 0}, stay) for stay in (0, 1)]
    cohort = build_test_cohort([row for part in rows for row in part], first_hour=0, last_hour=9)
    assert get_positive_hours(cohort, "hep") == [1, 2, 3]
    assert get_positive_hours(cohort, "norepi") == [1, 2, 3, 4]


def test_a_single_stay_is_read_by_its_past_and_else_as_the_training_data():
    cohort = build_timed_cohort("norepi", build_hourly_entries(0, [2, 3, 20]))
    assert get_positive_hours(cohort, "norepi") == [2, 3, 20]
    concepts = apply_training_convention(EXACT, [cohort.concepts["cf_treat_ind"]])
    assert get_positive_hours(build_timed_cohort("norepi", [(0, 2, 10)], concepts), "norepi") == [2]
    logged = build_timed_cohort("norepi", [(0, 1, 10), (0, 4, 0), (1, 47, 10)], concepts)
    assert get_positive_hours(logged, "norepi", stay=1) == [47, 48]


@pytest.mark.parametrize("seed", range(15))
def test_no_later_entry_or_end_of_a_stay_alters_an_earlier_hour(seed):
    rng = np.random.default_rng(seed)
    rows = []
    for stay in range(rng.choice([1, 2, 3, 12])):
        hours = np.cumsum(rng.choice([1, 1, 1, 5, *[0.3] * rng.integers(2)], 8))
        ends = np.where(rng.random(8) < rng.choice([0, 0, 0.3]), hours + rng.uniform(0, 6, 8), np.nan)
        rows += zip([stay] * 8, hours, rng.choice([0, 5, 5, 9], 8), ends, strict=True)
    full = get_grid_values(build_timed_cohort("norepi", rows), "norepi")
    for cutoff in rng.integers(5, 20, 2):
        past = [(*row[:3], min(row[3], cutoff + 1)) for row in rows if row[0] == 0 and row[1] <= cutoff]
        others = [row for row in rows if row[0] > 0]
        last_hour = [cutoff] + [48] * int(rows[-1][0])
        cohort = build_timed_cohort("norepi", past + others, last_hour=last_hour)
        np.testing.assert_array_equal(get_grid_values(cohort, "norepi"), full[: cutoff + 1])


def build_wide_cohort(rates, concepts=EXACT, row_hours=range(10)):
    """One stay whose rows have a heart rate, and a rate of norepinephrine in the hours of `rates`."""
    hour = np.array(row_hours)
    columns = {"hr": np.full(len(hour), 80), "norepi": pd.Series(rates).reindex(hour)}
    measurements = {
        name: Measurements(np.zeros_like(hour), hour, values, is_wide=True)
        for name, values in columns.items()
    }
    return build_cohort("test", pd.DataFrame({"stay_id": ["1"]}), measurements, concepts)


@pytest.mark.parametrize("rates", [{3: 5}, {3: 5, 4: 8}, {1: 2, 6: 5}, {1: 2, 5: 5, 6: 5, 7: 5}])
def test_short_infusions_in_wide_hourly_rows_end_at_the_blank_cell(rates):
    cohort = build_wide_cohort(rates)
    assert get_stay_values(cohort, "norepi") == list(rates.items())
    assert cohort.concepts["cf_treat_ind"].charted_hourly


def test_a_wide_table_is_a_change_log_with_a_late_stop_or_sparse_rows_or_such_training_data():
    assert get_positive_hours(build_wide_cohort({3: 5, 7: 0}), "norepi") == [3, 4, 5, 6]
    assert get_positive_hours(build_wide_cohort({3: 5}, row_hours=[0, 3, 6]), "norepi") == [3, 4, 5, 6]
    cohort = build_wide_cohort({7: 5}, mark_charted_hourly(EXACT, False))
    assert get_positive_hours(cohort, "norepi") == [7, 8, 9]


@pytest.mark.parametrize(
    ("stay_count", "pairs", "expected"),
    [(6, [(3, 5), (4, 8)], [3, 4]), (2, [(2, 10), (3, 12), (4, 15), (8, 0)], [2, 3, 4, 5, 6, 7])],
)
def test_entries_in_consecutive_hours_are_held_only_where_stops_are_charted(stay_count, pairs, expected):
    cohort = build_timed_cohort("norepi", [(stay, *pair) for stay in range(stay_count) for pair in pairs])
    assert get_positive_hours(cohort, "norepi") == expected


def test_missing_reversed_and_mistyped_ends():
    rows = [
        (0, 1, 4, 3),
        (0, 3, 6),
        (0, 5, 2, 6),
        (0, 9, 7, 8),
        (0, 20, 1, 20 + 365 * 24),
        (1, 46, 3, np.inf),
    ]
    cohort = build_timed_cohort("norepi", rows)
    assert get_grid_values(cohort, "norepi")[:11].tolist() == [0, 0, 4, 4, 6, 6, 2, 0, 0, 0, 0]
    assert get_positive_hours(cohort, "norepi")[5:] == list(range(21, 45))
    assert get_positive_hours(cohort, "norepi", stay=1) == [47, 48]
    assert count_corrections(cohort, "dropped, as they end before") == 1
    with pytest.raises(InputError, match="2 of 2 entries of norepi with an end time end before they start"):
        build_timed_cohort("norepi", [(0, 3, 5, 1), (0, 6, 5, 3)])


def test_an_entry_that_ends_at_its_start_counts_in_its_own_hour():
    cohort = build_timed_cohort("norepi", [(0, 2, 10, 2), (0, 5, 4, 7), (0, 6.5, 1, 6.5)])
    assert get_stay_values(cohort, "norepi") == [(2, 10), (6, 4), (7, 5)]


def test_an_amount_counts_when_its_interval_ends():
    assert get_stay_values(build_timed_cohort("ufilt", [(0, 2, 900, 5.5)]), "ufilt") == [(5.5, 900)]


def test_hourly_times_hold_nothing():
    cohort = build_timed_cohort("norepi", [(0, 1, 10, 6), (0, 8, 5)], HOURLY)
    assert get_stay_values(cohort, "norepi") == [(1, 10), (8, 5)]
