"""Times that cannot belong to their stay, such as one with a mistyped year."""

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.errors import InputError

MAX_STAY_DAYS = 5 * 365  # above neonatal and long-term ventilation stays
# A mistyped year makes a stay long, and leaves a gap. These two add up to less than a year, so it shows in
# every stay that was not long already.
LONG_STAY_DAYS, MAX_GAP_DAYS = 300, 60
MISPLACED_TIME = "at an impossible time"  # the reason in the cohort flow
TIME_REMEDY = "Check the unit of the times (dataset.units.time), and that they count from admission."

# Minutes that are read as hours make a stay of half a day last 30 days.
_MAX_MEDIAN_STAY_DAYS = 30
MAX_TYPING_ERROR_COUNT = 3


def is_distant(hour: FloatArray) -> BoolArray:
    """Which times lie over LONG_STAY_DAYS before admission or over MAX_STAY_DAYS after it."""
    return (hour < -LONG_STAY_DAYS * 24) | (hour > MAX_STAY_DAYS * 24)


def find_gap_starts(stay: IntArray, hour: FloatArray, stay_count: int) -> FloatArray:
    """For each stay, the time after which its times are misplaced; infinite if there is none.

    It is the start of the first gap of over MAX_GAP_DAYS, in a stay with a time beyond LONG_STAY_DAYS. The
    first gap counts from admission. `hour` holds no distant time. Only the times of long stays are sorted.
    """
    is_long = np.zeros(stay_count, dtype=bool)
    is_long[stay[hour > LONG_STAY_DAYS * 24]] = True
    index = np.flatnonzero(is_long[stay] & (hour > 0))
    index = index[np.lexsort((hour[index], stay[index]))]
    stay, hour = stay[index], hour[index]
    previous = np.where(np.diff(stay, prepend=-1) == 0, np.roll(hour, 1), 0.0)
    follows_gap = hour - previous > MAX_GAP_DAYS * 24
    gap_start = np.full(stay_count, np.inf)
    np.minimum.at(gap_start, stay[follows_gap], previous[follows_gap])
    return gap_start


def find_misplaced_times(
    stay: IntArray, hour: FloatArray, description: str = "times", remedy: str = TIME_REMEDY
) -> BoolArray:
    """Which times to drop. Raises InputError if their number or pattern implies a wrong unit or origin.

    `hour` holds all times of the stays, in hours since admission. NaN and a negative `stay` are ignored.
    `description` follows "3 of 4", as in "rows of icu.csv".
    """
    is_known = (stay >= 0) & ~np.isnan(hour)
    is_misplaced = is_known & is_distant(hour)
    index = np.flatnonzero(is_known & ~is_misplaced)
    if len(index) and hour[index].max() > LONG_STAY_DAYS * 24:
        gap_start = find_gap_starts(stay[index], hour[index], int(stay.max()) + 1)
        is_misplaced[index] = hour[index] > gap_start[stay[index]]
    if is_misplaced.any():
        check_misplaced_count(int(is_misplaced.sum()), int(is_known.sum()), description, remedy)
        is_kept = is_known & ~is_misplaced
        stay_hours = pd.Series(hour[is_kept]).groupby(stay[is_kept]).max().to_numpy()
        check_time_unit(int((is_misplaced & (hour > 0)).sum()), stay_hours, description, remedy)
    return is_misplaced


def check_misplaced_count(count: int, total: int, description: str, remedy: str = TIME_REMEDY) -> None:
    finding = (
        f"{description} lie over {LONG_STAY_DAYS} days before admission, over {MAX_STAY_DAYS:,} days after "
        f"it, or after a gap of over {MAX_GAP_DAYS} days in a stay of over {LONG_STAY_DAYS} days"
    )
    check_unusable_count(count, total, finding, remedy)


def check_time_unit(
    late_count: int, stay_hours: FloatArray, description: str, remedy: str = TIME_REMEDY
) -> None:
    """Times in minutes misplace only the ends of the longest stays, but they lengthen every stay."""
    stay_hours = stay_hours[~np.isnan(stay_hours)]
    if late_count > MAX_TYPING_ERROR_COUNT and len(stay_hours):
        median_days = np.median(stay_hours) / 24
        if median_days > _MAX_MEDIAN_STAY_DAYS:
            raise InputError(
                f"{late_count:,} {description} lie impossibly long after admission, and the median stay "
                f"lasts {median_days:,.0f} days without them. {remedy}"
            )
