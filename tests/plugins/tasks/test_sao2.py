import numpy as np
import pytest

from icuboost.errors import InputError
from tests.sensor_support import build_sensor_cohort, simulate_cohort
from tests.support import create_plugin

READINGS = [(2, 90), (5, 92), (10, 94), (11, 96), (11, 97), (13, 5), (15, 98)]
ENTRIES = [(0, hour, "sao2", value) for hour, value in READINGS] + [(0, 0, "hr", 70), (1, 30, "sao2", 99)]


def build_table(entries=ENTRIES, **settings):
    return create_plugin("task", "sao2", **settings).build(build_sensor_cohort(entries))


def test_a_row_needs_an_old_reading_and_not_merely_a_late_hour():
    table = build_table()
    assert table.label.tolist() == [96, 97, 98]
    assert table.baselines["persistence"].tolist() == [90, 90, 92]
    assert table.warm_up.hour.tolist() == [2, 5, 10, 30]
    assert table.warm_up.features.filter(like="sao2").isna().all(axis=None)
    assert [exclusion.count for exclusion in table.exclusions] == [4]
    assert not table.optimistic


def test_a_reading_from_before_the_stay_is_history_and_no_row():
    entries = [(0, -30, "sao2", 91), (0, -12, "sao2", 93), (0, 1, "sao2", 96), (0, 0, "hr", 70)]
    table = create_plugin("task", "sao2").build(build_sensor_cohort(entries, first_hour=[0]))
    assert (table.label.tolist(), table.baselines["persistence"].tolist()) == ([96], [93])
    assert not len(table.warm_up)


def test_the_gap_is_a_setting():
    assert build_table(gap_hours=3).baselines["persistence"].tolist() == [90, 92, 92, 92, 97]


def test_under_the_papers_protocol_only_warm_up_rows_are_backfilled_with_the_first_reading():
    table = build_table(protocol="paper")
    assert table.optimistic
    assert table.features.equals(build_table().features)
    for name in ("last", "earlier", "first", "mean"):
        assert table.warm_up.features[f"sao2__{name}"].tolist() == [90, 90, 90, 99]
    assert table.warm_up.features["sao2__age"].tolist() == [0, 3, 8, 0]


def test_pulse_oximetry_is_a_baseline_and_no_input():
    table = build_table([*ENTRIES, (0, 10.5, "spo2", 93), (0, 15.5, "spo2", 91)])
    np.testing.assert_array_equal(table.baselines["spo2"], [93, 93, np.nan])
    assert table.features.equals(build_table().features)


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ("spo2", "baseline"),
        ("po2", "blood gas"),
        ("sao2", "blood gas"),
        ("sepsis", "hindsight"),
        ("HR", "mean hr"),
    ],
)
def test_invalid_signals_are_refused(signal, message):
    entries = [*ENTRIES, (0, 1, "spo2", 93), (0, 1, "po2", 90), (0, 1, "sepsis", 1)]
    with pytest.raises(InputError, match=message):
        build_table(entries, signals=[signal])


@pytest.mark.parametrize(
    "settings", [{"gap_hours": 0}, {"gap_hours": 100}, {"lags": [-1, 0]}, {"desaturated_below": 0.9}]
)
def test_invalid_settings_are_named(settings):
    with pytest.raises(InputError, match=f"task.{next(iter(settings))}"):
        build_table(**settings)


def test_a_dataset_without_sao2_is_refused():
    with pytest.raises(InputError, match="has none"):
        build_table([(0, 0, "hr", 70)])


def test_the_uptake_signal_is_dropped_unless_listed_in_signals():
    assert create_plugin("task", "sao2").build(simulate_cohort()).recipe.uptake_signal == "o2diffxpower"
    assert (
        create_plugin("task", "sao2", signals=["o2conc"]).build(simulate_cohort()).recipe.uptake_signal
        is None
    )
