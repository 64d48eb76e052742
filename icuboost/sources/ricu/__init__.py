"""Exports of the R package ricu, and YAIB's cohorts: Parquet files in one directory, or in one per site."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Exclusion
from icuboost.errors import InputError, format_list
from icuboost.sources.ricu.columns import ColumnRule
from icuboost.sources.ricu.export import LABEL_COLUMN, RicuExport
from icuboost.sources.ricu.files import STATIC_FILE, find_export_directories, read_stay_table
from icuboost.sources.ricu.stays import ExtraTable, join_static_tables
from icuboost.sources.running_totals import check_running_totals


def load_ricu(
    path: Path,
    concepts: Mapping[str, Concept],
    extra: ExtraTable | None,
    columns: Mapping[str, str],
    shift_hours: bool,
    running_totals: Collection[str],
) -> Cohort:
    """With several exports, ids get their directory's name as a prefix, since each database counts from 1.

    `columns` names the static column that holds a stay's site, its patient_id and so on.
    """
    directories = find_export_directories(path)
    dropped: Counter[tuple[str, str]] = Counter()
    tables = {directory.name: read_stay_table(directory / STATIC_FILE, dropped) for directory in directories}
    tables, private_notes = join_static_tables(tables, extra, columns, dropped)
    exports = [
        RicuExport(directory, tables[directory.name], concepts, len(directories) > 1, shift_hours, dropped)
        for directory in directories
    ]
    check_running_totals(running_totals, concepts, {name for export in exports for name in export.rules})
    stays = pd.concat([export.stays for export in exports], ignore_index=True)
    if hourly := [export.outcomes for export in exports if export.outcomes]:
        if LABEL_COLUMN in stays:
            raise InputError(
                f"In {path}, some outcomes are hourly and some are per stay. "
                "Set dataset.path to one cohort's directory."
            )
        binary = all(file.read_column(LABEL_COLUMN).isin([0, 1]).all() for file in hourly)
        label = Concept(
            LABEL_COLUMN, "the cohort's outcome", "indicator" if binary else "continuous", outcome=True
        )
        concepts = {**concepts, LABEL_COLUMN: label}
    notes = _build_notes(exports)
    if without_ids := [name for name, table in tables.items() if "patient_id" not in table]:
        notes.append(
            f"No patient ids in {format_list(without_ids)}: each stay counts as its own patient, so a "
            "readmitted one can be on both sides of a split. dataset.static can add them."
        )
    measurements = _read_measurements(exports, concepts, running_totals)
    cohort = build_cohort("ricu", stays, measurements, concepts, (), notes, private_notes)

    # A stay that ends within [23, 24) has a row at hour 24, but is no longer in the unit then.
    discharged = pd.concat([export.stays["stay_id"][export.is_discharged] for export in exports])
    end_hour = cohort.stays["end_hour"] - cohort.stays["stay_id"].isin(discharged) / HOUR
    exclusions = [Exclusion(reason, count, unit) for (reason, unit), count in dropped.items() if count]
    return replace(
        cohort,
        stays=cohort.stays.assign(end_hour=end_hour),
        exclusions=(*exclusions, *cohort.exclusions),
        time_resolution_seconds=max(export.interval_seconds for export in exports),
    )


def _read_measurements(
    exports: Sequence[RicuExport], concepts: Mapping[str, Concept], running_totals: Collection[str]
) -> Iterator[tuple[str, Measurements]]:
    """One concept of every site at a time; a whole export may not fit in memory."""
    starts = np.cumsum([0, *(len(export.stays) for export in exports)])
    for name, concept in concepts.items():
        parts = {
            start: export.read_measurements(name)
            for export, start in zip(exports, starts, strict=False)
            if name in export.rules
        }
        if parts:
            stay = np.concatenate(
                [np.where(part["stay"] < 0, -1, part["stay"] + start) for start, part in parts.items()]
            )
            hour = np.concatenate([part["hour"] for part in parts.values()])
            values = pd.concat([part["value"] for part in parts.values()])
            # An entry that ends when it starts is not held: a blank hour of an export means no treatment.
            end_hour = hour if concept.kind in ("rate", "indicator") and not concept.summed else None
            yield name, Measurements(stay, hour, values, end_hour, running_total=name in running_totals)


def _build_notes(exports: Sequence[RicuExport]) -> list[str]:
    notes = []
    if any(export.rules.get("spo2") == [ColumnRule("o2sat")] for export in exports):
        notes.append("ricu's o2sat is read as spo2, although it also holds some blood-gas values.")
    if unread := sorted({name for export in exports for name in export.unread}):
        notes.append(f"Columns that are not concepts, and were not read: {format_list(unread, len(unread))}.")
    notes += [
        f"The interval of {export.dynamic.path.parent.name} is {export.interval_seconds / 60:g} minutes, "
        "and each time was moved to the end of its interval."
        for export in exports
        if export.interval_seconds not in (0, HOUR)
    ]
    return notes
