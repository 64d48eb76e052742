"""The window features of the anchor paper, for all five kinds of concept."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from joblib import cpu_count

from icuboost.arrays import FloatArray, State
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Rows, Series
from icuboost.cohort.hourly import find_latest_values, get_hourly_series, get_static_values
from icuboost.cohort.windows import CONTINUOUS_SUMMARIES, Spans, Windows

TIME_FEATURE = "time__hours"

_NUMERIC_SUMMARIES = {
    "continuous": CONTINUOUS_SUMMARIES,
    "indicator": ("now", "hours", "any"),
    "rate": ("rate",),
    "categorical": ("observed_hours",),
    "static": ("value",),
}
_TEXT_SUMMARIES = {"categorical": ("now", "mode"), "static": ("value",)}
_MAX_THREADS = 4  # the kernels are bound by memory
_BATCH_ROWS = 1 << 17  # keeps the working arrays small beside the table


@dataclass(frozen=True)
class WindowRecipe:
    """Summaries of each concept over the hours t − window_hours + 1 … t, cut at the stay's first hour."""

    concepts: tuple[Concept, ...]
    window_hours: int

    @classmethod
    def from_cohort(cls, cohort: Cohort, inputs: Sequence[str], window_hours: int) -> Self:
        """Build the recipe for `inputs`, storing the categories that they have in `cohort`."""
        return cls(
            tuple(_add_observed_categories(cohort.concepts[name], cohort) for name in inputs), window_hours
        )

    def features(self, cohort: Cohort, rows: Rows) -> pd.DataFrame:
        """The numeric columns as views of one float32 block, and then the categorical ones."""
        cohort.require_plausible_units(concept.name for concept in self.concepts)
        names = [_list_numeric_names(concept) for concept in self.concepts]
        edges = np.cumsum([1, *map(len, names)])
        block = np.empty((edges[-1], len(rows)), dtype=np.float32)
        codes = {
            f"{concept.name}__{summary}": (np.empty(len(rows), np.int32), concept.categories)
            for concept in self.concepts
            if concept.is_text
            for summary in _TEXT_SUMMARIES[concept.kind]
        }

        def fill_concept(part: Cohort, spans: Spans, batch: slice, index: int) -> None:
            concept, out = self.concepts[index], block[edges[index] : edges[index + 1], batch]
            if not concept.is_text:
                _fill_numeric_features(concept, part, spans, out)
                return
            for summary, values in _compute_categorical_features(concept, part, spans, out).items():
                codes[f"{concept.name}__{summary}"][0][batch] = values

        with ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
            for start in range(0, len(rows), _BATCH_ROWS):
                batch = slice(start, start + _BATCH_ROWS)
                part, spans = self._prepare_batch(cohort, rows[batch])
                block[0, batch] = spans.hour
                list(pool.map(partial(fill_concept, part, spans, batch), range(len(self.concepts))))
        columns = [TIME_FEATURE, *(name for group in names for name in group)]
        categorical = {
            name: pd.Categorical.from_codes(values, pd.Index(categories, dtype="str"))
            for name, (values, categories) in codes.items()
        }
        return pd.DataFrame(block.T, columns=columns, copy=False).assign(**categorical)

    def _prepare_batch(self, cohort: Cohort, rows: Rows) -> tuple[Cohort, Spans]:
        """Return the slice of `cohort` that contains `rows`, and their windows within it."""
        first = rows.stay.min()
        part, stay = cohort.slice_stays(int(first), int(rows.stay.max()) + 1), rows.stay - first
        hour = (rows.second // HOUR).astype(np.int32)
        recorded_hours = hour - part.stays["first_hour"].to_numpy(np.int32)[stay] + 1
        return part, Spans(stay, hour, np.clip(recorded_hours, 1, self.window_hours))

    def to_state(self) -> State:
        concepts = [concept.to_state() for concept in self.concepts]
        return {"concepts": concepts, "window_hours": self.window_hours}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(tuple(Concept(**fields) for fields in state["concepts"]), int(state["window_hours"]))


def apply_log_transform(values: FloatArray, concept: Concept) -> FloatArray:
    """ln(value + log_offset) where the concept has an offset, else the values themselves."""
    return values if concept.log_offset is None else np.log(values + concept.log_offset)


def _clip_values(values: FloatArray, concept: Concept) -> FloatArray:
    """Only under cleaning.values=clip. Otherwise each value is plausible, and an hour's sum has no limit."""
    return np.clip(values, *concept.bounds) if concept.clipped else values


def _add_observed_categories(concept: Concept, cohort: Cohort) -> Concept:
    if not concept.is_text:
        return concept
    categories = set(concept.categories)
    if concept.name in cohort.series:
        categories.update(cohort.series[concept.name].categories)
    if concept.kind == "static" and concept.name in cohort.stays:
        categories.update(cohort.stays[concept.name].dropna().unique())
    return replace(concept, categories=tuple(sorted(categories)))


def _list_numeric_names(concept: Concept) -> list[str]:
    if concept.kind == "static" and concept.is_text:
        return []
    return [f"{concept.name}__{summary}" for summary in _NUMERIC_SUMMARIES[concept.kind]]


def _fill_numeric_features(concept: Concept, cohort: Cohort, spans: Spans, out: FloatArray) -> None:
    if concept.kind == "static":
        values = get_static_values(cohort, concept.name, Rows(spans.stay, spans.hour * HOUR))
        out[0] = apply_log_transform(_clip_values(values, concept), concept)
        return
    series = get_hourly_series(cohort, concept.name)
    windows, values = Windows(series, spans), _clip_values(series.value, concept)
    if concept.kind == "continuous":
        windows.fill_summaries(apply_log_transform(values, concept), out)
    elif concept.kind == "rate":
        out[0] = apply_log_transform(windows.compute_sums(values) / spans.width, concept)
    else:
        out[0] = windows.get_current_values(values, missing=0.0)
        out[1] = windows.compute_sums(values)
        out[2] = out[1] > 0


def _compute_categorical_features(
    concept: Concept, cohort: Cohort, spans: Spans, out: FloatArray
) -> dict[str, FloatArray]:
    """The codes of the concept's categorical columns; its count of observed hours goes into `out`."""
    categories = pd.Index(concept.categories, dtype="str")
    series = _recode_categories(get_hourly_series(cohort, concept.name), categories)
    if concept.kind == "static":
        return {"value": _get_static_codes(concept, categories, cohort, series, spans)}
    windows = Windows(series, spans)
    out[0] = windows.count
    return {
        "now": windows.get_current_values(series.value, missing=-1.0),
        "mode": windows.compute_modes(series.value),
    }


def _recode_categories(series: Series, categories: pd.Index) -> Series:
    """Recode `series` to the recipe's `categories`. An unseen category counts as not measured."""
    codes = categories.get_indexer(pd.Index(series.categories, dtype="str"))[series.value.astype(np.intp)]
    return replace(series, value=codes.astype(np.float64)).select_measurements(codes >= 0)


def _get_static_codes(
    concept: Concept, categories: pd.Index, cohort: Cohort, series: Series, spans: Spans
) -> FloatArray:
    measured = np.nan_to_num(find_latest_values(series, Rows(spans.stay, spans.hour * HOUR)), nan=-1)
    if concept.name not in cohort.stays:
        return measured
    on_admission = categories.get_indexer(cohort.stays[concept.name])[spans.stay]
    return np.where(on_admission >= 0, on_admission, measured)
