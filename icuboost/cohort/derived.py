"""Derive concepts from others at the sites that do not record them, without future data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from icuboost.cohort.cleaning import clean_values
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Rows, Series, count_correction
from icuboost.cohort.hourly import (
    get_hourly_series,
    get_static_values,
    is_last_of_hour,
    is_last_of_time,
    merge_series,
)

_MAX_COLLECTION_HOURS = 24
_MIN_COLLECTION_SECONDS = 15 * 60  # charted times are too coarse to divide by less
_URINE_SOURCES = {"urine_rate": ("urine",), "rel_urine_rate": ("urine_rate",)}


def add_derived_concepts(cohort: Cohort) -> Cohort:
    """The cohort with its implied indicators and its urine flow."""
    for concept in cohort.concepts.values():
        sources = tuple(name for name in concept.implied_by if name in cohort.series)
        if sources and _is_missing_at_any_site(cohort, concept.name):
            cohort = _add_derived_series(cohort, concept.name, _derive_indicator(cohort, sources), sources)
    if "urine" in cohort.series and _is_missing_at_any_site(cohort, "urine_rate"):
        cohort = _add_derived_series(cohort, "urine_rate", _compute_urine_rate(cohort), ("urine",))
    if "urine_rate" in cohort.series and _is_missing_at_any_site(cohort, "rel_urine_rate"):
        cohort = _add_derived_series(
            cohort, "rel_urine_rate", _compute_relative_urine_rate(cohort), ("urine_rate", "weight")
        )
    return cohort


def find_source_concepts(name: str, concepts: Mapping[str, Concept]) -> set[str]:
    """Every timed concept that this one may be derived from, directly or through others."""
    sources: set[str] = set()
    pending = [name]
    while pending:
        current = pending.pop()
        implied_by = concepts[current].implied_by if current in concepts else ()
        new = {*implied_by, *_URINE_SOURCES.get(current, ())} - sources
        sources |= new
        pending += new
    return sources


def _is_missing_at_any_site(cohort: Cohort, name: str) -> bool:
    return len(cohort.find_sites_with(name)) < cohort.stays["site"].nunique()


def _add_derived_series(cohort: Cohort, name: str, derived: Series, sources: tuple[str, ...]) -> Cohort:
    """Add derived values at the sites without recorded ones. A quantity inherits its sources' wrong unit."""
    is_missing = ~cohort.stays["site"].isin(cohort.find_sites_with(name)).to_numpy()
    derived = derived.select_measurements(is_missing[derived.stay])
    if len(derived.value) and cohort.concepts[name].kind != "indicator":
        if inherited := [
            cohort.unit_problems[source] for source in sources if source in cohort.unit_problems
        ]:
            cohort = replace(cohort, unit_problems={name: inherited[0], **cohort.unit_problems})
        else:
            cohort, derived = _drop_implausible_values(cohort, cohort.concepts[name], derived)
    if not len(derived.value):
        return cohort
    if name in cohort.series:
        derived = merge_series([cohort.series[name], derived])
    return replace(cohort, series={**cohort.series, name: derived})


def _drop_implausible_values(cohort: Cohort, concept: Concept, derived: Series) -> tuple[Cohort, Series]:
    """The unit of a derived value is known, so a value that cleaning would convert is dropped too."""
    if concept.clipped:
        return cohort, derived
    cleaned = clean_values(concept, derived.value, derived.stay, cohort.stays)
    if cleaned.unit_problem:
        cohort = replace(cohort, unit_problems={concept.name: cleaned.unit_problem, **cohort.unit_problems})
    keep = cleaned.values == derived.value
    corrections = count_correction(concept.name, "dropped as implausible once derived", (~keep).sum(), True)
    return replace(cohort, corrections=(*cohort.corrections, *corrections)), derived.select_measurements(keep)


def _derive_indicator(cohort: Cohort, sources: tuple[str, ...]) -> Series:
    merged = merge_series([cohort.series[name] for name in sources])
    return replace(merged, value=(merged.value > 0).astype(np.float64))


def _compute_flow(volume: Series) -> Series:
    """For each hour with entries, the volume since the previous reading over the exact time since then.

    A reading is an hour's last entry. How long a stay's first entry took to collect is unknown, and likewise
    the first after a long gap: these are readings that only start a collection period.
    """
    is_last = is_last_of_time(volume)
    times = volume.select_measurements(is_last)
    amount = np.add.reduceat(volume.value, np.flatnonzero(np.roll(is_last, 1)))
    second = times.second.astype(np.int64)
    is_start = np.diff(times.stay, prepend=-1) != 0
    is_start |= np.diff(second, prepend=0) > _MAX_COLLECTION_HOURS * HOUR
    reading = np.flatnonzero(is_start | is_last_of_hour(times))
    # The volume of a very short collection counts towards the next reading.
    reading = reading[is_start[reading] | (np.diff(second[reading], prepend=0) >= _MIN_COLLECTION_SECONDS)]
    collected = np.add.reduceat(amount[: reading[-1] + 1], np.append(0, reading[:-1] + 1))
    hours, has_flow = np.diff(second[reading], prepend=0) / HOUR, ~is_start[reading]
    reading = reading[has_flow]
    flow = collected[has_flow] / hours[has_flow]
    return Series.from_sorted(times.stay[reading], second[reading], flow, len(volume.offsets) - 1)


def _compute_urine_rate(cohort: Cohort) -> Series:
    if not cohort.concepts["urine"].hourly_times:
        return _compute_flow(cohort.series["urine"])
    # Each hour's volume over the whole hours since the last one.
    volume = get_hourly_series(cohort, "urine")
    hours = np.diff(volume.second, prepend=0) / HOUR
    is_known = (np.diff(volume.stay, prepend=-1) == 0) & (hours <= _MAX_COLLECTION_HOURS)
    kept = volume.select_measurements(is_known)
    return replace(kept, value=kept.value / hours[is_known])


def _compute_relative_urine_rate(cohort: Cohort) -> Series:
    flow = cohort.series["urine_rate"]
    weight = get_static_values(cohort, "weight", Rows(flow.stay, flow.second))
    is_known = weight > 0
    kept = flow.select_measurements(is_known)
    return replace(kept, value=kept.value / weight[is_known])
