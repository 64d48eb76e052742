"""Build a cohort from a source's stays and timed measurements. Every dataset uses this module."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.amounts import prepare_amounts
from icuboost.cohort.charting import TREATMENT_KINDS, has_hourly_rows, mark_charted_hourly
from icuboost.cohort.cleaning import clean_values
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import DEATH_HOUR, HOUR, Cohort, Correction, Exclusion, Series, count_correction
from icuboost.cohort.derived import add_derived_concepts
from icuboost.cohort.hourly import sort_entries
from icuboost.cohort.misplaced_times import (
    MISPLACED_TIME,
    check_misplaced_count,
    check_time_unit,
    is_distant,
)
from icuboost.cohort.stay_bounds import (
    assign_grids,
    find_max_plausible_hours,
    find_record_bounds,
    get_death_hours,
)
from icuboost.cohort.stays import normalise_stays, to_categories, to_numbers
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.cohort.treatments import Entries, expand_treatments
from icuboost.errors import InputError, require_choice

_MIN_CONCEPT_COUNT = 20  # fewer misplaced entries of one concept can be typing errors


@dataclass(frozen=True)
class Measurements:
    """One concept's values in any order, as three arrays of one length."""

    stay: IntArray  # row indices in the source's stays; −1 for an unknown stay
    hour: FloatArray | IntArray  # hours since admission, with fractions; kept to the second
    value: ArrayLike  # numbers in the concept's unit, or text for categories; missing values are skipped
    end_hour: FloatArray | None = None  # of a treatment; NaN if unknown, and `hour` for one that is not held
    running_total: bool = False  # the values of an amount accumulate, and are reset from time to time
    is_wide: bool = False  # the source has a cell for this concept in every row, so it can be left blank


def build_cohort(
    name: str,
    stays: pd.DataFrame,
    measurements: Mapping[str, Measurements] | Iterable[tuple[str, Measurements]],
    concepts: Mapping[str, Concept],
    exclusions: Sequence[Exclusion] = (),
    notes: Sequence[str] = (),
    private_notes: Sequence[str] = (),
) -> Cohort:
    """Check, sort and count a source's data. The result does not depend on the order of any input.

    `stays` needs `stay_id`. By default each stay is its own patient, the dataset is one site, and each site
    is one environment. A stay's grid runs from its first measurement, or from admission if that is later, to
    its last, unless `first_hour` and `last_hour` say otherwise; both may have fractions, and are rounded up.
    A `death_hour` ends the record. Other columns pass through.

    `measurements` may be a generator of (concept, values), so that only one concept's raw values are in
    memory at a time. Each concept comes once. `exclusions` are what the source itself dropped.
    """
    builder = _CohortBuilder(name, stays, concepts)
    for concept, values in measurements.items() if isinstance(measurements, Mapping) else measurements:
        require_choice("A measured concept", concept, concepts)
        builder.add_measurements(concepts[concept], values)
    cohort = builder.to_cohort()
    cohort = replace(
        cohort,
        exclusions=(*exclusions, *cohort.exclusions),
        notes=tuple(notes),
        private_notes=tuple(private_notes),
    )
    return add_derived_concepts(cohort)


class _CohortBuilder:
    def __init__(self, name: str, stays: pd.DataFrame, concepts: Mapping[str, Concept]) -> None:
        self.name = name
        self.concepts = concepts
        if any(concept.hourly_times for concept in concepts.values()):
            stays = stays.drop(columns=DEATH_HOUR, errors="ignore")
        self.stays, self.stay_index, self.stay_exclusions = normalise_stays(stays, name, concepts)
        self.death_hour = get_death_hours(self.stays)
        self.entries: dict[str, Entries] = {}
        self.dropped_series: list[Series] = []  # of clipped concepts, whose times still count for the grid
        self.unit_problems: dict[str, str] = {}
        self.is_wide = False
        self.corrections: list[Correction] = []
        self.drop_counts: Counter[str] = Counter()
        self.timed_count = self.late_count = 0

    def add_measurements(self, concept: Concept, measurements: Measurements) -> None:
        if concept.name in self.entries:
            raise ValueError(f"measurements has {concept.name} twice. Concatenate its Measurements.")
        entries = self._read_entries(concept, measurements)
        self.is_wide |= measurements.is_wide
        problem = None
        if concept.summed and not concept.is_text:
            amounts = prepare_amounts(concept, entries.series, measurements.running_total, self.stays["site"])
            entries, problem = Entries(amounts.series), amounts.problem
            self.corrections += amounts.corrections
        elif measurements.running_total:
            summed = [name for name, candidate in self.concepts.items() if candidate.summed]
            require_choice("dataset.running_totals", concept.name, summed)
        if not concept.is_text:
            value = self._clean_values(concept, entries.series.value, entries.series.stay)
            if concept.clipped:
                self.dropped_series.append(entries.series.select_measurements(np.isnan(value)))
            entries = replace(entries, series=replace(entries.series, value=value)).select_entries(
                ~np.isnan(value)
            )
        if problem:
            self.unit_problems[concept.name] = problem
        self.entries[concept.name] = entries

    def to_cohort(self) -> Cohort:
        max_plausible_hour = find_max_plausible_hours(self.stays, self._list_series())
        self._drop_entries_after(max_plausible_hour)
        earliest, latest = find_record_bounds(self._list_series(), len(self.stays))
        if self.drop_counts[MISPLACED_TIME]:
            check_misplaced_count(self.drop_counts[MISPLACED_TIME], self.timed_count, "measurements")
            check_time_unit(self.late_count, latest / HOUR, "measurements")
        for concept in self.concepts.values():
            if concept.kind == "static":
                self._resolve_static_column(concept, earliest)
        self.stays, exclusion_masks = assign_grids(self.stays, earliest, latest, max_plausible_hour)
        series = self._expand_treatments()
        dropped = sorted((+self.drop_counts).items())
        cohort = Cohort(
            name=self.name,
            stays=self.stays,
            series={name: values for name, values in sorted(series.items()) if len(values.value)},
            concepts=self.concepts,
            exclusions=(
                *(Exclusion(reason, count, "measurements") for reason, count in dropped),
                *self.stay_exclusions,
            ),
            corrections=tuple(sorted(self.corrections, key=lambda correction: correction.concept)),
            unit_problems=dict(sorted(self.unit_problems.items())),
            empty_concepts=tuple(sorted(name for name, values in series.items() if not len(values.value))),
        )
        is_kept = np.ones(len(self.stays), dtype=bool)
        for reason, is_excluded in exclusion_masks.items():
            if is_excluded[is_kept].any():
                cohort = cohort.exclude_stays(is_excluded[is_kept], reason)
                is_kept &= ~is_excluded
        if cohort.stays.empty or not cohort.series:
            raise InputError(
                f"The dataset {self.name} has no measurements of a known concept within a stay. "
                "Check its column names, its stay ids and its times."
            )
        return cohort

    def _read_entries(self, concept: Concept, measurements: Measurements) -> Entries:
        """The entries that have a value and a usable time within a stay, sorted."""
        value, categories = _encode_values(measurements.value, concept)
        stay = np.asarray(measurements.stay)
        keep = ~np.isnan(value)
        keep = self._drop_entries(keep, stay < 0, "of an unknown stay")
        stay = self.stay_index[np.where(keep, stay, 0)]
        keep &= stay >= 0  # the stay itself is counted
        second, end_second, keep = self._read_times(concept, measurements, keep)
        keep = self._drop_entries(keep, np.isnan(second), "without a time")
        keep = self._drop_entries(keep, np.isinf(value), f"impossible value of {concept.name}")
        for limit, reason in ((self.stays["last_hour"], "the end of the stay"), (self.death_hour, "death")):
            keep = self._drop_entries(
                keep, second > np.rint(np.asarray(limit) * HOUR)[stay], f"after {reason}"
            )

        timed_count, is_misplaced = int(keep.sum()), keep & is_distant(second / HOUR)
        if is_misplaced.sum() >= _MIN_CONCEPT_COUNT:
            check_misplaced_count(int(is_misplaced.sum()), timed_count, f"measurements of {concept.name}")
        self.timed_count += timed_count
        self.late_count += int((is_misplaced & (second > 0)).sum())
        keep = self._drop_entries(keep, is_misplaced, MISPLACED_TIME)

        stay, start, value = stay[keep], second[keep].astype(np.int32), value[keep]
        order = sort_entries(stay, start, value)
        series = Series.from_sorted(stay[order], start[order], value[order], len(self.stays), categories)
        return Entries(series, None if end_second is None else end_second[keep][order])

    def _read_times(
        self, concept: Concept, measurements: Measurements, keep: BoolArray
    ) -> tuple[FloatArray, FloatArray | None, BoolArray]:
        """Each entry's second, a treatment's end, and `keep` without the entries that end too early."""
        second = np.rint(np.asarray(measurements.hour, dtype=np.float64) * HOUR)
        if measurements.end_hour is None:
            return second, None, keep
        end_second = np.rint(np.asarray(measurements.end_hour, dtype=np.float64) * HOUR)
        if concept.hourly_times or not (concept.summed or concept.kind in TREATMENT_KINDS):
            ignored_count = (keep & (end_second > second)).sum()
            self.corrections += count_correction(concept.name, "read at their start time only", ignored_count)
            return second, None, keep
        is_reversed = keep & (end_second < second)
        if is_reversed.sum() > 1:
            check_unusable_count(
                int(is_reversed.sum()),
                int((keep & ~np.isnan(end_second)).sum()),
                f"entries of {concept.name} with an end time end before they start",
                "Check which columns are read as the start and the end.",
            )
        description = "dropped, as they end before they start"
        self.corrections += count_correction(concept.name, description, is_reversed.sum(), dropped=True)
        if concept.summed:  # an amount is known only when its collection ends
            return np.where(np.isfinite(end_second), end_second, second), None, keep & ~is_reversed
        return second, end_second, keep & ~is_reversed

    def _drop_entries(self, keep: BoolArray, is_invalid: BoolArray, reason: str) -> BoolArray:
        if count := int((keep & is_invalid).sum()):
            self.drop_counts[reason] += count
        return keep & ~is_invalid

    def _clean_values(self, concept: Concept, values: FloatArray, stay: IntArray) -> FloatArray:
        cleaned = clean_values(concept, values, stay, self.stays)
        if cleaned.unit_problem:
            self.unit_problems[concept.name] = cleaned.unit_problem
        self.corrections += cleaned.corrections
        if dropped_count := sum(correction.count for correction in cleaned.corrections if correction.dropped):
            self.drop_counts[f"impossible value of {concept.name}"] += dropped_count
        return cleaned.values

    def _list_series(self) -> list[Series]:
        return [*(entries.series for entries in self.entries.values()), *self.dropped_series]

    def _drop_entries_after(self, hour: FloatArray) -> None:
        """`hour` has each stay's latest plausible time."""
        if np.isinf(hour).all():
            return
        for name, entries in self.entries.items():
            is_misplaced = entries.series.second / HOUR > hour[entries.series.stay]
            self.drop_counts[MISPLACED_TIME] += int(is_misplaced.sum())
            self.late_count += int(is_misplaced.sum())
            self.entries[name] = entries.select_entries(~is_misplaced)
        self.dropped_series = [
            series.select_measurements(series.second / HOUR <= hour[series.stay])
            for series in self.dropped_series
        ]

    def _expand_treatments(self) -> dict[str, Series]:
        """Return every concept's series, with rates and indicators expanded over their duration."""
        treatments = {
            name: entries
            for name, entries in self.entries.items()
            if _has_duration(self.concepts[name], entries)
        }
        series = {name: entries.series for name, entries in self.entries.items()}
        if not treatments:
            return series
        expanded = expand_treatments(
            treatments, self.concepts, self.stays, self.is_wide and has_hourly_rows(series.values())
        )
        self.corrections += expanded.corrections
        if expanded.charted_hourly:
            self.concepts = mark_charted_hourly(self.concepts, True)
        return series | expanded.series

    def _resolve_static_column(self, concept: Concept, earliest: FloatArray) -> None:
        """Clean a static column, and fill missing values with those known at the record's start."""
        name = concept.name
        if name in self.stays and not concept.is_text:
            values = self.stays[name].to_numpy(copy=True)
            known = np.flatnonzero(~np.isnan(values))
            values[known] = self._clean_values(concept, values[known], known)
            self.stays[name] = values
        if name in self.entries:
            series = self.entries[name].series
            start_second = np.fmin(np.maximum(earliest, 0), self.stays["first_hour"].to_numpy() * HOUR)
            early = series.select_measurements(series.second <= start_second[series.stay])
            on_admission = pd.Series(early.value).groupby(early.stay).last()
            if concept.is_text:
                on_admission = on_admission.map(dict(enumerate(series.categories))).astype("str")
            on_admission = on_admission.reindex(self.stays.index)
            self.stays[name] = self.stays[name].fillna(on_admission) if name in self.stays else on_admission


def _has_duration(concept: Concept, entries: Entries) -> bool:
    is_treatment = concept.kind in TREATMENT_KINDS and not concept.summed and not concept.hourly_times
    return is_treatment and (concept.hold_hours > 0 or entries.end_second is not None)


def _encode_values(values: ArrayLike, concept: Concept) -> tuple[FloatArray, tuple[str, ...]]:
    """Return float64 values with NaN for missing, and the categories that they index, if any."""
    column = pd.Series(values, copy=False)
    if not concept.is_text:
        return to_numbers(column, concept).to_numpy(), ()
    text = to_categories(column, concept)
    return np.where(text.codes < 0, np.nan, text.codes).astype(np.float64), tuple(text.categories)
