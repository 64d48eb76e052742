"""An export's stays, from its static table and an extra one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from icuboost.cohort.stays import ID_COLUMNS, as_ids
from icuboost.errors import InputError, format_list, suggest_name
from icuboost.sources.ricu.files import STATIC_FILE, index_by_stay
from icuboost.sources.table.file import read_table_file
from icuboost.sources.table.grid import normalize_name
from icuboost.sources.table.numbers import parse_numbers
from icuboost.sources.table.read_options import ReadOptions

# Both hold ICD-10 blocks; the second's come from ICD-9 codes.
_ICD_BLOCK_COLUMNS = ("icd10_blocks", "icd9_blocks")
_TRUE_OR_NULL_COLUMNS = {"death_icu": "death"}
# The stay columns that an extra table supplies by default, and their names in eICU's patient table.
_EICU_NAMES = {
    "stay_id": "patientunitstayid",
    "patient_id": "uniquepid",
    "site": "hospitalid",
    "ward": "unittype",
    "adm": "unitadmitsource",
    "year": "hospitaldischargeyear",
}
_STAY_COLUMNS = (*_EICU_NAMES, "environment", "insurance", "admitted")
_NUMERIC_COLUMNS = {"age", "weight", "height", "year"}


@dataclass(frozen=True)
class ExtraTable:
    path: Path
    options: ReadOptions

    def read_columns(self, columns: Mapping[str, str]) -> tuple[pd.DataFrame, list[str]]:
        """The columns of `columns` and the usual ones under the stays' names, and the other headers."""
        aliases = {name: [name, _EICU_NAMES.get(name, name)] for name in _STAY_COLUMNS}
        aliases |= {name: [column] for name, column in columns.items()}
        file = read_table_file(self.path, self.options, expected=aliases["stay_id"])
        headers = {normalize_name(header): header for header in file.names}
        header_by_name = {
            name: headers[keys[0]]
            for name, candidates in aliases.items()
            if (keys := [key for key in map(normalize_name, candidates) if key in headers])
        }
        if "stay_id" not in header_by_name:
            raise InputError(
                f"{self.path} has no column {' or '.join(aliases['stay_id'])}. Name the one with "
                f"the export's stay ids in dataset.columns.stay_id. It has: {format_list(file.names)}."
            )
        frame = file.to_frame(ids=[header_by_name[name] for name in ID_COLUMNS if name in header_by_name])
        table = pd.DataFrame({name: frame[header] for name, header in header_by_name.items()})
        for name in header_by_name.keys() & _NUMERIC_COLUMNS:
            table[name] = parse_numbers(file.get_column(file.names.index(header_by_name[name])))
        return table, [header for header in file.names if header not in header_by_name.values()]


def join_static_tables(
    tables: Mapping[str, pd.DataFrame],
    extra: ExtraTable | None,
    columns: Mapping[str, str],
    dropped: Counter[tuple[str, str]],
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each export's static table with `columns` and the extra table's columns, and private notes."""
    extra_table, unread = extra.read_columns(columns) if extra else (pd.DataFrame(), [])
    static_columns = {column for table in tables.values() for column in table}
    for name, column in columns.items():
        if name not in extra_table and column not in static_columns and not (name == "stay_id" and extra):
            raise InputError(
                f"dataset.columns.{name}={column} is not a column of {STATIC_FILE} or of dataset.static. "
                + suggest_name(column, static_columns)
            )
    tables = {
        export: table.assign(**{name: table[column] for name, column in columns.items() if column in table})
        for export, table in tables.items()
    }
    if not extra:
        return tables, []
    extra_table = index_by_stay(extra_table, extra.path, dropped)
    export = _find_matching_export(tables, extra_table, extra.path)
    # A stay whose patient is unknown could be in both the train and test sets.
    matched = tables[export][tables[export].index.isin(extra_table.index)]
    joined = matched.drop(columns=extra_table.columns, errors="ignore").join(extra_table)
    dropped["not in dataset.static", "stays"] += len(tables[export]) - len(matched)
    note = f"Not read from dataset.static (see dataset.columns): {format_list(unread, len(unread))}."
    return {**tables, export: joined}, [note] if unread else []


def build_stays(static: pd.DataFrame, export: str, prefixed: bool) -> tuple[pd.DataFrame, list[str]]:
    """The stays, and the list columns that were left out. By default the export is the site."""
    stays, prefix = static.reset_index(), f"{export}:" if prefixed else ""
    ids = {name: as_ids(stays[name]) for name in ID_COLUMNS if name in stays}
    patient_id = ids["patient_id"].fillna("stay " + ids["stay_id"]) if "patient_id" in ids else ids["stay_id"]
    site = (prefix + ids["site"]).fillna(export) if "site" in ids else export
    stays = stays.assign(
        stay_id=prefix + ids["stay_id"],
        patient_id=prefix + patient_id,
        site=site,
        environment=prefix + ids["environment"].fillna("unknown") if "environment" in ids else site,
    )
    for column, name in _TRUE_OR_NULL_COLUMNS.items():
        if column in stays and name not in stays:
            outcome = stays.pop(column).astype("Float64")
            stays[name] = (outcome.fillna(0) if outcome.notna().any() else outcome).astype(np.float64)
    if "death" in stays and stays["death"].dropna().eq(1).all() and stays["death"].notna().any():
        stays["death"] = stays["death"].notna().astype(np.float64)  # ricu writes true or null
    if blocks := [stays.pop(column) for column in _ICD_BLOCK_COLUMNS if column in stays]:
        stays["icd"] = pd.Series(
            [_merge_icd_blocks(lists) for lists in zip(*blocks, strict=True)], dtype=object
        )
    objects = [name for name in stays if name != "icd" and stays[name].dtype == object]
    list_columns = [name for name in objects if stays[name].map(pd.api.types.is_list_like).any()]
    return stays.drop(columns=list_columns), list_columns


def _find_matching_export(tables: Mapping[str, pd.DataFrame], extra: pd.DataFrame, file: Path) -> str:
    """The export whose stays are mostly in the extra table. Another may share a few ids by chance."""
    exports = [name for name, table in tables.items() if table.index.isin(extra.index).mean() > 0.5]
    if len(exports) == 1:
        return exports[0]
    if exports:
        raise InputError(
            f"The stay ids of {file} match each of {format_list(exports)}, so its export is "
            f"ambiguous. Move its columns into that export's {STATIC_FILE}."
        )
    raise InputError(
        f"{file} lacks most stays of {format_list(tables)}. Check dataset.static and dataset.columns.stay_id."
    )


def _merge_icd_blocks(lists: Sequence[object]) -> tuple[str, ...]:
    blocks = {block for values in lists if isinstance(values, np.ndarray) for block in values}
    return tuple(sorted(block for block in blocks if isinstance(block, str)))
