"""Conversion of row times to hours since admission, and their plausibility checks."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.data import HOUR
from icuboost.cohort.misplaced_times import LONG_STAY_DAYS, MAX_GAP_DAYS, find_misplaced_times, is_distant
from icuboost.errors import InputError, format_list, require
from icuboost.sources.table.dates import (
    MISSING_TIMEZONE_MESSAGE,
    SECONDS_PER_DAY,
    compute_utc_offsets,
    is_date_column,
)
from icuboost.sources.table.gaps import LONG_GAP, LONG_GAP_DAYS, resolve_long_gaps
from icuboost.sources.table.grid import normalize_name
from icuboost.sources.table.stays import JoinedTable, StayIndex
from icuboost.sources.table.times import (
    CALENDAR_UNITS,
    TIME_UNITS,
    TimeColumn,
    find_date_only_cells,
    mask_date_only_cells,
    read_times,
)
from icuboost.sources.table.unit_names import normalize_unit

# Together, these zones cover the common dates and hours of DST transitions.
_DST_TIMEZONES = ("Europe/Zurich", "Europe/London", "Europe/Helsinki", "America/New_York", "Australia/Sydney")


class TimeAligner:
    """Hour 0 is admission or, for timestamps without an admission time, the stay's first measurement."""

    def __init__(self, stays: StayIndex, long_gaps: str | None) -> None:
        self.stays, self.notes, self.long_gaps = stays, stays.notes, long_gaps
        self.times = self.read_times(stays.dynamic, "time")
        self.has_timestamps = self.times.kind != "elapsed"
        self.assumes_hours = self._has_unitless_numbers(stays.dynamic, "time", self.times)
        is_empty = np.isnan(self.times.second) & self.times.column.to_cell_mask(
            self.times.column.missing_mask
        )
        if is_empty.any() and self.row_starts is not None:
            self.times = replace(self.times, second=np.where(is_empty, self.row_starts, self.times.second))
        self._report_time_assumptions()
        self.admitted, _, self.admission_seconds = self._read_stay_times("admitted")
        self.discharged, self.discharged_stay, self.discharge_seconds = self._read_stay_times("discharged")
        self.misplaced = np.zeros(len(self.times.second), dtype=bool)  # rows at an impossible time
        if self.has_timestamps:
            self._resolve_gaps()
        # Set by `compute_hours` for each stay: hour 0 on the scale of `times.second`, and the last hour.
        self.origin: FloatArray = np.zeros(len(stays))
        self.end_hours: FloatArray = np.zeros(len(stays))
        require(
            self.has_timestamps or not long_gaps, "dataset.long_gaps", long_gaps, "unset for elapsed times"
        )

    def compute_hours(self, is_measured: BoolArray) -> tuple[FloatArray, pd.DataFrame]:
        """Each row's hours since admission, and the stay columns `admitted` and `last_hour` if known."""
        stay, second = self.stays.dynamic.stay, self.times.second
        is_measured = is_measured & ~self.misplaced & ~self.stays.excluded[stay]
        first_seconds = np.full(len(self.stays), np.nan)
        np.fmin.at(first_seconds, stay[is_measured], second[is_measured])
        origin, columns = np.zeros(len(first_seconds)), pd.DataFrame(index=self.stays.ids.index)
        if self.admitted is not None:
            columns["admitted"] = self.admission_seconds
        if self.has_timestamps:
            origin = (
                np.where(np.isnan(self.admission_seconds), first_seconds, self.admission_seconds)
                if self._is_exact_timestamp(self.admitted)
                else first_seconds
            )
            columns["admitted"] = pd.to_datetime(origin, unit="s")
        self.origin, hour = origin, (second - origin[stay]) / HOUR
        if (discharge_hours := self._compute_discharge_hours(origin)) is not None:
            columns["last_hour"] = discharge_hours
            is_measured = is_measured & ~(hour > discharge_hours[stay])
        self.misplaced |= self._find_misplaced_rows(hour, is_measured)
        is_measured = is_measured & ~self.misplaced
        self.end_hours = self._find_end_hours(hour, is_measured, discharge_hours)
        if self.has_timestamps and self.long_gaps != "keep":
            self._exclude_late_starts(hour)
        is_measured &= ~self.stays.excluded[stay]
        if self.times.kind == "wall":
            self._require_no_dst_transition(is_measured & ~np.isnan(hour), origin)
        return hour, columns

    def get_admission_timestamps(self) -> FloatArray:
        """Each stay's hour 0 in seconds since 1970, or NaN."""
        if self.has_timestamps:
            return self.origin
        return (
            self.admission_seconds
            if self._is_exact_timestamp(self.admitted)
            else np.full(len(self.stays), np.nan)
        )

    def to_hours(self, second: FloatArray) -> FloatArray:
        """Convert `second`, one per row on the scale of `times.second`, to hours since admission."""
        return (second - self.origin[self.stays.dynamic.stay]) / HOUR

    def read_row_bounds(self, role: str) -> FloatArray:
        """Each row's start_time or end_time, on the scale of `times.second`."""
        table = self.stays.dynamic
        column, unit = table.layout.get_column(role), self._get_time_unit(table, role)
        date = table.layout.get_column("date") if "date" in table.layout and self.has_timestamps else None
        if not self.has_timestamps:
            unit = unit or self._get_time_unit(table, "time") or "hours"
        times = mask_date_only_cells(read_times(column, unit, date, table.layout.is_mapped("date")))
        if np.isnan(times.second).all():
            return times.second
        if (times.kind != "elapsed") != self.has_timestamps:
            column.reject_cells(
                ~np.isnan(times.second),
                f"has a different time format from {self.times.column.name}. Use timestamps in both, or "
                f"hours. If it is not {role}, list the column under `ignore` in dataset.mapping.",
            )
        self.require_same_timezone(times)
        if times.has_dates_only and not self.times.has_dates_only and not column.match_pattern(".*:.*").any():
            self.notes.add_note(f"The {role} column has no time of day, so it is not used.")
            return np.full(len(times.second), np.nan)
        if role == "end_time" and date is not None and not is_date_column(column):  # past midnight
            return times.second + SECONDS_PER_DAY * (times.second < self.times.second)
        return times.second

    @cached_property
    def row_starts(self) -> FloatArray | None:
        """Each row's start_time, if that is a separate column. It is the fallback for a missing time."""
        fields = self.stays.dynamic.layout.fields
        if "start_time" not in fields or fields["start_time"][0].index == fields["time"][0].index:
            return None
        return self.read_row_bounds("start_time")

    def _describe_row_stay(self, row: int) -> str:
        return self.stays.describe_stay(self.stays.dynamic.stay[row])

    def _get_time_unit(self, table: JoinedTable, role: str) -> str:
        units = table.layout.vocabulary.units
        declared = units.get(role, units["time"] if units.get("time") in CALENDAR_UNITS else "")
        require(isinstance(declared, str), f"The mapping's units.{role}", declared, "one unit for all sites")
        return str(declared) or table.layout.fields[role][0].binding.unit

    def read_times(self, table: JoinedTable, role: str) -> TimeColumn:
        layout = table.layout
        column, unit = table.select_cells(layout.get_column(role)), self._get_time_unit(table, role)
        if role == "time" and "date" in layout:
            return read_times(column, unit, layout.get_column("date"), layout.is_mapped("date"))
        if role == "discharged" and (column.match_tokens("0", "1") | column.missing_mask).all():
            column.reject_cells(
                ~column.to_cell_mask(column.missing_mask),
                "is a flag, but a column of this name must hold the time of discharge. Rename it.",
            )
        times = read_times(column, unit)
        return mask_date_only_cells(times) if role == "time" else times

    def _has_unitless_numbers(self, table: JoinedTable, role: str, times: TimeColumn) -> bool:
        is_number = times.kind == "elapsed" and not times.column.match_pattern(".*:.*").any()
        return is_number and not (
            self._get_time_unit(table, role) or "hour" in normalize_name(times.column.name)
        )

    def _report_time_assumptions(self) -> None:
        if self.assumes_hours:
            self.notes.add_note(
                "The times are read as hours since admission. If they are not, set dataset.units.time."
            )
        if self.times.has_dates_only:
            self.notes.add_note(
                "The times are dates without a time of day, so each row counts from midnight."
            )

    def _read_stay_times(self, role: str) -> tuple[TimeColumn | None, IntArray, FloatArray]:
        """The column for `role`, each cell's stay index, and each stay's time in seconds."""
        for table in self.stays.iterate_tables():
            if role in table.layout:
                times = self.read_times(table, role)
                if role == "discharged":
                    self.require_explicit_unit(table, role, times)
                if (
                    self.has_timestamps
                    and not self.times.has_dates_only
                    and (is_date_only := find_date_only_cells(times)).any()
                ):
                    times.column.report_cells(
                        is_date_only, "there is no time of day, so it does not bound the stay"
                    )
                    times = replace(times, second=np.where(is_date_only, np.nan, times.second))
                stay_seconds = self.stays.reduce_per_stay(
                    times.column, pd.Series(times.second), table.stay
                ).to_numpy()
                if np.isnan(stay_seconds).all():
                    continue
                self.require_same_timezone(times)
                if times.has_dates_only and self.has_timestamps and not self.times.has_dates_only:
                    self.notes.add_note(
                        f"The {role} column has no time of day, so it does not bound the stays."
                    )
                return times, table.stay, stay_seconds
        return None, np.empty(0, np.int32), np.full(len(self.stays), np.nan)

    def require_same_timezone(self, times: TimeColumn) -> None:
        if {times.kind, self.times.kind} == {"utc", "wall"}:
            naive = times if times.kind == "wall" else self.times
            naive.column.reject_cells(~np.isnan(naive.second), MISSING_TIMEZONE_MESSAGE)

    def require_explicit_unit(self, table: JoinedTable, role: str, times: TimeColumn) -> None:
        """A unitless number is read as hours only if the time column is in hours."""
        unit = normalize_unit(self._get_time_unit(self.stays.dynamic, "time") or "hours")
        if (self.has_timestamps or unit != "hours") and self._has_unitless_numbers(table, role, times):
            times.column.reject_cells(
                ~np.isnan(times.second),
                f"has no unit, and {self.times.column.name} is not in hours. Set dataset.units.{role} to "
                f"one of: {format_list(TIME_UNITS)}.",
            )

    def _is_exact_timestamp(self, times: TimeColumn | None) -> bool:
        return (
            times is not None
            and times.kind != "elapsed"
            and (self.times.has_dates_only or not times.has_dates_only)
        )

    def _compute_discharge_hours(self, origin: FloatArray) -> FloatArray | None:
        if self.discharged is None:
            return None
        if self.discharged.kind == "elapsed":
            discharge_hours = self.discharge_seconds / HOUR
        elif self._is_exact_timestamp(self.discharged) and (
            self.has_timestamps or self._is_exact_timestamp(self.admitted)
        ):
            discharge_hours = (
                self.discharge_seconds - (origin if self.has_timestamps else self.admission_seconds)
            ) / HOUR
        else:
            return None
        self._exclude_discharges(
            discharge_hours < 0, "comes before the stay's admission or its first row. Correct it."
        )
        return discharge_hours

    def _exclude_discharges(self, is_impossible: BoolArray, detail: str) -> None:
        if self.discharged is not None and is_impossible.any():
            is_invalid = ~np.isnan(self.discharged.second) & is_impossible[self.discharged_stay]
            message = self.discharged.column.format_error(int(np.argmax(is_invalid)), detail)
            self.stays.exclude_stays(is_impossible, "impossible time of discharge", message)

    def _resolve_gaps(self) -> None:
        """Apply dataset.long_gaps. Rows before admission or after discharge do not create a gap."""
        stay, second = self.stays.dynamic.stay, self.times.second
        has_admission = ~np.isnan(self.admission_seconds) & self._is_exact_timestamp(self.admitted)
        if has_admission.any():
            second = np.maximum(second, np.nan_to_num(self.admission_seconds, nan=-np.inf)[stay])
        has_discharge = ~np.isnan(self.discharge_seconds) & self._is_exact_timestamp(self.discharged)
        if has_discharge.any():
            second = np.minimum(second, np.nan_to_num(self.discharge_seconds, nan=np.inf)[stay])
        can_split = self.admitted is None and self.discharged is None
        times = replace(self.times, second=second)
        self.misplaced = resolve_long_gaps(
            self.stays, times, has_admission, has_discharge, self.long_gaps, can_split
        )
        if can_split:
            self.admission_seconds = self.discharge_seconds = np.full(len(self.stays), np.nan)

    def _exclude_late_starts(self, hour: FloatArray) -> None:
        """Exclude stays without a row in the first LONG_GAP_DAYS: the admission is probably mistyped."""
        stay, first_hours = self.stays.dynamic.stay, np.full(len(self.stays), np.nan)
        if not self._is_exact_timestamp(self.admitted):
            return
        np.fmin.at(first_hours, stay, np.where(self.misplaced, np.nan, hour))
        if (is_late := (first_hours > LONG_GAP_DAYS * 24) & ~self.stays.excluded).any():
            message = self.times.column.format_error(
                int(np.argmax(is_late[stay] & (hour == first_hours[stay]))),
                f"is the stay's first row, and comes over {LONG_GAP_DAYS} days after its admission. Correct "
                "a mistyped date, or set dataset.long_gaps=keep.",
            )
            self.stays.exclude_selective(is_late, LONG_GAP, message)

    def _find_misplaced_rows(self, hour: FloatArray, is_measured: BoolArray) -> BoolArray:
        column, hour = self.times.column, np.where(is_measured, hour, np.nan)
        remedy = (
            f"Look for a mistyped year in column {column.name} and in the times of admission."
            if self.has_timestamps
            else f"Check column {column.name}, and dataset.units.time ({format_list(TIME_UNITS)})."
        )
        misplaced = find_misplaced_times(
            self.stays.dynamic.stay, hour, f"rows of {column.context.file}", remedy
        )
        if self.assumes_hours:  # a week in minutes would be read as a long stay
            column.reject_cells(
                ~misplaced & (hour > LONG_STAY_DAYS * 24),
                f"is over {LONG_STAY_DAYS} days if it is in hours. If so, set dataset.units.time=hours; if "
                f"not, set it to one of: {format_list(TIME_UNITS[1:])}.",
            )
        return misplaced

    def _find_end_hours(
        self, hour: FloatArray, is_measured: BoolArray, discharge_hours: FloatArray | None
    ) -> FloatArray:
        """Each stay's discharge hour, or else its last measured hour. Implausible discharges are excluded."""
        last_measured_hours = np.zeros(len(self.stays))
        np.fmax.at(last_measured_hours, self.stays.dynamic.stay[is_measured], hour[is_measured])
        if discharge_hours is None:
            return last_measured_hours
        self._exclude_discharges(
            is_distant(discharge_hours)
            | (
                (discharge_hours > LONG_STAY_DAYS * 24)
                & (discharge_hours - last_measured_hours > MAX_GAP_DAYS * 24)
            ),
            "is impossibly long after the stay's admission and its last measurement. Correct it, or to end "
            "the stay at its last measurement, leave it empty or list it in dataset.missing.",
        )
        return np.where(np.isnan(discharge_hours), last_measured_hours, discharge_hours)

    def _require_no_dst_transition(self, is_measured: BoolArray, origin: FloatArray) -> None:
        """Raise InputError if a stay with naive timestamps spans a DST transition in `_DST_TIMEZONES`."""
        if self.times.has_dates_only or not is_measured.any():
            return
        rows: IntArray = np.flatnonzero(is_measured)
        second, stay = self.times.second[rows], self.stays.dynamic.stay[rows]
        codes, quarters = pd.factorize(second // 900)
        for zone in _DST_TIMEZONES:
            offsets = compute_utc_offsets(quarters * 900, zone)[1]
            if np.isnan(offsets).any():  # the data contain a time that is nonexistent in this zone
                continue
            shifted = offsets[codes] != compute_utc_offsets(np.nan_to_num(origin), zone)[1][stay]
            if shifted.any():
                row = int(rows[np.argmax(shifted)])
                raise InputError(
                    f"{self.times.column.describe_location(row)}: "
                    f"{self._describe_row_stay(row)} spans a common "
                    "daylight saving transition, and the timestamps have no time zone. Set it, as in "
                    f"dataset.timezone={zone}, or set dataset.timezone=UTC if they ignore daylight saving."
                )
