"""Build early-warning labels from hourly events, and check that a cohort records the required inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.data import HOUR, Cohort, Exclusion, Series
from icuboost.cohort.labels.labels import Labels
from icuboost.errors import format_list
from icuboost.jit import compile_kernel

# Events and labels have one int8 for each hour of `Cohort.build_hourly_rows`.
TRUE, FALSE, UNKNOWN = 1, 0, -1
_ONGOING = -2  # no label, because the failure has already begun

# A smaller site may well have no patient who gets a treatment that it would record.
MIN_STAYS_FOR_TREATMENT = 100


@dataclass(frozen=True)
class RequiredInput:
    """An input that a rule requires at every site, as any one of `concepts`."""

    meaning: str
    concepts: tuple[str, ...]
    min_stay_count: int = 1  # only sites of this size must have it

    def is_recorded(self, cohort: Cohort) -> bool:
        return any(name in cohort.series or name in cohort.empty_concepts for name in self.concepts)

    def describe_absence(self, cohort: Cohort, sites: set[str]) -> str | None:
        """Describe which of `sites` lack the input; None if all have it."""
        description = f"{self.meaning} ({format_list(self.concepts, max_count=3)})"
        if not self.is_recorded(cohort):
            return f"{cohort.name} does not record {description}"
        sizes = cohort.stays["site"].value_counts()
        missing_sites = sites.difference(*(cohort.find_sites_with(name) for name in self.concepts))
        if missing_sites := {site for site in missing_sites if sizes[site] >= self.min_stay_count}:
            return f"there is no record of {description} at site {format_list(sorted(missing_sites), 5)}"
        return None


def describe_missing_inputs(
    cohort: Cohort, required_inputs: Sequence[RequiredInput], sites: set[str]
) -> list[str]:
    return [text for required in required_inputs if (text := required.describe_absence(cohort, sites))]


def expand_to_grid(
    cohort: Cohort, series: Series, values: FloatArray | BoolArray, missing: float | bool
) -> np.ndarray:
    """One value for each entry of an hourly series, spread over `Cohort.build_hourly_rows`."""
    stay, offsets = series.stay, cohort.grid_offsets
    hour_index = series.second // HOUR - cohort.stays["first_hour"].to_numpy()[stay]
    grid = np.full(offsets[-1], missing, dtype=values.dtype)
    grid[(offsets[stay] + hour_index)[hour_index >= 0]] = values[hour_index >= 0]
    return grid


def build_site_mask(cohort: Cohort, sites: set[str]) -> BoolArray:
    """Which of `Cohort.build_hourly_rows` lie at one of the sites."""
    return np.repeat(cohort.stays["site"].isin(sites).to_numpy(), np.diff(cohort.grid_offsets))


def encode_events(true: BoolArray, false: BoolArray) -> IntArray:
    """TRUE where `true` holds, else FALSE where `false` holds, else UNKNOWN."""
    events = np.full(len(true), UNKNOWN, dtype=np.int8)
    events[false] = FALSE
    events[true] = TRUE
    return events


def build_early_warning_labels(
    cohort: Cohort, events: IntArray, horizon_hours: int, event_name: str, rule: str
) -> Labels:
    """Whether a new event begins in the hours t + 1 … t + horizon_hours. The first matching rule applies:

    1. The event is true at t: no label.
    2. It is true within the horizon: no label if the last known event up to t is true, otherwise 1.
    3. It is false within the horizon: 0.
    4. No label.
    """
    labels, is_onset = _compute_labels(events, cohort.grid_offsets, horizon_hours)
    grid, labelled = cohort.build_hourly_rows(), labels >= 0
    return Labels(
        rows=grid[labelled],
        values=labels[labelled].astype(np.float64),
        name=f"{event_name} within {horizon_hours} h ({rule} rule)",
        binary=True,
        exclusions=(
            Exclusion(f"already in {event_name}", int((labels == _ONGOING).sum()), "rows"),
            Exclusion(
                f"state unknown for the next {horizon_hours} hours", int((labels == UNKNOWN).sum()), "rows"
            ),
        ),
        onsets=grid[is_onset],
        horizon_hours=horizon_hours,
    )


@compile_kernel()
def _compute_labels(events: IntArray, offsets: IntArray, horizon: int) -> tuple[IntArray, BoolArray]:
    """The labels, and the hours at which an event begins. One in a stay's first hour is no onset."""
    labels, is_onset = np.empty(len(events), np.int8), np.zeros(len(events), np.bool_)
    for stay in range(len(offsets) - 1):
        start, stop = offsets[stay], offsets[stay + 1]
        next_true = next_false = stop + horizon
        for hour in range(stop - 1, start - 1, -1):
            if next_true - hour <= horizon:
                labels[hour] = TRUE
            else:
                labels[hour] = FALSE if next_false - hour <= horizon else UNKNOWN
            if events[hour] == TRUE:
                next_true = hour
            elif events[hour] == FALSE:
                next_false = hour
        is_failing = False
        for hour in range(start, stop):
            if events[hour] != UNKNOWN:
                is_onset[hour] = events[hour] == TRUE and not is_failing and hour > start
                is_failing = events[hour] == TRUE
            if events[hour] == TRUE or (is_failing and labels[hour] == TRUE):
                labels[hour] = _ONGOING
    return labels, is_onset
