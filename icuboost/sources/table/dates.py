"""Timestamp parsing. An ambiguous order of day and month requires dataset.date_order."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from icuboost.arrays import BoolArray, FloatArray
from icuboost.sources.table.column import Column

SECONDS_PER_DAY = 86_400
MISSING_TIMEZONE_MESSAGE = (
    "has no time zone, but other times have one. Set it, as in dataset.timezone=Europe/Zurich."
)

_ISO_PATTERN = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.0{1,6})?)?"
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3], name[:4])
}
_MONTH_PATTERN = "|".join(_MONTH_NUMBERS)
_TIMESTAMP_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>[0-9]{{1,4}}|{_MONTH_PATTERN})[-/. ]+(?P<second>[0-9]{{1,2}}|{_MONTH_PATTERN})[-/., ]+"
    r"(?P<third>[0-9]{4}|[0-9]{1,2})\.?"
    r"(?:(?:[t:_]|,? +)(?P<hours>[0-9]{1,2})(?:[:.](?P<minutes>[0-9]{2})"
    r"(?:[:.](?P<seconds>[0-9]{2}(?:\.[0-9]+)?))?| ?(?P<bare>[ap])m)"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>[0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?)?$"
)
# Formats without separators, such as 20240131T0800 and SAS's 31JAN2024, and ordinals.
_NORMALIZATION_RULES = (
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})[t ]?([0-9]{2}):?([0-9]{2}):?([0-9]{2})", r"\1-\2-\3 \4:\5:\6"),
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})[t ]?([0-9]{2}):?([0-9]{2})", r"\1-\2-\3 \4:\5"),
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1-\2-\3"),
    (r"^([0-9]{1,2})([a-z]{3})([0-9]{2})", r"\1-\2-\3"),
    (r"([0-9])(?:st|nd|rd|th)\b", r"\1"),
    ("[\u00a0\u202f]", " "),
)
_DATE_FIELDS = ("first", "second", "third")
_TWO_DIGIT_YEAR_PIVOT = 69  # as in POSIX
_ZONE_RANGE_SECONDS = (-9e9, 2e11)  # placeholders in the years 1 and 9999 overflow a conversion


def is_date_column(column: Column) -> bool:
    sample = column.lowercase[~column.missing_mask][:1000]
    return len(sample) > 0 and _extract_fields(sample)["first"].notna().mean() >= 0.5


def parse_timestamps(column: Column) -> tuple[FloatArray, FloatArray]:
    """For each distinct text: local seconds since 1970, and the UTC offset in seconds (NaN if absent)."""
    is_present = ~column.missing_mask
    local_seconds, utc_offsets = np.full((2, len(is_present)), np.nan)
    if (column.match_pattern(_ISO_PATTERN) | ~is_present).all():
        timestamps = pd.to_datetime(column.texts[is_present], format="ISO8601", errors="coerce")
        local_seconds[is_present] = (timestamps - pd.Timestamp(0).as_unit("s")).dt.total_seconds()
    else:
        parts = _extract_fields(column.lowercase.where(is_present, ""))
        local_seconds = _parse_dates(column, parts) * SECONDS_PER_DAY + _parse_time_of_day(parts)
        sign = np.where(parts["sign"] == "-", -1, 1)
        offset = sign * (
            _parse_field(parts["zone_hours"]) * 3600 + _parse_field(parts["zone_minutes"], 0) * 60
        )
        utc_offsets = np.where(parts["sign"].isna() & parts["utc"].notna(), 0, offset)
    column.drop_or_reject_cells(
        column.to_cell_mask(is_present & np.isnan(local_seconds)),
        "is not a timestamp. Use the format 2024-01-31 08:00, or if it is a missing-value code, list it in "
        "dataset.missing.",
    )
    return np.rint(local_seconds), utc_offsets


def to_utc(column: Column, local_seconds: FloatArray, utc_offsets: FloatArray) -> FloatArray:
    """UTC seconds since 1970 for each cell. Where `utc_offsets` is NaN, dataset.timezone applies."""
    zone, is_naive = column.context.options.timezone, np.isnan(utc_offsets) & ~np.isnan(local_seconds)
    if zone is None:
        column.reject_cells(is_naive, MISSING_TIMEZONE_MESSAGE)
    elif is_naive.any():
        utc_offsets = utc_offsets.copy()
        utc_offsets[is_naive] = _resolve_utc_offsets(column, local_seconds, is_naive, zone)
    return local_seconds - utc_offsets


def compute_utc_offsets(local_seconds: FloatArray, zone: str) -> tuple[FloatArray, FloatArray]:
    """UTC offsets in seconds at the first and last occurrence of each local time; NaN if nonexistent."""
    local_seconds = local_seconds.clip(*_ZONE_RANGE_SECONDS)
    codes, quarters = pd.factorize(
        local_seconds.astype(np.int64) // 900
    )  # DST transitions fall on quarter hours
    local, offsets = pd.DatetimeIndex((quarters * 900).astype("datetime64[s]")), []
    for is_dst in (True, False):
        aware = local.tz_localize(ZoneInfo(zone), ambiguous=np.full(len(local), is_dst), nonexistent="NaT")
        offsets.append((local - aware.tz_convert(None)).total_seconds().to_numpy())
    return np.maximum(*offsets)[codes], np.minimum(*offsets)[codes]


def _resolve_utc_offsets(
    column: Column, local_seconds: FloatArray, is_naive: BoolArray, zone: str
) -> FloatArray:
    options, cells = (
        column.context.options,
        column if is_naive.all() else column.select_rows(np.flatnonzero(is_naive)),
    )
    earlier, later = compute_utc_offsets(local_seconds[is_naive], zone)
    cells.drop_or_reject_cells(
        np.isnan(earlier),
        f"does not exist in {zone}, as a daylight saving transition skips it. If the times ignore "
        "daylight saving, "
        "set dataset.timezone=UTC.",
    )
    if not (is_ambiguous := earlier > later).any():
        return earlier
    if options.repeated_hour is None:
        cells.raise_error(
            int(np.argmax(is_ambiguous)),
            f"is ambiguous in {zone}, as a daylight saving transition repeats it. "
            "Set dataset.repeated_hour to earlier, later "
            "or drop, or export the times with their UTC offset.",
        )
    cells.report_cells(
        is_ambiguous, f"the hour came twice, and dataset.repeated_hour={options.repeated_hour} applies"
    )
    return {"earlier": earlier, "later": later, "drop": np.where(is_ambiguous, np.nan, later)}[
        options.repeated_hour
    ]


def _extract_fields(lowercase: pd.Series) -> pd.DataFrame:
    """The capture groups of `_TIMESTAMP_PATTERN`; missing where a group does not match."""
    matches = pc.extract_regex(pa.array(lowercase), _TIMESTAMP_PATTERN)
    if matches.null_count > (lowercase == "").sum():
        for pattern, replacement in _NORMALIZATION_RULES:
            lowercase = lowercase.str.replace(pattern, replacement, regex=True)
        matches = pc.extract_regex(pa.array(lowercase), _TIMESTAMP_PATTERN)
    parts = {
        field.name: pd.Series(pc.struct_field(matches, field.name), dtype="str") for field in matches.type
    }
    return pd.DataFrame({name: part.mask(part == "") for name, part in parts.items()})


def _parse_field(part: pd.Series, default: float = np.nan) -> FloatArray:
    codes, texts = pd.factorize(part)
    values = [_MONTH_NUMBERS[text] if text.isalpha() else float(text) for text in texts]
    return np.array([*values, default], dtype=np.float64)[codes]


def _parse_time_of_day(parts: pd.DataFrame) -> FloatArray:
    hours, minutes, seconds = (_parse_field(parts[name], 0) for name in ("hours", "minutes", "seconds"))
    meridiem = parts["half"].fillna(parts["bare"])
    valid = (minutes < 60) & (seconds < 61) & (meridiem.isna() | (hours <= 12))
    hours = np.where(meridiem.isna(), hours, hours % 12 + 12 * (meridiem == "p"))
    total = hours * 3600 + minutes * 60 + seconds
    return np.where(valid & (total <= SECONDS_PER_DAY), total, np.nan)


def _parse_dates(column: Column, parts: pd.DataFrame) -> FloatArray:
    """Days since 1970, in the date order that is valid for all ambiguous texts."""
    dates = {order: _parse_dates_in_order(parts, order) for order in ("dmy", "mdy", "ymd")}
    any_order_days = np.fmax.reduce(list(dates.values()))
    has_month_name = (parts["first"] + parts["second"]).str.contains("[a-z]") & (
        parts["third"].str.len() == 4
    )
    is_unambiguous = (has_month_name | parts["first"].str.fullmatch("[0-9]{4}")).to_numpy(bool)
    if not (is_ambiguous := ~is_unambiguous & ~np.isnan(any_order_days)).any():
        return any_order_days
    if (order := column.context.options.date_order) is None:
        valid_orders = [order for order, days in dates.items() if not np.isnan(days[is_ambiguous]).any()]
        remedy = f"Set dataset.date_order to {' or '.join(valid_orders or dates)}."
        if not valid_orders:
            best = min(dates.values(), key=lambda days: np.isnan(days[is_ambiguous]).sum())
            column.reject_cells(
                column.to_cell_mask(is_ambiguous & np.isnan(best)),
                "has day and month in another order than other rows.",
            )
        order = valid_orders[0]
        for other in valid_orders[1:]:
            differs = is_ambiguous & (dates[order] != dates[other])
            column.reject_cells(
                column.to_cell_mask(differs), f"has an ambiguous order of day, month and year. {remedy}"
            )
    _check_day_month_swap(column, parts, is_ambiguous)
    return np.where(is_unambiguous, any_order_days, dates[order])


def _parse_dates_in_order(parts: pd.DataFrame, order: str) -> FloatArray:
    year, month, day = (parts[_DATE_FIELDS[order.index(letter)]] for letter in "ymd")
    is_valid = year.str.fullmatch("[0-9]{2}|[0-9]{4}") & day.str.fullmatch("[0-9]{1,2}")
    years, months, days = _parse_field(year), _parse_field(month), _parse_field(day)
    years += np.where(year.str.len() == 2, np.where(years < _TWO_DIGIT_YEAR_PIVOT, 2000, 1900), 0)
    is_valid = is_valid.to_numpy(bool) & (months >= 1) & (months <= 12) & (days >= 1)
    month_index = np.where(is_valid, (years - 1970) * 12 + months - 1, 0).astype(np.int64)
    month_starts = np.array([month_index, month_index + 1]).astype("datetime64[M]")
    month_start, next_month_start = month_starts.astype("datetime64[D]").astype(np.int64)
    return np.where(is_valid & (month_start + days <= next_month_start), month_start + days - 1, np.nan)


def _check_day_month_swap(column: Column, parts: pd.DataFrame, is_ambiguous: BoolArray) -> None:
    """Excel in another locale turns 01/02 into the wrong date, and leaves 13/02 as text."""
    converted = column.typed & parts["first"].notna().to_numpy()
    if converted.any() and (_parse_field(parts["third"])[converted] <= 12).all():
        column.reject_cells(
            column.to_cell_mask(is_ambiguous),
            "is text among cells that the spreadsheet converted to dates, probably with day and month "
            "swapped. "
            "Use the original export.",
        )
