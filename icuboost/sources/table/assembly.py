"""Assembly of a cohort from the dynamic table (measurements) and the optional static table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept, ConceptKind
from icuboost.cohort.data import Cohort, Exclusion
from icuboost.cohort.misplaced_times import MISPLACED_TIME
from icuboost.errors import InputError, format_count, format_list
from icuboost.sources.body_weight import find_weights
from icuboost.sources.synthetic_ventilator import SIGNALS, UPTAKE_SIGNAL
from icuboost.sources.table.deaths import mask_later_deaths, read_death_hours
from icuboost.sources.table.declared_units import flag_misdeclared_units
from icuboost.sources.table.file import TableFile
from icuboost.sources.table.intervals import resolve_interval_columns
from icuboost.sources.table.layout import TableLayout
from icuboost.sources.table.sheet_overlap import check_sheet_overlap
from icuboost.sources.table.static import StayColumns, find_admission_values
from icuboost.sources.table.stays import StayIndex, find_stay_values
from icuboost.sources.table.time_alignment import TimeAligner
from icuboost.sources.table.unmapped_ids import require_no_unmapped_id
from icuboost.sources.table.variables import Variable, read_variables
from icuboost.sources.table.vocabulary import TIME_ROLES, Vocabulary

_MAPPING_HINT = (
    "Map an input, as in dataset.columns.lact=NAME, or add a concept with concepts.NAME.kind=continuous."
)
_MAX_LISTED_VARIABLES = 100
_BEDSIDE_SIGNALS = (
    "fio2",
    "hr",
    "map",
    "sbp",
    "resp",
    "temp",
    "vent_ind",
    "gcs",
    "peep",
    "peak",
    "tv",
    "etco2",
)


def build_table_cohort(
    dynamic: TableFile,
    static: TableFile | None,
    vocabulary: Vocabulary,
    patient_ids: str | None,
    long_gaps: str | None,
) -> Cohort:
    """`dynamic` and `static` must share one `ReaderNotes`."""
    stays = StayIndex(
        TableLayout(dynamic, vocabulary), TableLayout(static, vocabulary) if static else None, patient_ids
    )
    resolve_interval_columns(stays)
    stays.dynamic.layout.require_column("time", example="hour or time")
    check_sheet_overlap(stays)
    aligner = TimeAligner(stays, long_gaps)
    require_no_unmapped_id(stays)
    cohort = _CohortAssembler(stays, aligner, vocabulary).assemble_cohort()
    cohort = flag_misdeclared_units(cohort, vocabulary)
    stays.notes.add_unread_sheets()
    has_gas_sensor_signals = any(name in cohort.series for name in SIGNALS)
    return replace(
        cohort,
        notes=(*stays.notes.list_shared_notes(), *cohort.notes),
        private_notes=(*stays.notes.private, *cohort.private_notes),
        sensor_signals=SIGNALS if has_gas_sensor_signals else _BEDSIDE_SIGNALS,
        uptake_signal=UPTAKE_SIGNAL if UPTAKE_SIGNAL in cohort.series else None,
    )


class _CohortAssembler:
    """A row without a value does not extend its stay, so wide and long tables give the same cohort."""

    def __init__(self, stays: StayIndex, aligner: TimeAligner, vocabulary: Vocabulary) -> None:
        self.stays, self.aligner, self.vocabulary = stays, aligner, vocabulary
        self.concepts = dict(vocabulary.concepts)
        self.columns = StayColumns(stays)
        self.unread_columns: list[str] = []
        self.unread_variables: Counter[str] = Counter()  # of a long table, with their row counts
        self.is_per_kg: dict[str, list[BoolArray]] = {}
        self.found_targets: set[str] = set()
        self.series: dict[str, tuple[IntArray, pd.Series]] = {}  # row indexes and values, by concept

    def assemble_cohort(self) -> Cohort:
        self._read_static_table()
        has_static_death = "death" in self.columns.columns
        self._read_time_series()
        self.columns.add_metadata_columns(self.unread_columns)
        self._require_mapping_used()
        is_measured = self._find_measured_rows()
        hour, time_columns = self.aligner.compute_hours(is_measured)
        self._drop_misplaced_rows()
        self._resolve_static_quantities(hour, is_measured & ~self.aligner.misplaced)
        self._multiply_by_weights(hour)
        self._add_deaths(has_static_death)
        frame = pd.concat([self.stays.build_unique_ids(), time_columns, self.columns.to_frame()], axis=1)
        if "patient_id" not in self.stays.ids:
            self.stays.notes.add_note(
                "There is no patient_id, so each stay counts as its own patient, and a readmitted one can be "
                "on both sides of a split."
            )
        self._report_unread_columns()
        frame = frame[~self.stays.excluded]
        exclusions = self.stays.list_exclusions()
        return build_cohort("table", frame, self._build_measurements(hour), self.concepts, exclusions)

    def _report_unread_columns(self) -> None:
        """Names are file content, so the shared note has only counts. The private note lists every column."""
        columns = sorted(set(self.unread_columns))
        variables = [name for name, _ in self.unread_variables.most_common()]
        counts = {"column": len(columns), "variable": len(variables)}
        if columns or variables:
            names = format_list([*columns, *variables], len(columns) + _MAX_LISTED_VARIABLES)
            total = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
            self.stays.notes.add_note(f"Not read: {total}.", f"Not read: {names}. {_MAPPING_HINT}")

    def _add_deaths(self, has_static_death: bool) -> None:
        if any(concept.hourly_times for concept in self.concepts.values()):  # the paper's pipeline
            return
        columns, static = self.columns.columns, self.stays.static
        if (death_hours := read_death_hours(self.stays, self.aligner)) is not None:
            columns["death_hour"] = pd.Series(death_hours)
        if "death" in columns and columns["death"].dtype.kind == "f":
            is_per_patient = has_static_death and static is not None and self.stays.is_per_patient(static)
            columns["death"] = mask_later_deaths(
                columns["death"], self.stays, self.aligner, death_hours, is_per_patient
            )

    def _drop_misplaced_rows(self) -> None:
        misplaced, count = self.aligner.misplaced, 0
        for name, (row_indexes, values) in self.series.items() if misplaced.any() else ():
            keep = ~misplaced[row_indexes]
            self.series[name], self.is_per_kg[name] = (
                (row_indexes[keep], values[keep]),
                [np.concatenate(self.is_per_kg[name])[keep]],
            )
            count += int((~keep).sum()) * (self.concepts[name].kind != "static")
        if count:
            message = self.aligner.times.column.format_error(
                int(np.argmax(misplaced)), "is too far from the rest of its stay."
            )
            self.stays.record_exclusion(Exclusion(MISPLACED_TIME, count, "measurements"), message)

    def _read_static_table(self) -> None:
        if (table := self.stays.static) is None:
            return
        for variable in read_variables(table, self.stays, self.unread_variables):
            concept = self.concepts.get(variable.target)
            if concept is None or concept.kind == "static" or concept.outcome:
                self._add_stay_column(variable, table.stay)
            else:  # such as a stay's maximum lactate, which would leak future values
                self.unread_columns.append(f"{variable.column.name} (it has no time)")

    def _read_time_series(self) -> None:
        table, times = self.stays.dynamic, self.aligner.times
        parts: dict[str, list[tuple[IntArray, pd.Series]]] = {}
        is_untimed = np.isnan(times.second)
        for variable in read_variables(table, self.stays, self.unread_variables):
            concept = self.concepts.get(variable.target)
            if concept is not None and concept.kind == "static" and concept.is_text:
                self._add_stay_column(variable, table.stay)
            else:
                self.is_per_kg.setdefault(variable.target, []).append(variable.is_per_kg)
                parts.setdefault(variable.target, []).append((variable.row_indexes, variable.values))
        for target, pairs in parts.items():
            row_indexes, values = (
                np.concatenate([row_indexes for row_indexes, _ in pairs]),
                pd.concat([values for _, values in pairs]),
            )
            self.found_targets.add(target)
            if target in self.vocabulary.running_totals:
                self._require_single_running_total(target, [row_indexes for row_indexes, _ in pairs])
            is_input = target in self.concepts and not self.concepts[target].outcome
            if is_input or self._is_hourly_label(target, row_indexes, values):
                self.series[target] = row_indexes, values
        is_measured = self._find_measured_rows()
        is_missing_time = is_measured & is_untimed & times.column.to_cell_mask(times.column.missing_mask)
        times.column.drop_untimed_rows(
            is_missing_time, int(is_measured.sum()), "is no time, but the row has measurements. Fill it in."
        )

    def _require_single_running_total(self, name: str, parts: list[IntArray]) -> None:
        """Reject a running total with several sources in a stay: interleaved totals cannot be differenced."""
        counts = np.bincount(
            np.concatenate([np.unique(self.stays.dynamic.stay[row_indexes]) for row_indexes in parts])
        )
        if (counts > 1).any():
            raise InputError(
                f"dataset.running_totals names {name}, "
                f"but {self.stays.describe_stay(int(counts.argmax()))} has it in "
                f"several columns or variables. Map only the one with the total: dataset.columns.{name}."
            )

    def _add_stay_column(self, variable: Variable, stay: IntArray) -> None:
        self.found_targets.add(variable.target)
        self.columns.add_column(
            variable.target,
            self.stays.reduce_per_stay(variable.column, variable.values, stay[variable.row_indexes]),
        )

    def _is_hourly_label(self, name: str, row_indexes: IntArray, values: pd.Series) -> bool:
        """Store a label that is constant within stays as a stay column; any other as an outcome concept."""
        if name in self.concepts and (values == 1).all():  # such as sepsis, recorded only when it is true
            return True
        stay_values, conflicts = find_stay_values(
            values, self.stays.dynamic.stay[row_indexes], len(self.stays)
        )
        if conflicts is None:
            self.columns.add_column(name, stay_values)
            return False
        kind: ConceptKind = "indicator" if values.isin((0, 1)).all() else "continuous"
        self.concepts.setdefault(name, Concept(name=name, meaning=name, kind=kind, outcome=True))
        self.stays.notes.add_note(f"{name} changes within stays, so it is a label for each hour.")
        return True

    def _find_measured_rows(self) -> BoolArray:
        is_measured = np.zeros(len(self.stays.dynamic.stay), dtype=bool)
        for name, (row_indexes, _) in self.series.items():
            is_measured[row_indexes] |= self.concepts[name].kind != "static"
        return is_measured

    def _require_mapping_used(self) -> None:
        self.vocabulary.require_mapped_names()
        roles = {role for table in self.stays.iterate_tables() for role in table.layout.fields}
        for target in {*self.vocabulary.units} - self.found_targets - (roles & {*TIME_ROLES}):
            raise InputError(
                f"A unit is declared for {target}, which the data lack. Map it, or remove its entry in "
                "dataset.units or dataset.mapping."
            )
        for target in self.vocabulary.running_totals - self.found_targets:
            raise InputError(
                f"dataset.running_totals names {target}, which the data lack. Map it, or remove it."
            )
        if not any(
            len(row_indexes) and self.concepts[name].kind != "static"
            for name, (row_indexes, _) in self.series.items()
        ):
            layout = self.stays.dynamic.layout
            raise InputError(
                f"{layout.name} has no value of a known concept among: "
                f"{format_list(self.unread_variables or layout.file.names, 30)}. {_MAPPING_HINT} "
                "A long table needs dataset.columns.variable and .value."
            )

    def _resolve_static_quantities(self, hour: FloatArray, is_measured: BoolArray) -> None:
        stay, first_hour = self.stays.dynamic.stay, np.full(len(self.stays), np.nan)
        np.fmin.at(first_hour, stay[is_measured], np.maximum(hour[is_measured], 0))
        for name in [name for name in self.series if self.concepts[name].kind == "static"]:
            row_indexes, values = self.series.pop(name)
            admission_values, is_later = find_admission_values(
                values.to_numpy(), stay[row_indexes], hour[row_indexes], first_hour
            )
            # The static table holds the admission value, so it takes precedence over measurements.
            self.columns.columns[name] = self.columns.columns.get(name, admission_values).fillna(
                admission_values
            )
            if is_later.any():
                self.series[name] = row_indexes[is_later], values[is_later]

    def _build_measurements(self, hour: FloatArray) -> Iterator[tuple[str, Measurements]]:
        stay, excluded = self.stays.dynamic.stay, self.stays.excluded
        new_stay = np.cumsum(~excluded, dtype=np.int32) - 1
        is_wide = not self.stays.dynamic.layout.is_long
        start_hour, end_hour = self._read_intervals(hour)
        if self.stays.dynamic.layout.is_timed_by_start and end_hour is not None:
            hour = np.where(end_hour > hour, end_hour, hour)  # a period's value is known only at its end
        for name in sorted(self.series):
            row_indexes, values = self.series.pop(name)
            if excluded.any():
                row_indexes, values = row_indexes[keep := ~excluded[stay[row_indexes]]], values[keep]
            if len(row_indexes):
                concept, is_total = self.concepts[name], name in self.vocabulary.running_totals
                has_duration = _has_duration(concept)
                start = start_hour if has_duration and not concept.summed else hour
                end = end_hour[row_indexes] if has_duration and end_hour is not None else None
                measurement_stay = new_stay[stay[row_indexes]]
                yield (
                    name,
                    Measurements(
                        measurement_stay, start[row_indexes], values, end, is_total, is_wide=is_wide
                    ),
                )

    def _read_intervals(self, hour: FloatArray) -> tuple[FloatArray, FloatArray | None]:
        """Each row's start and end in hours since admission, parsed only if they are used."""
        aligner, layout, end_hour = self.aligner, self.stays.dynamic.layout, None
        durations = (
            len(row_indexes) and _has_duration(self.concepts[name])
            for name, (row_indexes, _) in self.series.items()
        )
        if not layout.is_timed_by_start and not any(durations):
            return hour, None
        if "end_time" in layout:
            end_hour = aligner.to_hours(aligner.read_row_bounds("end_time"))
        if aligner.row_starts is not None:
            hour = np.where(np.isnan(aligner.row_starts), hour, aligner.to_hours(aligner.row_starts))
        return hour, end_hour

    def _multiply_by_weights(self, hour: FloatArray) -> None:
        """Convert per-kg doses. A stay without a weight is excluded: a dropped dose would read as no dose."""
        for drug, (row_indexes, values) in self.series.items():
            if (is_per_kg := np.concatenate(self.is_per_kg[drug])).any():
                is_per_kg &= values.to_numpy() > 0
                stay, weight = (
                    self.stays.dynamic.stay[row_indexes],
                    self._find_dose_weights(row_indexes, hour),
                )
                lacks_weight = np.isin(np.arange(len(self.stays)), stay[is_per_kg & np.isnan(weight)])
                self.stays.exclude_selective(
                    lacks_weight,
                    "doses per kg without a weight",
                    f"{drug} is given per kg, but there is no plausible weight before the first dose for "
                    f"{format_list(map(self.stays.describe_stay, np.flatnonzero(lacks_weight).tolist()), 3)}"
                    ". Add it to dataset.static.",
                    at_risk_count=len(np.unique(stay[is_per_kg])),
                )
                self.series[drug] = row_indexes, values * np.where(is_per_kg, weight, 1)

    def _find_dose_weights(self, row_indexes: IntArray, hour: FloatArray) -> FloatArray:
        """The weight in kg at `row_indexes`: the admission weight, or else the latest one so far."""
        stay, concept = self.stays.dynamic.stay, self.concepts["weight"]
        static = self.columns.columns.get("weight", pd.Series(np.nan, self.stays.ids.index))
        rows, values = self.series.get("weight", (row_indexes[:0], pd.Series(dtype=np.float64)))
        weights = pd.DataFrame({"stay": stay[rows], "hour": hour[rows], "value": values.to_numpy()})
        weights = weights[~static.between(*concept.bounds).to_numpy()[stay[rows]]]
        doses = pd.DataFrame(
            {"stay": stay[row_indexes], "hour": np.nan_to_num(hour[row_indexes], nan=np.inf)}
        )
        return find_weights(doses, weights, static, concept)


def _has_duration(concept: Concept) -> bool:
    is_treatment = concept.kind in ("rate", "indicator") and not concept.outcome
    return (is_treatment or concept.summed) and not concept.hourly_times
