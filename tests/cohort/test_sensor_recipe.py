import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.cohort.data import HOUR, Rows
from icuboost.cohort.sensor_recipe import SensorRecipe
from tests.sensor_support import build_sensor_cohort, simulate_cohort, simulate_table
from tests.support import create_plugin

GASES = {"sao2": (80, 100), "po2": (50, 300), "ph": (7, 8)}
RANGES = GASES | {"hr": (40, 160), "fio2": (21, 100), "weight": (50, 120)}
EVERY_CONCEPT = [(0, hour, name, RANGES[name][0]) for name in RANGES for hour in (0, 10)]
RECIPE = (
    create_plugin("task", "sao2").build(build_sensor_cohort(EVERY_CONCEPT, signals=("hr", "fio2"))).recipe
)


def compute_row_features(entries, stay, hour):
    rows = Rows(np.array([stay], np.int32), np.array([round(hour * HOUR)], np.int32))
    return RECIPE.features(build_sensor_cohort(entries), rows).iloc[0]


def test_history_by_hand():
    readings = [(0, 90), (2, 96), (2, 94), (2.5, 0), (3, 99), (3 + 1 / 60, 80), (12, 85)]
    row = compute_row_features([(0, hour, "sao2", value) for hour, value in readings], 0, 12)
    assert row["sao2__last"] == 99  # exactly nine hours old; the next is one minute too recent
    assert (row["sao2__earlier"], row["sao2__first"], row["sao2__age"]) == (96, 90, 9)
    assert row["sao2__mean"] == (90 + 96 + 94 + 99) / 4
    assert row["time__hours"] == 12


def test_the_earlier_reading_falls_back_on_the_first():
    row = compute_row_features([(0, 1, "sao2", 91), (0, 1.25, "sao2", 97)], 0, 10.5)
    assert (row["sao2__last"], row["sao2__earlier"], row["sao2__age"]) == (97, 91, 9.25)


def test_lags_use_exact_times_and_absent_hours_stay_missing():
    row = compute_row_features(
        [(0, hour, "hr", value) for hour, value in [(6.5, 60), (9.6, 70), (10.5, 80)]], 0, 10.5
    )
    lags = row[[f"hr__lag_{lag}h" for lag in range(6)]]
    np.testing.assert_array_equal(lags, [80, np.nan, np.nan, np.nan, 60, np.nan])


def test_changes_since_the_reading_and_oxygenation_by_hand():
    sample = [(0, 2, "sao2", 97), (0, 2, "po2", 120), (0, 1, "fio2", 60), (0, 2, "hr", 100)]
    since = [(0, 3, "hr", 90), (0, 11, "hr", 75), (0, 8, "fio2", 40), (0, 8, "po2", 70)]
    row = compute_row_features(sample + since, 0, 12)
    assert (row["hr__latest"], row["hr__change"], row["fio2__change"]) == (75, -25, -20)
    assert (row["po2__last"], row["po2__last_per_fio2"], row["po2__expected_from_last"]) == (120, 200, 80)


def test_mass_is_the_last_one_known():
    entries = [(0, 0, "weight", 70), (0, 5, "weight", 74), (0, 6, "weight", 0), (0, 20, "weight", 90)]
    assert [compute_row_features(entries, 0, hour)["weight__kg"] for hour in (1, 10)] == [70, 74]


def test_features_use_no_other_stay():
    row = compute_row_features([*EVERY_CONCEPT, (1, 30, "hr", 60)], 1, 20)
    assert row.dropna().index.tolist() == ["time__hours"]


@st.composite
def draw_measurement(draw, earliest, latest):
    name = draw(st.sampled_from(list(RANGES)))
    minute = draw(st.integers(earliest(name), latest(name)) | st.sampled_from([earliest(name), latest(name)]))
    return 0, minute / 60, name, draw(st.integers(*RANGES[name]))


NOW = 24 * 60 + 17  # minutes


def get_last_allowed_minute(name):
    return NOW - 540 if name in GASES else NOW


@given(
    known=st.lists(draw_measurement(lambda _: 0, get_last_allowed_minute), max_size=30),
    hidden=st.lists(
        draw_measurement(lambda name: get_last_allowed_minute(name) + 1, lambda _: NOW + 600), min_size=1
    ),
)
def test_nothing_later_than_the_row_and_no_blood_gas_in_its_gap_reaches_an_input(known, hidden):
    known = [(0, 0, "hr", 70), *known]
    concurrent_sample = [(0, NOW / 60, name, RANGES[name][0]) for name in GASES]
    with_hidden = compute_row_features(known + hidden + concurrent_sample, 0, NOW / 60)
    pd.testing.assert_series_equal(with_hidden, compute_row_features(known, 0, NOW / 60), check_exact=True)


def test_features_at_every_hour_agree_with_the_table():
    cohort, table = simulate_cohort(), simulate_table()
    hourly = cohort.build_hourly_rows()
    hourly_features = table.recipe.features(cohort, hourly).set_index([hourly.stay, hourly.second])
    at_readings = hourly_features.loc[list(zip(table.rows.stay, table.rows.second, strict=True))]
    np.testing.assert_array_equal(at_readings, table.features)


@pytest.mark.parametrize("count", [0, 5])
def test_a_cohort_without_the_inputs_gets_the_same_columns(count):
    cohort = replace(simulate_cohort(), series={}, stays=simulate_cohort().stays.drop(columns="weight"))
    features = simulate_table().recipe.features(cohort, cohort.build_hourly_rows()[np.arange(count)])
    assert list(features) == list(simulate_table().features)
    assert features.drop(columns="time__hours").isna().all(axis=None)


def test_the_recipe_round_trips_through_json():
    assert SensorRecipe.from_state(json.loads(json.dumps(RECIPE.to_state()))) == RECIPE
