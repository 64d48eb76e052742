"""Small cohorts written out by hand."""

import numpy as np
import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Cleaning, load_concepts

PAPER_CLEANING = Cleaning(values="clip", times="hourly")


def build_test_cohort(entries, concepts=None, cleaning=None, **columns):
    """From (stay, hour, concept, value) entries. Stays count from 0, and `columns` describe them."""
    frame = pd.DataFrame(entries, columns=["stay", "hour", "concept", "value"])
    stay_count = max(
        [frame["stay"].max() + 1, *(len(column) for column in columns.values() if isinstance(column, list))]
    )
    stays = pd.DataFrame({"stay_id": [f"{stay:04}" for stay in range(stay_count)], **columns})
    measurements = {
        name: Measurements(group["stay"].to_numpy(), group["hour"].to_numpy(np.float64), list(group["value"]))
        for name, group in frame.groupby("concept")
    }
    return build_cohort("test", stays, measurements, load_concepts(concepts or {}, cleaning))


def build_entries(concept, values, stay=0):
    """One concept's entries, from {hour: value}."""
    return [(stay, hour, concept, value) for hour, value in values.items()]


def get_stay_values(cohort, concept, stay=0):
    """One stay's (hour, value) pairs."""
    series = cohort.series[concept]
    span = slice(series.offsets[stay], series.offsets[stay + 1])
    return list(zip((series.second[span] / 3600).tolist(), series.value[span].tolist(), strict=True))


def get_exclusion_counts(owner):
    return {exclusion.reason: exclusion.count for exclusion in owner.exclusions}


def assert_same_cohort(first, second):
    pd.testing.assert_frame_equal(first.stays, second.stays)
    assert list(first.series) == list(second.series)
    for name, series in first.series.items():
        np.testing.assert_equal(vars(series), vars(second.series[name]))
    without_data = {"stays": None, "series": None}
    assert vars(first) | without_data == vars(second) | without_data
