"""A table in an Excel or OpenDocument workbook: one sheet, and the sheets that continue it."""

import io
import re
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from icuboost.errors import InputError, format_list, require_choice
from icuboost.sources.table.compression import check_size
from icuboost.sources.table.grid import (
    HEADER_SEARCH_ROWS,
    MAX_EXACT_NUMBER,
    SHEET_STRIDE,
    CellGrid,
    count_expected_names,
    find_header_index,
    is_similar_row,
    normalize_name,
)
from icuboost.sources.table.notes import ReaderNotes

_SHEET_ROW_LIMITS = (65_536, 1_048_576)
# An OpenDocument duration arrives in this form if it is negative, or a day or longer.
_ISO_DURATION_PATTERN = re.compile(r"(-?)PT([0-9]+)H([0-9]{2})M([0-9.]+)S")


@dataclass(frozen=True)
class SheetSelection:
    name: str | None = None
    setting: str = "dataset.sheet"
    other: str | None = None  # the sheet that holds the dataset's other table, in the same workbook


@dataclass(frozen=True)
class _Sheet:
    name: str
    is_visible: bool
    head: list[list[str]]  # the first rows
    header_index: int  # −1 for a continuation without a header

    @property
    def header(self) -> list[str]:
        return self.head[self.header_index]

    @property
    def column_keys(self) -> list[str]:
        return sorted(normalize_name(name) for name in self.header if name.strip())

    def is_continuation_of(self, previous: _Sheet) -> bool:
        """Whether the first row resembles the data rows of `previous`."""
        first, rows = self.head[0], previous.head[previous.header_index + 1 :]
        is_compatible = len(first) <= len(previous.head[0]) and self.is_visible == previous.is_visible
        return is_compatible and 2 * sum(is_similar_row(first, row) for row in rows) > len(rows)


def read_workbook(
    contents: bytes, file: str, selection: SheetSelection, expected: Collection[str], notes: ReaderNotes
) -> CellGrid:
    if zipfile.is_zipfile(buffer := io.BytesIO(contents)) and contents.startswith(b"PK"):
        with zipfile.ZipFile(buffer) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), file)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(contents))
        if selection.name is not None:
            require_choice(selection.setting, selection.name, workbook.sheet_names)
        tables = _find_tables(workbook, file, expected)
        selected = _select_sheets(tables, file, selection, expected)
        rows = [_read_rows(workbook, sheet.name) for sheet in selected]
    except CalamineError as error:
        raise InputError(
            f"{file} cannot be read as a workbook: {error}. Save it again without a password; if it is "
            "a text file, change its suffix to .csv."
        ) from error
    if len(rows[-1]) in _SHEET_ROW_LIMITS:
        raise InputError(
            f"{file} ends at row {len(rows[-1]):,}, Excel's row limit, so it may be truncated. Export it "
            "as CSV."
        )
    notes.sheets |= {(file, sheet.name) for table in tables for sheet in table}
    notes.read_sheets |= {(file, sheet.name) for sheet in selected}
    if len(selected) > 1:
        names = format_list((sheet.name for sheet in selected), max_count=len(selected))
        notes.add_note(f"{len(selected)} sheets are read as one table.", f"{file}: read the sheets {names}.")
    return _concatenate_sheets(selected, rows)


def _read_rows(workbook: CalamineWorkbook, sheet: str, row_count: int | None = None) -> list[list]:
    return workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        skip_empty_area=False, nrows=row_count
    )


def _find_tables(workbook: CalamineWorkbook, file: str, expected: Collection[str]) -> list[list[_Sheet]]:
    """The sheets that are not empty, each with the headerless sheets that follow and continue it."""
    tables: list[list[_Sheet]] = []
    for metadata in workbook.sheets_metadata:
        if metadata.typ != SheetTypeEnum.WorkSheet:
            continue
        head = [
            [_format_cell(cell) for cell in row]
            for row in _read_rows(workbook, metadata.name, HEADER_SEARCH_ROWS)
        ]
        if not any(cell.strip() for row in head for cell in row):
            continue
        is_visible = metadata.visible == SheetVisibleEnum.Visible
        sheet = _Sheet(metadata.name, is_visible, head, find_header_index(head, expected, file))
        if (
            tables
            and count_expected_names(sheet.header, expected) < 2
            and sheet.is_continuation_of(tables[-1][0])
        ):
            tables[-1].append(replace(sheet, header_index=-1))
        else:
            tables.append([sheet])
    return tables


def _select_sheets(
    tables: list[list[_Sheet]], file: str, selection: SheetSelection, expected: Collection[str]
) -> list[_Sheet]:
    """The selected sheet's table, or else the visible ones, preferring those with `expected` names."""
    if selection.name is not None:
        tables = [table for table in tables if any(sheet.name == selection.name for sheet in table)]
    else:
        tables = [table for table in tables if table[0].is_visible]
        tables = [table for table in tables if table[0].name != selection.other] or tables
        tables = [table for table in tables if count_expected_names(table[0].header, expected)] or tables
    if not tables:
        raise InputError(
            f"{file} is empty." if selection.name is None else f"{file}, sheet {selection.name} is empty."
        )
    if any(table[0].column_keys != tables[0][0].column_keys for table in tables):
        names = format_list(table[0].name for table in tables)
        raise InputError(
            f"{file} has several sheets with different headers: {names}. Choose one with "
            f"{selection.setting}=NAME."
        )
    return [sheet for table in tables for sheet in table]


def _concatenate_sheets(sheets: list[_Sheet], rows: list[list[list]]) -> CellGrid:
    """Columns are matched by name. A sheet without a header has the order of the sheet before it."""
    names = sheets[0].header
    columns: list[list] = [[] for _ in names]
    row_numbers, sources = [], list(range(len(names)))
    for index, (sheet, sheet_rows) in enumerate(zip(sheets, rows, strict=True)):
        if index and sheet.header_index >= 0:
            sources = _match_columns(names, sheet.header)
        body = sheet_rows[sheet.header_index + 1 :]
        for column, source in zip(columns, sources, strict=True):
            column += [row[source] for row in body] if 0 <= source < len(sheet.head[0]) else [""] * len(body)
        row_numbers.append(np.arange(len(body)) + sheet.header_index + 2 + index * SHEET_STRIDE)
    return CellGrid(
        names=names,
        cells=[pa.chunked_array([list(map(_format_cell, column))], pa.string()) for column in columns],
        rows=np.concatenate(row_numbers),
        typed=[np.array([type(cell) is not str for cell in column], dtype=bool) for column in columns],
        sheets=[sheet.name for sheet in sheets] if len(sheets) > 1 else (),
    )


def _match_columns(names: list[str], header: list[str]) -> list[int]:
    """The index in `header` of each name, or −1. Equal names are matched in their order."""
    indexes: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        indexes.setdefault(normalize_name(name), []).append(index)
    return [(indexes.get(normalize_name(name)) or [-1]).pop(0) for name in names]


def _format_cell(cell: object) -> str:
    if isinstance(cell, str):
        duration = _ISO_DURATION_PATTERN.fullmatch(cell)
        return duration.expand(r"\1\2:\3:\4") if duration else cell
    if isinstance(cell, float | int) and not isinstance(cell, bool):
        if abs(cell) >= MAX_EXACT_NUMBER:
            return f"{cell:.16e}"
        return str(int(cell)) if cell % 1 == 0 else repr(cell)
    if type(cell) is date:
        return f"{cell} 00:00:00"
    return str(pd.Timedelta(cell) if isinstance(cell, timedelta) else cell)
