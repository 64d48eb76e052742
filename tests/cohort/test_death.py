import numpy as np
import pytest

from icuboost.cohort.labels.outcome import list_outcome_names
from icuboost.errors import InputError
from tests.cohort.timing_support import HOURLY, build_timed_cohort
from tests.cohort_support import build_entries, build_test_cohort, get_exclusion_counts, get_stay_values
from tests.support import create_plugin


def build_fatal_cohort(death_hour):
    """Stay 0 dies, and its record continues. Stay 1 survives."""
    rows = []
    for stay in (0, 1):
        for hour in [*range(31), 23.25]:
            values = {"lact": 1 + 3 * (hour > 23), "map": 80 - 30 * (hour > 23), "sao2": 95, "crea": 1}
            rows += [(stay, hour, *item) for item in (values | {"sepsis": hour > 20, "hr": 80}).items()]
    return build_test_cohort(rows, death_hour=[death_hour, np.nan], death=[1, 0], last_hour=30)


@pytest.mark.parametrize("death_hour", [23.5, 24])
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("lactate", {}),
        ("circulatory_failure", {"rule": "no_drugs"}),
        ("outcome", {"label": "sepsis"}),
        ("sao2", {}),
    ],
)
def test_no_task_has_a_row_at_or_after_a_death(task, settings, death_hour):
    table = create_plugin("task", task, **settings).build(build_fatal_cohort(death_hour))
    assert 19 < table.hour[table.rows.stay == 0].max() < death_hour
    assert "death_hour" not in table.stays


@pytest.mark.parametrize(("death_hour", "expected"), [(9, [1, 2]), (10, [1, 2]), (10.1, [0, 1, 2])])
def test_an_outcome_is_not_predicted_after_death(death_hour, expected):
    rows = [(stay, 1, "hr", 80) for stay in range(3)]
    cohort = build_test_cohort(rows, death_hour=[death_hour, 50, np.nan], death=[1, 1, 0], last_hour=30)
    assert (
        create_plugin("task", "outcome", label="death", at_hour=10).build(cohort).rows.stay.tolist()
        == expected
    )


def test_the_time_of_death_is_no_label():
    cohort = build_fatal_cohort(28)
    assert "death_hour" not in list_outcome_names(cohort)
    with pytest.raises(InputError):
        create_plugin("task", "outcome", label="death_hour").build(cohort)


def test_the_last_value_before_a_death_is_a_label():
    cohort = build_fatal_cohort(23.5)
    assert get_stay_values(cohort, "lact")[-1] == (23.25, 4)
    assert get_exclusion_counts(cohort) == {"after death": 7 * 6}
    table = create_plugin("task", "circulatory_failure", rule="no_drugs").build(cohort)
    assert table.hour[(table.rows.stay == 0) & (table.label == 1)].tolist() == list(range(16, 24))


def test_an_infusion_and_the_rows_to_predict_end_with_a_death():
    cohort = build_timed_cohort("norepi", [(0, 1, 10, 9)], death_hour=3.5)
    assert get_stay_values(cohort, "norepi") == [(2, 10), (3, 10), (3.5, 5)]
    assert (cohort.select_alive_rows(cohort.build_hourly_rows()).second // 3600).tolist() == [0, 1, 2, 3]
    assert build_timed_cohort("norepi", [(0, 1, 10)], HOURLY, death_hour=3.5).stays["last_hour"][0] == 48


def test_a_later_death_does_not_extend_a_stay():
    assert build_test_cohort(build_entries("hr", {2: 80}), death_hour=[9000]).stays["end_hour"].tolist() == [
        2
    ]


def test_deaths_before_admission_are_dropped_or_rejected():
    rows = [(stay, 1, "hr", 80) for stay in range(10)]
    cohort = build_test_cohort(rows, death_hour=[-3] + [np.nan] * 9)
    assert get_exclusion_counts(cohort)["died at or before admission"] == 1
    with pytest.raises(InputError, match="4 of 4 deaths lie at or before admission"):
        build_test_cohort(rows, death_hour=[-3] * 4 + [np.nan] * 6)
