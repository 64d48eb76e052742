"""Cohorts with end times, running totals and either choice of `cleaning.times`."""

import numpy as np
import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Cleaning, load_concepts
from icuboost.cohort.hourly import get_hourly_series
from icuboost.cohort.labels.early_warning import expand_to_grid

EXACT = load_concepts()
HOURLY = load_concepts({}, Cleaning(values="clip", times="hourly"))


def build_timed_cohort(name, rows, concepts=EXACT, running_total=False, **columns):
    """One concept's rows of (stay, hour, value) or (stay, hour, value, end_hour); stays of 48 hours."""
    stay, hour, value, end_hour = np.array([(*row, np.nan)[:4] for row in rows], dtype=np.float64).T
    stay_ids = [f"{index:04}" for index in range(int(stay.max()) + 1)]
    stays = pd.DataFrame({"stay_id": stay_ids, "first_hour": 0, "last_hour": 48, **columns})
    end_hour = None if np.isnan(end_hour).all() else end_hour
    measurements = {
        name: Measurements(stay.astype(int), hour, value, end_hour, running_total),
        "hr": Measurements(np.zeros(1, int), np.zeros(1), [80]),
    }
    return build_cohort("test", stays, measurements, concepts)


def get_grid_values(cohort, name, stay=0):
    """One stay's value in each hour, with 0 where there is none."""
    series = get_hourly_series(cohort, name)
    return expand_to_grid(cohort, series, series.value, 0.0)[slice(*cohort.grid_offsets[stay : stay + 2])]


def get_positive_hours(cohort, name, stay=0):
    return np.flatnonzero(get_grid_values(cohort, name, stay)).tolist()


def count_corrections(cohort, prefix):
    return sum(
        correction.count for correction in cohort.corrections if correction.description.startswith(prefix)
    )
