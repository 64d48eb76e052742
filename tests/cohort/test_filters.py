import numpy as np
import pytest

from icuboost.cohort.filters import CohortFilters
from icuboost.errors import InputError
from tests.cohort_support import build_entries, build_test_cohort, get_exclusion_counts, get_stay_values


@pytest.fixture
def cohort():
    lengths = [3, 10, 20, 30, 40]
    return build_test_cohort(
        [(stay, hours, "hr", 60 + stay) for stay, hours in enumerate(lengths)]
        + build_entries("vent_ind", {1: 1}, stay=3)
        + build_entries("vent_ind", {1: 0}, stay=4),
        patient_id=["p", "p", "q", "r", "s"],
        admitted=[2, 1, 1, 1, 1],
        age=[18, 17, np.nan, 50, 90],
    )


@pytest.mark.parametrize(
    ("settings", "kept", "counts"),
    [
        ({}, [0, 1, 2, 3, 4], []),
        ({"min_age": 18, "max_age": 89}, [0, 3], [1, 1, 1]),
        ({"ventilated": True}, [3], [4]),
        ({"min_hours": 10, "max_hours": 30}, [1, 2, 3], [1, 1]),
        # Patient p's first stay is too young, and that does not make the second one the first.
        ({"first_stay": True, "min_age": 18}, [3, 4], [1, 1, 1]),
    ],
)
def test_each_filter_counts_what_it_removes(cohort, settings, kept, counts):
    filtered = CohortFilters(**settings).filter_cohort(cohort)
    assert filtered.stays["stay_id"].astype(int).tolist() == kept
    assert list(get_exclusion_counts(filtered).values()) == counts
    for index, stay in enumerate(kept):
        assert get_stay_values(filtered, "hr", index) == get_stay_values(cohort, "hr", stay)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_age": 18}, "no ages"),
        ({"ventilated": True}, "does not record ventilation"),
        ({"first_stay": True}, "which of a patient's stays came first"),
        ({"min_hours": 100}, "No stay is left after cohort.min_hours=100"),
        ({"min_age": 60, "max_age": 50}, "cohort.max_age must be at least 60"),
    ],
)
def test_an_inapplicable_filter_is_rejected(settings, message):
    cohort = build_test_cohort([(0, 1, "hr", 80), (1, 1, "hr", 80)], patient_id=["p", "p"])
    with pytest.raises(InputError, match=message):
        CohortFilters(**settings).filter_cohort(cohort)
