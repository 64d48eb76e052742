"""Detection of unmapped id columns. Ignoring one would merge stays or split patients."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd

from icuboost.arrays import IntArray
from icuboost.sources.table.column import Column
from icuboost.sources.table.grid import normalize_name
from icuboost.sources.table.stays import StayIndex, find_stay_values

_ID_SUFFIX_PATTERN = "(id|no|nr|num|number|key)"
_ID_NAME_PATTERNS = {
    "site": rf"(site|hospital|hosp|centre|center|clinic)({_ID_SUFFIX_PATTERN}|name|code)?",
    "stay_id": rf"(h?adm|admission|encounter|visit|episode|case|(icu|patientunit)?stay)"
    rf"{_ID_SUFFIX_PATTERN}|encounter",
    "patient_id": rf"(pat|patient|person|subject){_ID_SUFFIX_PATTERN}|mrn|pid|uniquepid",
}


def require_no_unmapped_id(stays: StayIndex) -> None:
    """Raise InputError for an unmapped id column that would group the rows differently."""
    missing_roles = {role: pattern for role, pattern in _ID_NAME_PATTERNS.items() if role not in stays.ids}
    for table in stays.iterate_tables():
        for index in table.layout.list_unmapped_indexes():
            for role, pattern in missing_roles.items():
                if re.fullmatch(pattern, normalize_name(table.layout.file.names[index])):
                    _require_same_groups(
                        role, table.select_cells(table.layout.file.get_column(index)), table.stay, stays
                    )


def _require_same_groups(role: str, column: Column, stay: IntArray, stays: StayIndex) -> None:
    ids = pd.Series(column.lowercase.mask(column.missing_mask).array.take(column.codes))
    stay_ids, conflicts = find_stay_values(ids, stay, len(stays))
    if role == "patient_id":
        if (repeated := (stay_ids.duplicated() & stay_ids.notna()).to_numpy()[stay] & ids.notna()).any():
            _raise_unmapped_id_error(role, column, int(np.argmax(repeated)), "occurs in several stays")
    elif conflicts is not None:
        first, other = conflicts
        description = f"differs from {column.quote_cell(other)} within {stays.describe_stay(stay[first])}"
        _raise_unmapped_id_error(role, column, first, description)


def _raise_unmapped_id_error(role: str, column: Column, index: int, description: str) -> NoReturn:
    column.raise_error(
        index,
        f"{description}. If it identifies the {role.removesuffix('_id')}, set "
        f"dataset.columns.{role}={column.name}; if not, list the column under `ignore` in dataset.mapping.",
    )
