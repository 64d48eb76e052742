"""Expand infusions and other treatments with a duration to one value per hour in which they run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.charting import (
    ChartingConventions,
    collect_evidence,
    infer_conventions,
    is_hourly_export,
    pool_evidence,
)
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Correction, Series, count_correction, to_grid_hour
from icuboost.cohort.hourly import (
    aggregate_by_hour,
    build_time_keys,
    create_empty_series,
    is_last_of_time,
    merge_series,
    sort_entries,
)
from icuboost.cohort.misplaced_times import LONG_STAY_DAYS, MAX_GAP_DAYS
from icuboost.cohort.stay_bounds import get_death_hours


@dataclass(frozen=True)
class Entries:
    """One concept's entries, with the second at which each ends: NaN if unknown, None if all are."""

    series: Series
    end_second: FloatArray | None = None

    def select_entries(self, keep: BoolArray) -> Entries:
        return Entries(
            self.series.select_measurements(keep), None if self.end_second is None else self.end_second[keep]
        )


@dataclass(frozen=True)
class HourlyTreatments:
    series: dict[str, Series]
    corrections: list[Correction]
    charted_hourly: bool


@dataclass(frozen=True)
class _EntryGroups:
    """One concept's entries by what is known of their end."""

    instants: Series  # end at their start, or cannot be held
    points: Series  # have no end
    distinct_points: Series  # the largest point of each time, as a stop and a restart may share one
    intervals: Series
    end_second: FloatArray  # of the intervals
    corrections: list[Correction]


def expand_treatments(
    entries: Mapping[str, Entries], concepts: Mapping[str, Concept], stays: pd.DataFrame, is_wide_hourly: bool
) -> HourlyTreatments:
    """`entries` are of rates and indicators. `stays` has its final `last_hour`, which no value exceeds.

    `is_wide_hourly` says that the source is a wide table with a row for each hour.
    """
    last_hour = stays["last_hour"].to_numpy(np.int64)
    # The limit is the end of the last hour, not of the record, which later measurements would move.
    limit = np.rint(np.fmin(last_hour, get_death_hours(stays)) * HOUR)
    parts = {name: _split_entries(part, concepts[name], limit) for name, part in entries.items()}
    evidence = {
        name: collect_evidence(part.distinct_points, part.intervals, last_hour)
        for name, part in parts.items()
        if concepts[name].hold_hours
    }
    empty = create_empty_series(len(stays))
    pooled = pool_evidence([collect_evidence(empty, empty, last_hour), *evidence.values()])
    has_instants = np.zeros(len(stays), dtype=bool)
    # Stays that chart each hour up to an explicit 0 say nothing about what a blank means.
    is_blank_a_stop = pooled.has_lapse.any() or not np.isfinite(pooled.recharted).any()
    is_hourly_table = bool(is_wide_hourly and is_blank_a_stop and not np.isfinite(pooled.logged).any())
    series, corrections = {}, []
    for name, part in parts.items():
        concept = concepts[name]
        if name in evidence:
            has_instants |= np.diff(part.instants.offsets) > 0
        assumed_hourly = is_hourly_table if concept.charted_hourly is None else concept.charted_hourly
        conventions = infer_conventions(
            part.distinct_points, evidence.get(name, pooled), pooled, stays, assumed_hourly
        )
        series[name], held_count = _expand_entries(part, conventions, concept, limit)
        description = (
            f"held until the next entry, for at most {concept.hold_hours:g} h (concepts.{name}.hold_hours)"
        )
        corrections += [*part.corrections, *count_correction(name, description, held_count)]
    return HourlyTreatments(series, corrections, is_hourly_table or is_hourly_export(pooled, has_instants))


def _split_entries(entries: Entries, concept: Concept, limit: FloatArray) -> _EntryGroups:
    series = entries.series
    stay, start = series.stay, series.second
    end = np.full(len(start), np.nan) if entries.end_second is None else entries.end_second
    is_mistyped = (
        np.isfinite(end)
        & (end - start > LONG_STAY_DAYS * 24 * HOUR)
        & (end - limit[stay] > MAX_GAP_DAYS * 24 * HOUR)
    )
    end = np.where(is_mistyped, np.nan, end)
    is_interval, is_point = end > start, np.isnan(end) & (concept.hold_hours > 0)
    instants = series.select_measurements(~is_interval & ~is_point)

    keys = build_time_keys(stay, start)
    is_duplicate = is_point & _is_in(keys, keys[is_interval]) & (series.value > 0)
    columns = {"key": keys[is_interval], "end": end[is_interval], "value": series.value[is_interval]}
    is_duplicate[is_interval] = pd.DataFrame(columns).duplicated()
    points, is_interval = series.select_measurements(is_point & ~is_duplicate), is_interval & ~is_duplicate
    corrections = [
        *count_correction(concept.name, "read without their impossibly late end time", is_mistyped.sum()),
        *count_correction(concept.name, "dropped as duplicates", is_duplicate.sum(), dropped=True),
    ]
    distinct_points = points.select_measurements(is_last_of_time(points))
    return _EntryGroups(
        instants,
        points,
        distinct_points,
        series.select_measurements(is_interval),
        end[is_interval],
        corrections,
    )


def _expand_entries(
    parts: _EntryGroups, conventions: ChartingConventions, concept: Concept, limit: FloatArray
) -> tuple[Series, int]:
    """The concept's series, and the number of entries that were held beyond their own hour."""
    points = parts.distinct_points
    point_keys = build_time_keys(points.stay, points.second)
    distinct_index = np.searchsorted(point_keys, build_time_keys(parts.points.stay, parts.points.second))
    hour_values = parts.points.select_measurements(conventions.is_hour_value[distinct_index])

    start, end = _find_hold_bounds(parts, conventions, concept.hold_hours)
    index, hour, fraction = _split_into_hours(start, np.minimum(end, limit[points.stay]))
    is_uncharted = ~_is_in(build_time_keys(points.stay[index], hour * HOUR), _get_hour_keys(hour_values))
    index, hour, fraction = index[is_uncharted], hour[is_uncharted], fraction[is_uncharted]
    held_count = int(np.count_nonzero(np.bincount(index[hour > to_grid_hour(points.second[index])])))
    contributions = [(points.stay[index], hour, points.value[index], fraction)]

    intervals = parts.intervals
    end = np.minimum(parts.end_second, limit[intervals.stay])
    index, hour, fraction = _split_into_hours(intervals.second.astype(np.float64), end)
    contributions.append((intervals.stay[index], hour, intervals.value[index], fraction))
    stay, hour, value, fraction = (np.concatenate(column) for column in zip(*contributions, strict=True))

    unchanged = merge_series([hour_values, parts.instants])
    if not len(stay):
        return unchanged, 0
    # An entry that shares its hour with an interval joins that hour's single value.
    is_shared = _is_in(_get_hour_keys(unchanged), build_time_keys(stay, hour * HOUR))
    shared = aggregate_by_hour(unchanged.select_measurements(is_shared), concept)
    stay, second = np.append(stay, shared.stay), np.append(hour * HOUR, shared.second)
    is_rate = concept.kind == "rate"
    value = np.append(value * fraction if is_rate else value, shared.value)
    order = sort_entries(stay, second, value)
    hourly_parts = Series.from_sorted(stay[order], second[order], value[order], len(limit))
    totals = aggregate_by_hour(hourly_parts, replace(concept, summed=is_rate))
    totals = replace(totals, second=np.minimum(totals.second, limit[totals.stay]).astype(np.int32))
    return merge_series([totals, unchanged.select_measurements(~is_shared)]), held_count


def _find_hold_bounds(
    parts: _EntryGroups, conventions: ChartingConventions, hold_hours: float
) -> tuple[FloatArray, FloatArray]:
    """The interval (start, end] in seconds that each distinct point fills; empty if end <= start."""
    points = parts.distinct_points
    stay, second = points.stay, points.second.astype(np.float64)
    start = np.where(conventions.is_hour_value, to_grid_hour(points.second) * HOUR, second)
    end = (
        start
        + np.minimum(hold_hours, conventions.max_hold_hours) * HOUR
        - np.where(conventions.is_hour_value, HOUR, 0)
    )
    keys = build_time_keys(stay, points.second)
    for later in (points, parts.intervals):
        index = np.searchsorted(build_time_keys(later.stay, later.second), keys, side="right")
        has_next = index < later.offsets[stay + 1]
        end[has_next] = np.minimum(end[has_next], later.second[index[has_next]])
    end = np.where(points.value > 0, end, start)
    # A stop contributes a zero to the hour that holds it, so that the hour counts as charted.
    is_exact_stop = (points.value <= 0) & ~conventions.is_hour_value
    return start - is_exact_stop, end


def _split_into_hours(start: FloatArray, end: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
    """For each hour that an interval overlaps: the interval's index, the hour, and the fraction covered."""
    first_hour = (start // HOUR).astype(np.int64) + 1
    hour_count = np.where(end > start, np.ceil(end / HOUR) - first_hour + 1, 0).astype(np.int64)
    index = np.repeat(np.arange(len(start)), hour_count)
    hour = np.arange(len(index)) + (first_hour - np.cumsum(hour_count) + hour_count)[index]
    overlap = np.minimum(end[index], hour * HOUR) - np.maximum(start[index], (hour - 1) * HOUR)
    return index, hour, overlap / HOUR


def _get_hour_keys(series: Series) -> IntArray:
    return build_time_keys(series.stay, to_grid_hour(series.second) * HOUR)


def _is_in(keys: IntArray, other_keys: IntArray) -> BoolArray:
    """As `np.isin`, which is several times slower for sparse keys."""
    return pd.Index(keys).isin(other_keys)
