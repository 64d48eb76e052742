"""A label that comes with the data: a column of the stays, or an hourly concept."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray
from icuboost.cohort.data import DEATH_HOUR, HOUR, Cohort, Exclusion, Rows, is_alive
from icuboost.cohort.derived import find_source_concepts
from icuboost.cohort.hourly import get_hourly_series
from icuboost.cohort.labels.early_warning import build_site_mask, expand_to_grid
from icuboost.cohort.labels.label_codes import check_label_codes
from icuboost.cohort.labels.labels import ConstantLabelError, Labels
from icuboost.cohort.stays import GRID_BOUND_COLUMNS, ID_COLUMNS, normalise_label_name
from icuboost.errors import InputError, format_list, require, require_choice, suggest_name

DEFAULT_HOUR = 24

_NON_OUTCOME_COLUMNS = (
    *ID_COLUMNS,
    *GRID_BOUND_COLUMNS,
    "end_hour",
    DEATH_HOUR,
    "admitted",
    "year",
    "hospital_id",
)


def list_outcome_names(cohort: Cohort) -> list[str]:
    """The labels that came with the data: hourly outcomes, and numeric stay columns that are no inputs."""
    columns = cohort.stays.select_dtypes(["number", "bool"], exclude="timedelta").columns
    names = [name for name in (*columns, *cohort.series) if name not in _NON_OUTCOME_COLUMNS]
    return [name for name in names if name not in cohort.concepts or cohort.concepts[name].outcome]


def resolve_outcome_name(cohort: Cohort, name: str) -> str:
    """Return the cohort's name for the label `name`, which may be spelled as in a file's header."""
    is_exact = name in cohort.stays or name in cohort.series
    return name if is_exact else normalise_label_name(name)


def build_outcome_labels(cohort: Cohort, name: str, at_hour: int | None, regression: bool = False) -> Labels:
    """A label is binary if all of its values are 0 or 1. `regression` allows any values."""
    cohort.require_plausible_units([name])
    is_per_stay = name in cohort.stays and name not in (*ID_COLUMNS, DEATH_HOUR)
    if is_per_stay or name in cohort.series:
        if not regression:
            values = _to_float_array(cohort.stays[name]) if is_per_stay else cohort.series[name].value
            check_label_codes(cohort, name, values)
        if is_per_stay:
            labels = _build_stay_labels(cohort, name, DEFAULT_HOUR if at_hour is None else at_hour)
        else:
            labels = _build_hourly_labels(cohort, name, at_hour)
        concept_names = (name,) if name in cohort.concepts else ()
        return replace(labels, binary=labels.binary and not regression, concept_names=concept_names)
    outcome_names = list_outcome_names(cohort)
    remedy = (
        suggest_name(name, outcome_names) if outcome_names else "Add a column with the label to the data."
    )
    raise InputError(f"task.label cannot be {name!r}, as {cohort.name} has no such outcome. {remedy}")


def select_outcome_inputs(
    cohort: Cohort, label: str, inputs: Sequence[str] | None, exclude: Sequence[str]
) -> list[str]:
    """Return `inputs`, or by default all concepts, without `exclude` and those that leak `label`."""
    for name in exclude:
        require_choice("task.exclude", name, cohort.concepts)
    leaking = find_leaking_concepts(cohort, label)
    if inputs is None:
        usable = [
            name
            for name, concept in cohort.concepts.items()
            if cohort.has_values(name) and not concept.outcome
        ]
        inputs = [name for name in usable if name not in leaking]
    elif leaking_inputs := leaking.intersection(inputs):
        raise InputError(f"{min(leaking_inputs)} would leak the label {label}. Remove it from task.inputs.")
    return [name for name in inputs if name not in exclude]


def find_leaking_concepts(cohort: Cohort, label: str) -> set[str]:
    """The label, the concepts that it is derived from, and those that are derived from it."""
    derived = {name for name in cohort.concepts if label in find_source_concepts(name, cohort.concepts)}
    return {label} | derived | find_source_concepts(label, cohort.concepts)


def _build_stay_labels(cohort: Cohort, name: str, at_hour: int) -> Labels:
    """One row for each stay that is in the unit at that hour, so that the length of a stay cannot leak."""
    values = _to_float_array(cohort.stays[name])
    candidate_rows = Rows(
        np.arange(len(values), dtype=np.int32), np.full(len(values), at_hour * HOUR, dtype=np.int32)
    )
    ended = (cohort.stays["end_hour"] < at_hour).to_numpy() | ~is_alive(cohort.stays, candidate_rows)
    not_begun = (cohort.stays["first_hour"] > at_hour).to_numpy() & ~ended
    if ended.all():
        raise InputError(
            f"{name} is predicted at hour {at_hour}, but the longest stay ends at hour "
            f"{cohort.stays['end_hour'].max():g}. Set an earlier task.at_hour."
        )
    unknown = ~np.isfinite(values) & ~ended & ~not_begun
    stay = np.flatnonzero(~(ended | not_begun | unknown)).astype(np.int32)
    exclusions = (
        Exclusion(f"ended before hour {at_hour}", int(ended.sum()), "stays"),
        Exclusion(f"record begins after hour {at_hour}", int(not_begun.sum()), "stays"),
        Exclusion(f"{name} unknown", int(unknown.sum()), "stays"),
    )
    return _create_labels(
        candidate_rows[stay], values[stay], f"{name}, predicted at hour {at_hour}", exclusions
    )


def _build_hourly_labels(cohort: Cohort, name: str, at_hour: int | None) -> Labels:
    concept = cohort.concepts[name]
    require(not concept.is_text, "task.label", name, "a number, or 0 and 1")
    series = get_hourly_series(cohort, name)
    values, grid = expand_to_grid(cohort, series, series.value, np.nan), cohort.build_hourly_rows()
    notes: tuple[str, ...] = ()
    if concept.kind == "indicator":
        with_zeros = set(cohort.stays["site"].take(np.unique(series.stay[series.value == 0])))
        if only_true := cohort.find_sites_with(name) - with_zeros:
            values[np.isnan(values) & build_site_mask(cohort, only_true)] = 0
            site_text = f" at {format_list(sorted(only_true))}" if with_zeros else ""
            notes = (f"{name} is recorded only when it is true{site_text}, so every other hour counts as 0.",)
    is_requested = np.ones(len(grid), dtype=bool) if at_hour is None else grid.second == at_hour * HOUR
    labelled = is_requested & ~np.isnan(values)
    exclusions = (
        Exclusion(f"not at hour {at_hour}", int((~is_requested).sum()), "rows"),
        Exclusion(f"{name} unknown", int((is_requested & ~labelled).sum()), "rows"),
    )
    return _create_labels(grid[labelled], values[labelled], name, exclusions, notes)


def _create_labels(
    rows: Rows, values: FloatArray, name: str, exclusions: tuple[Exclusion, ...], notes: tuple[str, ...] = ()
) -> Labels:
    if len(values) and np.ptp(values) == 0:
        raise ConstantLabelError(
            f"The label ({name}) is {values[0]:g} in all {len(values):,} rows, so there is nothing to learn. "
            "If an empty cell means 0, write the zeros."
        )
    binary = bool(np.isin(values, (0, 1)).all())
    if not binary and len(levels := np.unique(values)) == 2:
        notes = (
            *notes,
            f"The label is {levels[0]:g} or {levels[1]:g}. Recode it to 0 and 1 for classification.",
        )
    return Labels(
        rows, values, name, binary, tuple(exclusion for exclusion in exclusions if exclusion.count), notes
    )


def _to_float_array(column: pd.Series) -> FloatArray:
    if column.dtype.kind in "mM":
        raise InputError(f"task.label must be a number, or 0 and 1, but {column.name} holds times.")
    try:
        return column.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"task.label must be a number, or 0 and 1, but {column.name} holds values such as "
            f"{column.dropna().iloc[0]!r}. Recode it; for a table, use `values` in dataset.mapping."
        ) from error
