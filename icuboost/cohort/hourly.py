"""Hourly aggregation of measurements, and lookup of the latest value at a given time."""

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Rows, Series, to_grid_hour


def build_time_keys(stay: IntArray, second: IntArray) -> IntArray:
    """One int64 key per (stay, second), which sorts by stay and then by time."""
    return (stay.astype(np.int64) << 32) + second


def sort_entries(stay: IntArray, second: IntArray, value: FloatArray) -> IntArray:
    """The indices that order entries by stay, time and value. The input's order thus decides no tie."""
    keys = build_time_keys(stay, second)
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    is_tied = np.zeros(len(order), dtype=bool)
    is_tied[repeats] = is_tied[repeats + 1] = True
    tied = order[is_tied]
    order[is_tied] = tied[np.lexsort((value[tied], keys[tied]))]
    return order


def merge_series(parts: list[Series]) -> Series:
    """The measurements of several numeric series as one, sorted."""
    stay = np.concatenate([part.stay for part in parts])
    second = np.concatenate([part.second for part in parts])
    value = np.concatenate([part.value for part in parts])
    order = sort_entries(stay, second, value)
    return Series.from_sorted(stay[order], second[order], value[order], len(parts[0].offsets) - 1)


def is_last_of_time(series: Series) -> BoolArray:
    """Which measurements have no successor at the same stay and second."""
    return np.diff(build_time_keys(series.stay, series.second), append=np.iinfo(np.int64).max // 2) != 0


def is_last_of_hour(series: Series) -> BoolArray:
    """Which measurements have no successor in the same stay and hour."""
    return is_last_of_time(Series(series.offsets, to_grid_hour(series.second), series.value))


def aggregate_by_hour(series: Series, concept: Concept) -> Series:
    """One value for each hour that has measurements, timed at the end of that hour.

    It is their median, or the sum of an amount, the maximum of an indicator and the latest category.
    """
    second = to_grid_hour(series.second) * HOUR
    starts_hour = np.ones(len(second) + 1, dtype=bool)
    starts_hour[1:-1] = second[1:] != second[:-1]
    starts_hour[series.offsets] = True
    if starts_hour.all():
        return Series(series.offsets, second, series.value, series.categories)
    edges = np.flatnonzero(starts_hour)
    value = _aggregate_values(series.value, edges, concept)
    return Series(np.searchsorted(edges, series.offsets), second[edges[:-1]], value, series.categories)


def _aggregate_values(values: FloatArray, edges: IntArray, concept: Concept) -> FloatArray:
    starts, counts = edges[:-1], np.diff(edges)
    if concept.is_text:
        return values[edges[1:] - 1]
    if concept.kind == "indicator":
        return np.maximum.reduceat(values, starts)
    if concept.summed:
        return np.add.reduceat(values, starts)
    ascending = values[np.lexsort((values, np.repeat(starts, counts)))]
    return (ascending[starts + (counts - 1) // 2] + ascending[starts + counts // 2]) / 2


def get_hourly_series(cohort: Cohort, name: str) -> Series:
    """A concept's hourly values; none if the cohort lacks it."""
    if name not in cohort.series:
        return create_empty_series(len(cohort.stays))
    return aggregate_by_hour(cohort.series[name], cohort.concepts[name])


def create_empty_series(stay_count: int) -> Series:
    return Series(np.zeros(stay_count + 1, np.int64), np.empty(0, np.int32), np.empty(0))


def find_latest_values(series: Series, rows: Rows) -> FloatArray:
    """The stay's last value at or before each row; NaN if there is none."""
    keys = build_time_keys(series.stay, series.second)
    index = np.searchsorted(keys, build_time_keys(rows.stay, rows.second), side="right") - 1
    has_value = index >= series.offsets[rows.stay]
    values = np.full(len(rows), np.nan)
    values[has_value] = series.value[index[has_value]]
    return values


def get_static_values(cohort: Cohort, name: str, rows: Rows) -> FloatArray:
    """A static quantity at each row: the value on admission, or else the last one measured by then."""
    values = np.full(len(rows), np.nan)
    if name in cohort.stays:
        values = cohort.stays[name].to_numpy(np.float64, na_value=np.nan)[rows.stay]
    if name in cohort.series:
        unknown = np.isnan(values)
        values[unknown] = find_latest_values(cohort.series[name], rows[unknown])
    return values
