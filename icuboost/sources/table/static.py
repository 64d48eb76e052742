"""Stay-level columns: static concepts, groups, labels and other metadata."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.stays import GRID_BOUND_COLUMNS, normalise_label_name
from icuboost.sources.table.stays import CONFLICTING_VALUES, JoinedTable, StayIndex, find_stay_values
from icuboost.sources.table.text_columns import parse_group_names, parse_untyped_column
from icuboost.sources.table.vocabulary import GROUP_ROLES, ROLES

_RESERVED_COLUMNS = (
    *GRID_BOUND_COLUMNS,
    "end_hour",
    "death_hour",
    *(role for role in ROLES if role != "unit"),
)


class StayColumns:
    def __init__(self, stays: StayIndex) -> None:
        self.stays = stays
        self.columns: dict[str, pd.Series] = {}

    def add_column(self, name: str, values: pd.Series) -> None:
        """Add or merge the column `name`. A stay for which two sources conflict is excluded."""
        values = values if values.dtype.kind == "f" else values.astype("str")
        existing = self.columns.get(name, values)
        if existing.dtype != values.dtype:
            existing, values = existing.astype("str"), values.astype("str")
        if (conflicts := (existing != values) & existing.notna() & values.notna()).any():
            stay = int(np.argmax(conflicts))
            self.stays.exclude_selective(
                conflicts.to_numpy(),
                CONFLICTING_VALUES,
                f"Two columns give the {name} of {self.stays.describe_stay(stay)}, as {existing[stay]} and "
                f"as {values[stay]}. Remove or rename one of them.",
            )
        self.columns[name] = existing.fillna(values)

    def add_metadata_columns(self, unread: list[str]) -> None:
        """Add the non-concept columns. Those without one value per stay are listed in `unread`."""
        candidates: dict[str, list[pd.Series | None]] = {}
        headers: dict[str, str] = {}
        for table in self.stays.iterate_tables():
            layout = table.layout
            for role in (role for role in (*GROUP_ROLES, "year", "icd") if role in layout):
                column = table.select_cells(layout.get_column(role))
                values = (
                    parse_untyped_column(column) if role == "year" else pd.Series(parse_group_names(column))
                )
                if role == "environment":
                    self.add_column(role, self.stays.reduce_per_stay(column, values, table.stay))
                else:
                    candidates.setdefault(role, []).append(self._find_constant_values(values, table.stay))
            for index in layout.list_unmapped_indexes():
                name = normalise_label_name(layout.file.names[index])
                headers[name] = layout.file.names[index]
                is_reserved = name in (*_RESERVED_COLUMNS, *layout.vocabulary.concepts, *self.columns)
                candidates.setdefault(name, []).append(
                    None if is_reserved else self._read_undeclared_column(table, index)
                )
        for name, (stay_values, *duplicates) in candidates.items():
            if stay_values is not None and all(stay_values.equals(duplicate) for duplicate in duplicates):
                self.add_column(name, stay_values)
            else:
                unread.append(headers.get(name, name))

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.columns, index=self.stays.ids.index)
        if "icd" in frame:
            frame["icd"] = (
                frame["icd"].fillna("").str.upper().str.findall(r"[^\s,;|]+").map(_sort_unique_codes)
            )
        return frame

    def _read_undeclared_column(self, table: JoinedTable, index: int) -> pd.Series | None:
        column = table.select_cells(table.layout.file.get_column(index))
        # Most such columns are measurements, and comparing their texts is cheaper than parsing them.
        texts = pd.Series(np.where(column.to_cell_mask(column.missing_mask), np.nan, column.codes))
        varies = self._find_constant_values(texts, table.stay) is None
        return None if varies else self._find_constant_values(parse_untyped_column(column), table.stay)

    def _find_constant_values(self, values: pd.Series, stay: IntArray) -> pd.Series | None:
        stay_values, conflicts = find_stay_values(values, stay, len(self.stays))
        return (
            None if conflicts else stay_values if stay_values.dtype.kind == "f" else stay_values.astype("str")
        )


def find_admission_values(
    values: FloatArray, stay: IntArray, hour: FloatArray, first_hour: FloatArray
) -> tuple[pd.Series, BoolArray]:
    """Each stay's value of a static concept at `first_hour`, and a mask of the later values to keep.

    Later values are kept only for stays in which the value changes. A weight first recorded on day 2 must not
    be a feature on day 1.
    """
    early_indexes = np.flatnonzero(~(hour > first_hour[stay]))
    early_indexes = early_indexes[
        np.lexsort((values[early_indexes], np.nan_to_num(hour[early_indexes], nan=-np.inf)))
    ]
    admission_values = (
        pd.Series(values[early_indexes]).groupby(stay[early_indexes]).last().reindex(range(len(first_hour)))
    )
    changes = np.bincount(stay, values != admission_values.to_numpy()[stay], len(first_hour)) > 0
    return admission_values, changes[stay] & (hour > first_hour[stay])


def _sort_unique_codes(codes: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set(codes)))
