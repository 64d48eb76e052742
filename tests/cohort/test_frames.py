from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from icuboost.bundle.model import _restore_stay_ids
from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.frames import build_cohort_from_frames
from icuboost.errors import InputError
from tests.cohort_support import assert_same_cohort, get_exclusion_counts, get_stay_values


def read_frames(columns, stays=None):
    return build_cohort_from_frames(pd.DataFrame(columns), stays and pd.DataFrame(stays), {}, load_concepts())


def test_unusable_rows_are_dropped_and_move_no_grid():
    cohort = read_frames(
        {"stay_id": [7, 7, 7, 7, 7, None], "hour": [2, 3, 4, -334 * 24, 365 * 24, 9], "hr": 80},
        {"stay_id": ["7", None, None], "age": 50},
    )
    assert get_exclusion_counts(cohort) == {"without a stay_id": 1, "at an impossible time": 2}
    clean = read_frames({"stay_id": "7", "hour": [2, 3, 4], "hr": 80}, {"stay_id": [7.0], "age": 50})
    assert_same_cohort(replace(cohort, exclusions=()), clean)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"stay_id": [None, None, 1]}, "2 of 3 rows of the measurements have no stay_id"),
        ({"hour": [0, 86_400, 172_800]}, "2 of 3 rows of the measurements lie over"),
        ({"stay_id": np.float32(30_000_001)}, "stay_id is stored as float32"),
        ({"end_hour": pd.Timestamp("2024-01-15")}, "end_hour must be a number of hours"),
        ({"death_hour": "yes"}, "death_hour must be a number of hours"),
    ],
)
def test_a_wrong_column_is_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        read_frames({"stay_id": 1, "hour": [0, 1, 2], "hr": 80} | columns)


@pytest.mark.parametrize("in_stays", [True, False])
def test_end_hour_and_death_hour_are_read(in_stays):
    columns = {"stay_id": 1, "hour": [1, 9], "end_hour": [8, None], "concept": ["norepi", "hr"], "value": 60}
    death = {"death_hour": 3}
    cohort = read_frames(columns, {"stay_id": [1]} | death) if in_stays else read_frames(columns | death)
    assert get_stay_values(cohort, "norepi") == [(2, 60), (3, 60)]
    assert get_exclusion_counts(cohort) == {"after death": 1}
    assert not cohort.notes


def test_the_callers_original_ids_are_restored():
    measurements = pd.DataFrame({"stay_id": [None, 1001.0, "1001", "007", 7]})
    frame = _restore_stay_ids(pd.DataFrame({"stay_id": ["007", "1001", "7"]}), measurements)
    assert frame["stay_id"].tolist() == ["007", 1001.0, 7]
