"""Long gaps between a stay's timestamps: mistyped dates, or readmissions under one id."""

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, IntArray
from icuboost.cohort.data import HOUR
from icuboost.cohort.misplaced_times import LONG_STAY_DAYS, check_misplaced_count
from icuboost.errors import InputError
from icuboost.sources.table.dates import SECONDS_PER_DAY
from icuboost.sources.table.stays import StayIndex
from icuboost.sources.table.times import TimeColumn

LONG_GAP_DAYS = 7
LONG_GAP = f"a gap of over {LONG_GAP_DAYS} days"  # the reason in the cohort flow

_STAY_SHIFT_BITS = 32  # a key holds the stay in its high bits, and the hour in its low bits


def resolve_long_gaps(
    stays: StayIndex,
    times: TimeColumn,
    has_admission: BoolArray,
    has_discharge: BoolArray,
    long_gaps: str | None,
    can_split: bool,
) -> BoolArray:
    """Apply dataset.long_gaps, and return a mask of the rows with a mistyped year.

    If `long_gaps` is None, a gap between a known admission and discharge is kept. Any other excludes the
    stay, or raises InputError if there is no stay_id: readmitted patients must not be excluded as invalid.
    """
    stay, second = stays.dynamic.stay, times.second
    rows = np.flatnonzero(~np.isnan(second) & ~stays.excluded[stay])
    hour = (second[rows] // HOUR).astype(np.int64)
    codes, keys = pd.factorize(
        (stay[rows].astype(np.int64) << _STAY_SHIFT_BITS) + hour - hour.min(initial=0), sort=True
    )
    misplaced = np.zeros(len(stay), dtype=bool)
    if not (is_after_gap := _is_after_gap(keys, LONG_GAP_DAYS)).any():
        return misplaced
    if long_gaps == "split" and can_split:
        gap_count, segment = np.cumsum(is_after_gap), np.zeros(len(stay), dtype=np.int64)
        segment[rows] = (
            gap_count - gap_count[np.searchsorted(keys, keys >> _STAY_SHIFT_BITS << _STAY_SHIFT_BITS)]
        )[codes]
        stays.split_stays(segment)
        stays.notes.add_note(f"{is_after_gap.sum():,} stays begin after a gap of over {LONG_GAP_DAYS} days.")
        return misplaced
    is_outlier = _find_outliers(keys, has_admission, any_length=long_gaps == "keep")
    misplaced[rows] = is_outlier[codes]
    remedy = "Look for a mistyped year, and give each stay its own stay_id."
    check_misplaced_count(int(misplaced.sum()), len(rows), f"rows of {times.column.context.file}", remedy)
    kept = np.flatnonzero(~is_outlier)
    key_stay = keys[kept] >> _STAY_SHIFT_BITS
    is_after_gap = _is_after_gap(keys[kept], LONG_GAP_DAYS) & ~(has_admission & has_discharge)[key_stay]
    if long_gaps != "keep" and is_after_gap.any():
        after_row, before_row = (
            int(rows[np.argmax(codes == kept[np.argmax(is_after_gap) - offset])]) for offset in (0, 1)
        )
        message = _describe_gap(stays, times, after_row, before_row, can_split)
        if "stay_id" not in stays.ids:
            raise InputError(message)
        stays.exclude_selective(np.isin(np.arange(len(stays)), key_stay[is_after_gap]), LONG_GAP, message)
    return misplaced


def _is_after_gap(keys: IntArray, days: int) -> BoolArray:
    return np.append(False, (np.diff(keys >> _STAY_SHIFT_BITS) == 0) & (np.diff(keys) > days * 24))


def _find_outliers(keys: IntArray, has_admission: BoolArray, any_length: bool) -> BoolArray:
    """A mask over the sorted `keys`: hours over LONG_STAY_DAYS from the main segment of their stay.

    The main segment is the first if admission is known, and otherwise the one with the most hours. Without an
    admission or `any_length`, a segment of over 24 hours may be a readmission, and is not an outlier.
    """
    stay = keys >> _STAY_SHIFT_BITS
    is_first = np.diff(stay, prepend=-1) > 0
    starts = np.flatnonzero(is_first | _is_after_gap(keys, LONG_STAY_DAYS))
    sizes = np.diff(starts, append=len(keys))
    is_short = keys[starts + sizes - 1] - keys[starts] <= 24
    is_smaller = sizes < pd.Series(sizes).groupby(stay[starts]).transform("max").to_numpy()
    is_outlier = np.where(
        has_admission[stay[starts]], ~is_first[starts], is_smaller & (is_short | any_length)
    )
    return np.repeat(is_outlier, sizes)


def _describe_gap(
    stays: StayIndex, times: TimeColumn, after_row: int, before_row: int, can_split: bool
) -> str:
    column, days = times.column, (times.second[after_row] - times.second[before_row]) / SECONDS_PER_DAY
    split_hint = " or set dataset.long_gaps=split" if can_split else ""
    return column.format_error(
        after_row,
        f"comes {days:,.0f} days after {column.quote_cell(before_row)} in {column.describe_row(before_row)}, "
        "with no row "
        f"of {stays.describe_stay(stays.dynamic.stay[after_row])} between. Correct a mistyped date. "
        "For a readmission, give "
        f"each stay its own stay_id{split_hint}; if it is one stay, set dataset.long_gaps=keep.",
    )
