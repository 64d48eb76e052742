"""Amounts that are added up, such as urine: duplicate rows, running totals and negative corrections."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Correction, Series, count_correction, to_grid_hour
from icuboost.cohort.hourly import build_time_keys, is_last_of_time, merge_series
from icuboost.errors import format_list

_MISSING_CODES = (-1, -9, -99, -999, -9999, -99999, -999999)  # never corrections
_MAX_CARRY_HOURS = 6  # from an irrigant's entry to the volume that contains it
_TOTAL_CODES = (9999, 99_999, 999_999, 9_999_999)  # the next total would otherwise look like a reset
_MAX_RESET_FRACTION = 0.8  # a total that falls to more than this fraction was corrected, not reset
# Separate amounts rise as often as they fall. A total with three entries per reset rises in 2 of 3 changes.
_MIN_RISE_FRACTION = 0.64
_MIN_RISE_SCORE = 3.3  # (rises − falls) / sqrt(rises + falls); 11 rises without a fall reach it
_MIN_SHORT_TOTAL_RISES = 7  # beyond two for each reset, in data that are too few for the score


@dataclass(frozen=True)
class Amounts:
    series: Series
    corrections: list[Correction]
    problem: str | None = None  # why the entries cannot be added up


def prepare_amounts(concept: Concept, series: Series, running_total: bool, site: pd.Series) -> Amounts:
    """Entries that each hold the amount since the previous one. `site` has one value for each stay."""
    corrections, problem = [], None
    if not concept.hourly_times:
        is_duplicate = np.roll(~is_last_of_time(series), 1) & (series.value == np.roll(series.value, 1))
        series = series.select_measurements(~is_duplicate)
        corrections += count_correction(concept.name, "dropped as duplicates", is_duplicate.sum(), True)
    is_signed = concept.bounds[0] < 0
    if running_total:
        problem = _detect_separate_amounts(concept, series, site)
        is_code = np.isin(np.abs(series.value), _TOTAL_CODES) | ((series.value < 0) & (not is_signed))
        series = _difference_totals(series.select_measurements(~is_code), is_signed)
        corrections += count_correction(concept.name, "dropped as impossible totals", is_code.sum(), True)
        corrections += count_correction(concept.name, "converted from running totals", len(series.value))
    elif not concept.hourly_times:
        problem = _detect_running_totals(concept, series, site)
    if not concept.hourly_times and not is_signed:
        negative_count = np.count_nonzero(series.value < 0)
        series = _net_hourly_amounts(_carry_corrections(_net_hourly_amounts(series)))
        netted_count = negative_count - np.count_nonzero(series.value < 0)
        corrections += count_correction(concept.name, "subtracted as negative corrections", netted_count)
    return Amounts(series, corrections, problem)


def _difference_totals(totals: Series, is_signed: bool) -> Series:
    """A stay's first total and the first after a reset are amounts. A signed balance shows no reset."""
    previous = np.where(np.diff(totals.stay, prepend=-1) == 0, np.roll(totals.value, 1), 0.0)
    is_reset = (totals.value <= _MAX_RESET_FRACTION * previous) & (not is_signed)
    return merge_series([replace(totals, value=np.where(is_reset, totals.value, totals.value - previous))])


def _count_changes(series: Series, site: pd.Series) -> pd.DataFrame:
    """By site: the `count` of changes between a stay's consecutive entries, and how many are `rises`.

    `halvings` are the falls to half or less, as after a reset.
    """
    # A treatment's start rises from 0 in any data, and entries of one time ascend by construction.
    series = series.select_measurements(series.value > 0)
    series = series.select_measurements(is_last_of_time(series))
    stay, change = series.stay[1:], np.diff(series.value) * (np.diff(series.stay) == 0)
    counts = {"count": change != 0, "rises": change > 0, "halvings": -change >= series.value[1:]}
    by_stay = {
        name: np.bincount(stay[is_counted], minlength=len(site)) for name, is_counted in counts.items()
    }
    return pd.DataFrame(by_stay).groupby(site.to_numpy()).sum()


def _is_total(changes: pd.DataFrame) -> pd.Series:
    count, rises = changes["count"], changes["rises"]
    return (rises >= _MIN_RISE_FRACTION * count) & (2 * rises - count > _MIN_RISE_SCORE * np.sqrt(count))


def _is_short_total(changes: pd.DataFrame) -> pd.Series:
    """Only for a whole dataset, because among many small sites one would match by chance."""
    rises, falls = changes["rises"], changes["count"] - changes["rises"]
    return (falls == changes["halvings"]) & (rises - 2 * falls >= _MIN_SHORT_TOTAL_RISES)


def _detect_running_totals(concept: Concept, series: Series, site: pd.Series) -> str | None:
    changes = _count_changes(series, site)
    totals = changes[_is_total(changes)]
    # The sites may each be too small to show it.
    pooled = (totals if len(totals) else changes).agg(["sum"])
    if not (_is_total(pooled) | _is_short_total(pooled)).all():
        return None
    site_text = f" at site {format_list(totals.index, max_count=5)}" if len(totals) else ""
    rise_fraction = (pooled["rises"] / pooled["count"]).item()
    return (
        f"{concept.name} looks like a running total{site_text}: it rises in "
        f"{rise_fraction:.0%} of its changes, and separate amounts rise in half. "
        f"Set dataset.running_totals=[{concept.name}], or give the amount since the previous entry."
    )


def _detect_separate_amounts(concept: Concept, series: Series, site: pd.Series) -> str | None:
    """Declaring running totals for one site must not difference another site's separate amounts."""
    changes = _count_changes(series, site)
    count, rises = changes["count"], changes["rises"]
    is_separate = 2 * (_MIN_RISE_FRACTION * count - rises) > _MIN_RISE_SCORE * np.sqrt(count)
    if not (is_separate.any() and _is_total(changes).any()):
        return None
    sites = format_list(changes.index[is_separate], max_count=5)
    return (
        f"dataset.running_totals has {concept.name}, but at site {sites} it holds separate amounts. Give the "
        "amount since the previous entry at every site, and remove the setting."
    )


def _is_correction(series: Series) -> BoolArray:
    return (series.value < 0) & ~np.isin(series.value, _MISSING_CODES)


def _net_hourly_amounts(series: Series) -> Series:
    """An hour whose amounts cover its corrections becomes one entry, at the time of its last."""
    is_correction = _is_correction(series)
    if not is_correction.any():
        return series
    is_amount = is_correction | (series.value >= 0)
    amounts = series.select_measurements(is_amount)
    group = np.unique(build_time_keys(amounts.stay, to_grid_hour(amounts.second)), return_inverse=True)[1]
    net = np.round(np.bincount(group, amounts.value), 9)  # an exact cancellation must give 0
    is_netted = ((np.bincount(group, amounts.value < 0) > 0) & (net >= 0))[group]
    is_last = np.diff(group, append=-1) != 0
    amounts = replace(amounts, value=np.where(is_netted, net[group], amounts.value))
    return merge_series(
        [amounts.select_measurements(~is_netted | is_last), series.select_measurements(~is_amount)]
    )


def _carry_corrections(series: Series) -> Series:
    """Move each correction to the next later hour with an amount. An earlier hour must not change."""
    index = np.flatnonzero(_is_correction(series))
    if not len(index):
        return series
    positive = series.select_measurements(series.value > 0)
    stay, second = series.stay[index], series.second.copy()
    hour_end = build_time_keys(stay, to_grid_hour(second[index]) * HOUR)
    target = np.searchsorted(build_time_keys(positive.stay, positive.second), hour_end, side="right")
    has_target = target < positive.offsets[stay + 1]
    index, target_second = index[has_target], positive.second[target[has_target]]
    is_near = target_second - second[index] <= _MAX_CARRY_HOURS * HOUR
    second[index[is_near]] = target_second[is_near]
    return merge_series([replace(series, second=second)])
