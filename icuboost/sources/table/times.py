"""A column of times: numbers or durations since admission, or timestamps."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray
from icuboost.cohort.data import HOUR
from icuboost.errors import require_choice
from icuboost.sources.table.column import Column
from icuboost.sources.table.dates import SECONDS_PER_DAY, is_date_column, parse_timestamps, to_utc
from icuboost.sources.table.grid import normalize_name
from icuboost.sources.table.numbers import parse_numbers
from icuboost.sources.table.unit_names import SECONDS_PER_UNIT, normalize_unit

_DURATION_PATTERN = r"(?:(-?[0-9]+) days?,? \+?)?(-?)([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?"
_EXCEL_DAYS_TO_1970 = 25_569
CALENDAR_UNITS = ("excel", "unix")
TIME_UNITS = ("hours", "minutes", "seconds", "days", *CALENDAR_UNITS)


@dataclass(frozen=True)
class TimeColumn:
    """The parsed time of each cell of `column`."""

    column: Column
    second: FloatArray  # NaN if missing
    kind: str  # "elapsed" since admission; since 1970, "utc" or a "wall" clock in an unknown zone
    has_dates_only: bool = False  # dates without a time of day


def read_times(
    column: Column, unit: str = "", date: Column | None = None, date_is_mapped: bool = False
) -> TimeColumn:
    """Parse `column` as times in `unit`. With `date`, `column` may hold only the time of day."""
    if unit and normalize_unit(unit) not in SECONDS_PER_UNIT:
        require_choice("The time unit in dataset.units", unit, TIME_UNITS)
    if unit == "unix":
        return TimeColumn(column, _validate_timestamps(column, parse_numbers(column)), "utc")
    if is_date_column(column.clear_missing_codes() if column.missing_mask.all() else column):
        local_seconds, utc_offsets = (values[column.codes] for values in parse_timestamps(column))
        return _build_timestamps(column, local_seconds, utc_offsets)
    if unit == "excel":
        return _build_timestamps(
            column,
            _validate_timestamps(column, (parse_numbers(column) - _EXCEL_DAYS_TO_1970) * SECONDS_PER_DAY),
        )
    is_clock_format = column.texts.str.contains(":").mean() > 0.3
    if is_clock_format:
        second = _parse_durations(column, with_date=date is not None)
    else:
        second = (
            parse_numbers(column.clear_missing_codes()) * SECONDS_PER_UNIT[normalize_unit(unit or "hours")]
        )
    is_outside_day, is_named_hours = (
        (second > SECONDS_PER_DAY) | (second < 0),
        normalize_name(column.name) in ("hour", "hours"),
    )
    is_within_day = not is_outside_day.any() and not column.match_pattern(".*day.*").any()
    if date is not None and (date_is_mapped or (is_clock_format and is_within_day and not unit)):
        column.reject_cells(
            is_outside_day, f"is not a time of day, which column {date.name} requires. Use the format 08:30."
        )
        day = parse_timestamps(date)[0][date.codes]
        undated = date.to_cell_mask(date.missing_mask) & ~np.isnan(second)
        date.drop_untimed_rows(undated, len(second), "is no date, and the row needs one.")
        return _build_timestamps(column, day // SECONDS_PER_DAY * SECONDS_PER_DAY + np.rint(second))
    is_ambiguous = (
        (is_clock_format and is_within_day and not is_named_hours)
        if date is None
        else (is_within_day or not is_named_hours)
    )
    if is_ambiguous and not unit:
        column.reject_cells(
            ~np.isnan(second),
            "may be a time of day or the time since admission. For the first, name the column of dates with "
            "dataset.columns.date=COLUMN; for the second, set dataset.units.time=hours.",
        )
    return TimeColumn(column, second, "elapsed")


def find_date_only_cells(times: TimeColumn) -> BoolArray:
    """A mask of the date-only cells, in a column whose other cells have a time of day."""
    column = times.column
    if times.kind == "elapsed" or times.has_dates_only or column.texts.str.contains(":", regex=False).all():
        return np.zeros(len(times.second), dtype=bool)
    has_time = column.match_pattern(r"(?i).*(?::|[0-9]{10}|T[0-9]|[0-9] ?[ap]m).*")
    if (has_time | column.missing_mask).all() or not is_date_column(column):
        return np.zeros(len(times.second), dtype=bool)
    return column.to_cell_mask(
        (parse_timestamps(column)[0] % SECONDS_PER_DAY == 0) & ~column.typed & ~has_time
    )


def mask_date_only_cells(times: TimeColumn) -> TimeColumn:
    """Set date-only cells to NaN if other cells give midnight explicitly; otherwise they mean midnight.

    Reading an unknown time of day as midnight would make a value available up to 24 hours early.
    """
    column, is_date_only = times.column, find_date_only_cells(times)
    if not is_date_only.any():
        return times
    at_midnight = column.to_cell_mask((parse_timestamps(column)[0] % SECONDS_PER_DAY == 0) & ~column.typed)
    if not (at_midnight & ~is_date_only).any():
        return times
    column.drop_untimed_rows(
        is_date_only, len(is_date_only), "has no time of day, unlike other rows. Add one."
    )
    return replace(times, second=np.where(is_date_only, np.nan, times.second))


def _validate_timestamps(column: Column, second: FloatArray) -> FloatArray:
    column.reject_cells(
        np.abs(second) > 1000 * 365 * SECONDS_PER_DAY,
        "is not a timestamp within 1,000 years of 1970. Check dataset.units.time.",
    )
    return np.rint(second)


def _build_timestamps(
    column: Column, local_seconds: FloatArray, utc_offsets: FloatArray | None = None
) -> TimeColumn:
    has_dates_only = not (local_seconds % SECONDS_PER_DAY > 0).any()
    utc_offsets = np.full(len(local_seconds), np.nan) if utc_offsets is None else utc_offsets
    if column.context.options.timezone is None and np.isnan(utc_offsets).all():
        return TimeColumn(column, local_seconds, "wall", has_dates_only)
    return TimeColumn(column, to_utc(column, local_seconds, utc_offsets), "utc", has_dates_only)


def _parse_durations(column: Column, with_date: bool) -> FloatArray:
    texts = column.texts
    if with_date and column.match_pattern(r"(?i).*[ap]m").any():
        day = replace(column, texts=("1970-01-01 " + texts).mask(column.missing_mask, ""))
        return parse_timestamps(day)[0][column.codes]
    parts = texts.str.extract(f"^{_DURATION_PATTERN}$")
    days, hours, minutes, seconds = (
        pd.to_numeric(parts[group]).to_numpy(np.float64) for group in (0, 2, 3, 4)
    )
    clock_seconds = hours * HOUR + minutes * 60 + np.nan_to_num(seconds)
    second = np.nan_to_num(days) * SECONDS_PER_DAY + np.where(parts[1] == "-", -clock_seconds, clock_seconds)
    column.drop_or_reject_cells(
        column.to_cell_mask(np.isnan(second) & ~column.missing_mask),
        "does not match the column's time format. Write hours as 1.5 or 01:30, and timestamps "
        "as 2024-01-31 08:00.",
    )
    return second[column.codes]
