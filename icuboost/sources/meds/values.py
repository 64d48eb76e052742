"""Converts one shard's events to measurements in hours since admission, without look-ahead."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from icuboost.cohort.concepts import Concept
from icuboost.cohort.derived import find_source_concepts
from icuboost.cohort.misplaced_times import find_misplaced_times
from icuboost.errors import InputError
from icuboost.sources.body_weight import find_weights
from icuboost.sources.meds.events import pair_events
from icuboost.sources.meds.log import ReadLog
from icuboost.sources.meds.mapping import CodeMapping, find_unit_conversion
from icuboost.sources.meds.spans import compute_hourly_indicators, compute_hourly_means
from icuboost.sources.meds.stays import ONE_HOUR, match_events_to_stays

# Concepts with frames of stay, hour, value and, for intervals, until; amounts also have their mapped code.
# One concept may come several times.
type _ConceptFrames = Iterator[tuple[str, pd.DataFrame]]
_MEASUREMENT_COLUMNS = ["stay", "hour", "value"]


class ShardParser:
    def __init__(
        self,
        events: pd.DataFrame,
        stays: pd.DataFrame,
        mapping: CodeMapping,
        concepts: Mapping[str, Concept],
        log: ReadLog,
    ) -> None:
        self.events, self.stays = events[events["mapped"].notna()], stays
        self.mapping, self.concepts, self.log = mapping, concepts, log
        self.weights = pd.DataFrame(columns=_MEASUREMENT_COLUMNS, dtype=np.float64)

    def read_static_values(self) -> dict[str, pd.Series]:
        """Each stay's static concept values, from the events without a time."""
        static_values: dict[str, pd.Series] = {}
        for code, events in self.events[self.events["time"].isna()].groupby("mapped"):
            name = self.mapping.codes[code].concept
            if self.concepts[name].kind == "static":
                by_subject = self._read_values(code, events).groupby(events["subject_id"]).min()
                values = by_subject.reindex(self.stays["subject_id"]).set_axis(self.stays.index)
                static_values[name] = static_values[name].fillna(values) if name in static_values else values
        return static_values

    def read_measurements(self) -> _ConceptFrames:
        timed = self.events["time"].notna()
        static = [
            code for code, rule in self.mapping.codes.items() if self.concepts[rule.concept].kind == "static"
        ]
        self._count_dropped_events("without a time", ~timed & ~self.events["mapped"].isin(static))
        events = self.events[timed]
        is_span = events["mapped"].isin(list(filter(self.mapping.find_end_code, self.mapping.codes)))
        readings = self._align_to_stays(events[~is_span])
        points = dict(list(readings.groupby("mapped")))
        self._collect_weights(points)
        for code, code_events in points.items():
            values = code_events.assign(value=self._read_values(code, code_events))
            name = self.mapping.codes[code].concept
            yield (
                name,
                values[
                    [*_MEASUREMENT_COLUMNS, "mapped"] if self.concepts[name].summed else _MEASUREMENT_COLUMNS
                ],
            )
        keys = [key for key in ("subject_id", "mapped", "span_id") if key in events]
        spans = self._align_to_stays(pair_events(events[is_span], keys))
        self.log.span_count += len(spans)
        self.log.unended_span_count += int(spans["until"].isna().sum())
        yield from self._read_spans(self._add_end_hours(spans, readings))

    def _add_end_hours(self, starts: pd.DataFrame, readings: pd.DataFrame) -> pd.DataFrame:
        """With the hour `until`, and for cleaning.times=hourly also `stay_end`."""
        stay = self.stays.iloc[starts["stay"]].set_axis(starts.index)
        until = ((starts["until"] - stay["admitted"]) / ONE_HOUR).fillna(np.inf)
        if not self.concepts["urine"].hourly_times:
            return starts.assign(until=until)
        last_event = self.events.groupby("subject_id")["time"].max().reindex(stay["subject_id"])
        stay_end = (
            stay["discharged"].fillna(last_event.set_axis(starts.index)) - stay["admitted"]
        ) / ONE_HOUR
        # A span's hours would fill the gap by which the builder recognises a mistyped year.
        ends = starts[["stay"]].assign(hour=np.minimum(until, stay_end))
        times = pd.concat([part[["stay", "hour"]] for part in (ends, starts, readings)])
        is_misplaced = find_misplaced_times(
            times["stay"].to_numpy(), times["hour"].to_numpy(), "events", "Check their dates."
        )
        return starts.assign(until=until.mask(is_misplaced[: len(ends)], starts["hour"]), stay_end=stay_end)

    def _read_spans(self, spans: pd.DataFrame) -> _ConceptFrames:
        """A rate is its start's value. The amount that its end reports is known too late to be used."""
        concept_by_code = {code: rule.concept for code, rule in self.mapping.codes.items()}
        for name, concept_spans in spans.groupby(spans["mapped"].astype("str").map(concept_by_code)):
            # The builder expands intervals itself, except with cleaning.times=hourly.
            is_hourly, running = (
                "stay_end" in concept_spans,
                concept_spans[concept_spans["numeric_value"] != 0].assign(value=1.0),
            )
            running = (
                compute_hourly_indicators(running) if is_hourly else running[[*_MEASUREMENT_COLUMNS, "until"]]
            )
            for concept in self.concepts.values():
                if concept.kind == "indicator" and name in {
                    concept.name,
                    *find_source_concepts(concept.name, self.concepts),
                }:
                    yield concept.name, running
            if self.concepts[name].kind == "rate":
                rates = pd.concat(
                    [self._read_rates(code, part) for code, part in concept_spans.groupby("mapped")]
                )
                rated = concept_spans.assign(value=rates).dropna(subset="value")
                yield (
                    name,
                    compute_hourly_means(rated) if is_hourly else rated[[*_MEASUREMENT_COLUMNS, "until"]],
                )

    def _align_to_stays(self, events: pd.DataFrame) -> pd.DataFrame:
        """The events of each stay, with `stay` and `hour`."""
        event_index, stay = match_events_to_stays(events, self.stays)
        self._count_dropped_events(
            "outside an ICU stay and the week before it", np.bincount(event_index, minlength=len(events)) == 0
        )
        matched = events.iloc[event_index].reset_index(drop=True)
        return matched.assign(
            stay=stay, hour=(matched["time"] - self.stays["admitted"].to_numpy()[stay]) / ONE_HOUR
        )

    def _read_values(self, code: str, events: pd.DataFrame) -> pd.Series:
        rule = self.mapping.codes[code]
        concept = self.concepts[rule.concept]
        if rule.value is not None:
            values = pd.Series(rule.value, events.index)
        elif rule.text:
            values = events["text_value"].map(rule.text)
        elif concept.is_text:
            values = events["text_value"]
        else:
            self._count_dropped_events("without a number", events["numeric_value"].isna())
            values = self._convert_units(events, rule.unit, concept)
        if concept.is_text:
            return values.astype("str")
        return values.astype(np.float64) * (-1 if rule.subtract else 1)

    def _read_rates(self, code: str, starts: pd.DataFrame) -> pd.Series:
        """A start's unit overrides the mapping's. A bolus has no rate, and only sets the indicators."""
        rule = self.mapping.codes[code]
        concept, rates = self.concepts[rule.concept], pd.Series(np.nan, starts.index)
        starts = starts.dropna(subset="numeric_value")
        for unit, unit_starts in starts.groupby(starts["span_unit"].fillna(rule.unit or concept.unit)):
            try:
                rates[unit_starts.index] = self._convert_units(unit_starts, unit, concept)
            except InputError:
                self.log.dropped[f"rate of {concept.name} in an unknown unit"] += len(unit_starts)
                self.log.unknown_units.add(f"{concept.name} in {unit}")
        return rates

    def _convert_units(self, events: pd.DataFrame, unit: str | None, concept: Concept) -> pd.Series:
        conversion, is_per_kg = find_unit_conversion(unit, concept)
        values = pd.Series(conversion(events["numeric_value"].to_numpy()), events.index)
        if not is_per_kg or "hour" not in events:
            return values
        weight = find_weights(
            events,
            self.weights,
            self.read_static_values().get("weight", pd.Series()),
            self.concepts["weight"],
        )
        self._count_dropped_events(f"{concept.name} per kg before any body mass is known", np.isnan(weight))
        return values * weight

    def _collect_weights(self, points: Mapping[str, pd.DataFrame]) -> None:
        weights = [
            code_events[["stay", "hour"]].assign(
                value=self._convert_units(code_events, self.mapping.codes[code].unit, self.concepts["weight"])
            )
            for code, code_events in points.items()
            if self.mapping.codes[code].concept == "weight"
        ]
        self.weights = pd.concat([self.weights, *weights])

    def _count_dropped_events(self, reason: str, is_dropped: pd.Series | np.ndarray) -> None:
        self.log.dropped[reason] += int(is_dropped.sum())
