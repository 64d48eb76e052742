"""Where each stay's record and hourly grid begin and end."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray
from icuboost.cohort.data import DEATH_HOUR, HOUR, Series
from icuboost.cohort.misplaced_times import (
    LONG_STAY_DAYS,
    MAX_TYPING_ERROR_COUNT,
    find_gap_starts,
    is_distant,
)
from icuboost.cohort.tolerance import check_unusable_count

_BOUNDS_REMEDY = "Check the columns that are read as admission, discharge and death, and their units."


def get_death_hours(stays: pd.DataFrame) -> FloatArray:
    """NaN for a stay without a death."""
    return stays[DEATH_HOUR].to_numpy() if DEATH_HOUR in stays else np.full(len(stays), np.nan)


def find_record_bounds(series: Sequence[Series], stay_count: int) -> tuple[FloatArray, FloatArray]:
    """Each stay's first and last recorded time in seconds; NaN without measurements."""
    earliest, latest = np.full((2, stay_count), np.nan)
    for values in series:
        measured = np.flatnonzero(np.diff(values.offsets))
        earliest[measured] = np.fmin(earliest[measured], values.second[values.offsets[measured]])
        latest[measured] = np.fmax(latest[measured], values.second[values.offsets[measured + 1] - 1])
    return earliest, latest


def find_max_plausible_hours(stays: pd.DataFrame, series: Sequence[Series]) -> FloatArray:
    """For each stay, the hour after which times follow a mistyped year's gap; infinite if there is none."""
    end = _get_declared_ends(stays)
    end = np.where(is_distant(end), np.nan, end)
    is_long = np.fmax(end, find_record_bounds(series, len(stays))[1] / HOUR) > LONG_STAY_DAYS * 24
    if not is_long.any():
        return np.full(len(stays), np.inf)
    long_stays, parts = np.flatnonzero(is_long), [values.select_stays(is_long) for values in series]
    stay = np.concatenate([long_stays, *(long_stays[part.stay] for part in parts)])
    hour = np.concatenate([end[is_long], *(part.second / HOUR for part in parts)])
    return find_gap_starts(stay, hour, len(stays))


def assign_grids(
    stays: pd.DataFrame, earliest: FloatArray, latest: FloatArray, max_plausible_hour: FloatArray
) -> tuple[pd.DataFrame, dict[str, BoolArray]]:
    """The stays with `first_hour`, `last_hour` and `end_hour`, and the stays to exclude, by reason."""
    given_start, given_end = stays["first_hour"].to_numpy(), _get_declared_ends(stays)
    is_impossible = is_distant(given_start) | is_distant(given_end) | (given_end > max_plausible_hour)
    death_hour = get_death_hours(stays)
    is_dead = death_hour <= 0
    if is_dead.sum() > MAX_TYPING_ERROR_COUNT:
        death_count = np.count_nonzero(~np.isnan(death_hour))
        finding = "deaths lie at or before admission"
        check_unusable_count(int(is_dead.sum()), int(death_count), finding, _BOUNDS_REMEDY)
    unusable_count = int((is_impossible | is_dead | (np.ceil(given_end) < 0)).sum())
    finding = "stays end or have a death before their admission, or impossibly long after it"
    check_unusable_count(unusable_count, len(stays), finding, _BOUNDS_REMEDY)

    start = np.where(np.isnan(given_start), np.fmax(earliest / HOUR, 0), given_start)
    end = np.where(np.isnan(given_end), latest / HOUR, given_end)
    first, last = (
        np.ceil(np.where(is_impossible | np.isnan(hour), 0, hour)).astype(np.int64) for hour in (start, end)
    )
    return stays.assign(first_hour=first, last_hour=last, end_hour=end), {
        "died at or before admission": is_dead,
        "impossible admission or discharge time": is_impossible,
        "no measurements": np.isnan(end),
        "ends before admission": last < first,
    }


def _get_declared_ends(stays: pd.DataFrame) -> FloatArray:
    """Each stay's `last_hour`, cut at its death; NaN where the source gave none."""
    last_hour, death_hour = stays["last_hour"].to_numpy(), get_death_hours(stays)
    return np.where(death_hour < last_hour, death_hour, last_hour)
