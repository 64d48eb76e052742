from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.hourly import get_hourly_series
from icuboost.cohort.misplaced_times import find_misplaced_times
from icuboost.errors import InputError
from tests.cohort_support import (
    assert_same_cohort,
    build_entries,
    build_test_cohort,
    get_exclusion_counts,
    get_stay_values,
)
from tests.support import create_plugin


@given(st.integers(0, 10_000))
def test_the_order_of_stays_and_measurements_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    stays = pd.DataFrame({"stay_id": ["b", "007", "7", "a"], "age": [50, 60, 70, 80]})
    stay, hour = rng.integers(0, 4, 60), rng.integers(-2, 12, 60) / 2
    values = {
        "urine": rng.random(60),
        "weight": rng.uniform(50, 90, 60),
        "airway": rng.choice(["mask", "x"], 60),
    }

    def build_permuted_cohort(stay_order, order):
        stay_index = np.argsort(stay_order)[stay[order]]
        names = rng.permutation(list(values))
        parts = {str(name): Measurements(stay_index, hour[order], values[name][order]) for name in names}
        return build_cohort("test", stays.iloc[stay_order], parts, load_concepts())

    assert_same_cohort(
        build_permuted_cohort(np.arange(4), np.arange(60)),
        build_permuted_cohort(rng.permutation(4), rng.permutation(60)),
    )


def test_an_hour_aggregates_measurements_up_to_its_end():
    cohort = build_test_cohort(
        build_entries("hr", {2.5: 60, 2.75: 100, 3: 70, 3.01: 80})
        + build_entries("urine", {2.5: 10, 3: 30})
        + build_entries("vent_ind", {2.5: 1, 3: 0})
        + build_entries("airway", {2.5: "tracheostomy", 3: " Mask"})
    )
    assert cohort.stays.loc[0, ["first_hour", "last_hour", "end_hour"]].tolist() == [3, 4, 3.01]
    hourly = {
        name: get_hourly_series(cohort, name).value.tolist() for name in ("hr", "urine", "vent_ind", "airway")
    }
    assert hourly == {"hr": [70, 80], "urine": [40], "vent_ind": [1], "airway": [0]}
    assert cohort.series["airway"].categories[0] == "mask"


def test_measurements_before_admission_are_history_and_not_rows():
    cohort = build_test_cohort(build_entries("crea", {-30: 1.0, 2: 1.5}))
    assert (cohort.build_hourly_rows().second // 3600).tolist() == [0, 1, 2]
    assert get_stay_values(cohort, "crea") == [(-30, 1.0), (2, 1.5)]


def test_dropped_measurements_and_stays_are_counted():
    cohort = build_test_cohort(
        [
            *build_entries(
                "map", {1: 80, 2: -27, 3: 999_999, 4: 801, 5: np.inf, 6: np.nan, 7: 70, 8: 75, 9: 72, 10: 71}
            ),
            (0, 20, "map", 80),
            (0, np.nan, "map", 80),
            (-1, 1, "map", 80),
            (2, -5, "map", 80),
        ],
        last_hour=[10, np.nan, np.nan],
    )
    assert [value for _, value in get_stay_values(cohort, "map")] == [80, 70, 75, 72, 71]
    assert get_exclusion_counts(cohort) == {
        "impossible value of map": 4,
        "after the end of the stay": 1,
        "without a time": 1,
        "of an unknown stay": 1,
        "no measurements": 1,
        "ends before admission": 1,
    }


def test_a_stay_of_known_length_needs_no_measurements():
    assert len(build_test_cohort(build_entries("hr", {1: 80}), last_hour=[5, 5]).stays) == 2


def build_weekly_values(first_day, last_day):
    return dict.fromkeys(range(24 * first_day, 24 * last_day + 1, 24 * 7), 80)


def test_a_stay_of_years_is_read_while_any_concept_is_measured():
    long = (
        build_entries("crea", {-90 * 24: 1})
        + build_entries("hr", build_weekly_values(0, 700))
        + build_entries("map", build_weekly_values(750, 1800))
    )
    cohort = build_test_cohort(
        long + build_entries("hr", {1: 80, 200 * 24: 80}, stay=1), last_hour=[1820 * 24, np.nan]
    )
    assert cohort.stays["last_hour"].tolist() == [1820 * 24, 200 * 24]
    assert cohort.build_hourly_rows().second.max() == 1820 * 24 * 3600


@pytest.mark.parametrize("hour", [-335 * 24, 365 * 24, 2000 * 24, 1e12, np.inf])
def test_a_misplaced_time_is_dropped_and_moves_no_grid(hour):
    clean = build_entries("hr", {3: 80, 5: 80}) + build_entries("norepi", {4: 5})
    cohort = build_test_cohort(clean + build_entries("hr", {hour: 80}))
    assert get_exclusion_counts(cohort) == {"at an impossible time": 1}
    assert_same_cohort(replace(cohort, exclusions=()), build_test_cohort(clean))


def test_a_dropped_value_moves_no_grid():
    cohort = build_test_cohort(build_entries("hr", {0: 999_999, 3: 80, 4: 80, 5: 80, 40: 999_999}))
    assert cohort.stays.loc[0, ["first_hour", "last_hour"]].tolist() == [3, 5]


@pytest.mark.parametrize(
    ("hours", "end", "expected"),
    [
        (build_weekly_values(0, 294) | {365 * 24: 80}, np.nan, {"at an impossible time": 1}),
        (build_weekly_values(365, 380), np.nan, {"at an impossible time": 3, "no measurements": 1}),
        (build_weekly_values(0, 7), 372 * 24, {"impossible admission or discharge time": 1}),
        (build_weekly_values(0, 7), np.inf, {"impossible admission or discharge time": 1}),
        ({-9: 80}, -5, {"ends before admission": 1}),
    ],
    ids=["in a stay of months", "admission", "discharge", "infinite discharge", "early discharge"],
)
def test_a_mistyped_year_is_dropped_and_counted(hours, end, expected):
    cohort = build_test_cohort(
        build_entries("hr", build_weekly_values(0, 500)) + build_entries("hr", hours, stay=1),
        last_hour=[np.nan, end],
    )
    assert get_exclusion_counts(cohort) == expected


@pytest.mark.parametrize(("factor", "origin"), [(60, 0), (3600, 0), (1, 480_000), (1, -9000)])
def test_times_in_another_unit_or_from_another_origin_are_rejected(factor, origin):
    rng = np.random.default_rng(0)
    hours = [np.cumsum(rng.uniform(1, 30, count)) for count in rng.geometric(0.2, 50)]
    stay, hour = np.repeat(np.arange(50), list(map(len, hours))), np.concatenate(hours) * factor + origin
    with pytest.raises(InputError, match="Check the unit of the times"):
        build_test_cohort([(*row, "hr", 80) for row in zip(stay, hour, strict=True)])
    with pytest.raises(InputError, match="Check the unit of the times"):
        find_misplaced_times(stay, hour)


def test_one_concept_with_wrong_times_is_rejected():
    wrong = build_entries("crea", dict.fromkeys(range(480_000, 480_020), 1))
    with pytest.raises(InputError, match="20 of 20 measurements of crea"):
        build_test_cohort(build_entries("hr", dict.fromkeys(range(99), 80)) + wrong)


def test_readers_find_the_same_misplaced_times():
    stay, hour = np.array([0, 0, 0, 0, 1, 1, -1]), np.array([365 * 24, 2, -334 * 24, np.nan, 1, 2400, 1e9])
    assert np.flatnonzero(find_misplaced_times(stay, hour)).tolist() == [0, 2]


@pytest.mark.parametrize("column", ["stay_id", "patient_id", "site"])
def test_a_stay_without_an_id_is_dropped_and_counted(column):
    rows = [(stay, 1, "hr", 70 + stay) for stay in range(3)]
    cohort = build_test_cohort(rows, sex=["male", "male", "female"], **{column: [1001, None, "1002.0"]})
    assert get_exclusion_counts(cohort) == {f"no {column}": 1}
    assert cohort.stays[[column, "sex"]].to_numpy().tolist() == [["1001", "male"], ["1002", "female"]]
    assert cohort.series["hr"].value.tolist() == [70, 72]


@pytest.mark.parametrize(
    ("concept", "right", "wrong", "unit"),
    [
        ("crea", 1, 88, "µmol/L"),
        ("fio2", 40, 0.4, "fraction"),
        ("sao2", 96, 0.96, "fraction"),
        ("temp", 37, 98.6, "°F"),
    ],
)
def test_a_wrong_unit_at_one_small_site_is_named(concept, right, wrong, unit):
    many, few = dict.fromkeys(range(50), right), dict.fromkeys(range(3), wrong)
    cohort = build_test_cohort(
        build_entries(concept, many) + build_entries(concept, few, stay=1), site=["big", "small"]
    )
    assert len(cohort.series[concept].value) == 53
    with pytest.raises(InputError, match=f"at site small .* likely unit is {unit}"):
        cohort.require_plausible_units([concept])


def test_a_wrong_unit_fails_only_the_tasks_that_use_it():
    cohort = build_test_cohort(build_entries("crea", {0: 90, 24: 95}) + build_entries("lact", {0: 1, 4: 2}))
    assert len(create_plugin("task", "lactate").build(cohort)) == 1
    with pytest.raises(InputError, match="µmol/L"):
        create_plugin("task", "creatinine").build(cohort)
    with pytest.raises(InputError, match="µmol/L"):
        create_plugin("task", "lactate", inputs=["crea"]).build(cohort)


def test_one_very_ill_patient_is_no_wrong_unit():
    assert not build_test_cohort(build_entries("crea", {0: 16, 12: 17})).unit_problems


def test_an_indicator_must_be_zero_or_one():
    assert "0 or 1" in build_test_cohort(build_entries("vent_ind", {0: 1, 1: 2})).unit_problems["vent_ind"]


def test_urine_flow_uses_the_time_since_the_last_entry_and_no_later_weight():
    cohort = build_test_cohort(
        build_entries("urine", {1: 900, 2: 70, 4.5: 100, 5: 200, 40: 500})
        + build_entries("weight", {3: 50, 6: 100})
    )
    assert get_stay_values(cohort, "urine_rate") == [(2, 70), (5, 100)]
    assert get_stay_values(cohort, "rel_urine_rate") == [(5, 2)]
    assert np.isnan(cohort.stays["weight"][0])


def test_a_weight_in_grams_invalidates_the_relative_urine_flow():
    cohort = build_test_cohort(
        build_entries("urine_rate", {1: 70}) + build_entries("hr", {1: 80}, 1), weight=[70_000, 82_000]
    )
    assert "likely unit is g" in cohort.unit_problems["rel_urine_rate"]


def test_indicators_follow_from_rates_only_where_a_site_lacks_them():
    rates = build_entries("dobu", {1: 200, 2: 0}) + build_entries("dobu", {1: 200}, stay=1)
    cohort = build_test_cohort(rates + build_entries("dobu_ind", {5: 1}, stay=1), site=["x", "y"])
    assert get_stay_values(cohort, "cf_treat_ind") == [(1, 1), (2, 0)]
    assert get_stay_values(cohort, "dobu_ind", stay=1) == [(5, 1)]


def test_an_environment_lies_within_one_site():
    cohort = build_test_cohort(
        build_entries("hr", {1: 80}), site=["x", "y", "y"], environment=["MICU", "MICU", None], last_hour=1
    )
    assert cohort.stays["environment"].tolist() == ["x-MICU", "y-MICU", "y-unknown"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"stay_id": ["a", "a"]}, "these repeat: a"),
        ({"site": ["", None]}, "2 of 2 stays have no site"),
        ({"last_hour": [-5, -3]}, "2 of 2 stays end or have a death before"),
        ({"age": ["> 89", "50"]}, "age must hold numbers"),
    ],
)
def test_faulty_stays_are_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        build_test_cohort(build_entries("hr", {1: 80}), **columns)
