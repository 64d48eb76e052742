"""Reading of one CSV, TSV, Excel or Parquet file, optionally compressed."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from icuboost.arrays import BoolArray, IntArray
from icuboost.errors import InputError, format_list
from icuboost.sources.table.column import Column, FileContext, build_column
from icuboost.sources.table.compression import check_size, read_contents
from icuboost.sources.table.delimited import read_delimited_file
from icuboost.sources.table.grid import SHEET_STRIDE, CellGrid, check_column_count
from icuboost.sources.table.headers import find_repeated_headers
from icuboost.sources.table.notes import ReaderNotes
from icuboost.sources.table.numbers import detect_decimal_mark
from icuboost.sources.table.read_options import ReadOptions
from icuboost.sources.table.text_columns import parse_identifiers, parse_untyped_column
from icuboost.sources.table.workbook import SheetSelection, read_workbook

_PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READ_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)
_SUMMARY_ROW_PATTERN = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|count):?")
_UNDERLINE_PATTERN = re.compile(r"[-= ]*")  # SQL clients underline the header
_MAX_FOOTER_ROWS = 20
_BYTES_PER_CELL = 4  # a lower bound for a decoded Parquet file


class TableFile:
    """The data rows of a file, without titles, empty rows, repeated headers and footers."""

    def __init__(
        self,
        grid: CellGrid,
        file: str,
        options: ReadOptions,
        notes: ReaderNotes,
        expected: Collection[str] = (),
    ) -> None:
        self.context = FileContext(file, options, notes, cache(self._infer_decimal_mark), grid.sheets)
        self.names = [" ".join(name.split()) for name in grid.names]
        self._grid = grid
        if grid.separator or grid.typed:
            self.filter_rows(self._find_data_rows(expected))
        elif all(map(_is_text, grid.cells)):  # concatenated text files that were converted to Parquet
            filled = replace(grid, cells=[cells.fill_null("") for cells in grid.cells])
            self.filter_rows(
                ~np.isin(np.arange(len(self)), find_repeated_headers(filled, self.context, expected))
            )
        if grid.single_cell_rows and len(
            single_cell_rows := self._grid.rows[np.isin(self._grid.rows, grid.single_cell_rows)]
        ):
            raise InputError(
                f"{file}, row {single_cell_rows[0]}: there is one cell, but the header has "
                f"{len(self.names)}. Remove the row, or separate its cells by {grid.separator!r}."
            )
        if not len(self):
            raise InputError(f"{file} has no rows below its header ({format_list(self.names)}).")

    def __len__(self) -> int:
        return len(self._grid.rows)

    def get_column(self, index: int, rows: slice = slice(None)) -> Column:
        grid, name = self._grid, self.names[index]
        typed = grid.typed[index][rows] if grid.typed else None
        try:
            return build_column(self.context, name, grid.rows[rows], grid.cells[index][rows], typed)
        except pa.ArrowException as error:
            raise InputError(
                f"{self.context.file}, column {name}: {grid.cells[index].type} is neither text, a number "
                "nor a time. Remove the column, or list it under `ignore` in dataset.mapping."
            ) from error

    def are_columns_equal(self, first_index: int, second_index: int) -> bool:
        return self._grid.cells[first_index].equals(self._grid.cells[second_index])

    def to_frame(self, ids: Collection[str] = ()) -> pd.DataFrame:
        """The named columns: numeric where every cell is unambiguously a number, but `ids` always as text."""
        columns: dict[str, pd.Series] = {}
        for index, name in enumerate(self.names):
            if name in columns and not self.are_columns_equal(self.names.index(name), index):
                raise InputError(f"{self.context.file} has two columns named {name}. Rename or remove one.")
            if name:
                column = self.get_column(index)
                values = pd.Series(parse_identifiers(column)) if name in ids else parse_untyped_column(column)
                columns[name] = values if values.dtype.kind == "f" else values.astype("str")
        return pd.DataFrame(columns)

    def filter_rows(self, mask: BoolArray) -> None:
        if not mask.all():
            grid, arrow_mask = self._grid, pa.array(mask)
            cells = [cells.filter(arrow_mask) for cells in grid.cells]
            typed = grid.typed and [typed[mask] for typed in grid.typed]
            self._grid = replace(grid, cells=cells, rows=grid.rows[mask], typed=typed)

    def _find_data_rows(self, expected: Collection[str]) -> BoolArray:
        keep = np.ones(len(self), dtype=bool)
        keep[self._find_empty_rows()] = False
        keep[find_repeated_headers(self._grid, self.context, expected)] = False
        if len(self) and all(_UNDERLINE_PATTERN.fullmatch(cells[0].as_py()) for cells in self._grid.cells):
            keep[0] = False
        rows = np.flatnonzero(keep)
        sheet_starts = np.searchsorted(self._grid.rows, np.arange(1, len(self._grid.sheets)) * SHEET_STRIDE)
        for sheet_rows in np.split(rows, np.searchsorted(rows, sheet_starts)):
            for index in takewhile(self._is_footer, sheet_rows[: -_MAX_FOOTER_ROWS - 1 : -1]):
                keep[index] = False
                location = f"{self.context.file}, {self.context.describe_row(self._grid.rows[index])}"
                self.context.notes.add_count(1, "row", "left out as a footer", location)
        return keep

    def _is_footer(self, index: int) -> bool:
        texts = [cells[index].as_py().strip() for cells in self._grid.cells]
        filled = [text for text in texts if text]
        is_comment = len(filled) == 1 and (len(texts) > 2 or " " in filled[0])
        return is_comment or _SUMMARY_ROW_PATTERN.fullmatch(texts[0]) is not None

    def _find_empty_rows(self) -> IntArray:
        """Each column is compared only where the earlier ones are empty."""
        rows = np.arange(len(self))
        for cells in self._grid.cells:
            if len(rows):
                candidates = cells if len(rows) == len(self) else cells.take(rows)
                rows = rows[pc.equal(pc.utf8_trim(candidates, " \t\u00a0\ufeff"), "").to_numpy()]
        return rows

    def _infer_decimal_mark(self) -> str | None:
        indexes = (index for index, cells in enumerate(self._grid.cells) if _is_text(cells))
        marks = {detect_decimal_mark(self.get_column(index)) for index in indexes} - {None}
        if not marks and self._grid.separator == ",":
            return "point" if not any(_has_numeric_comma(cells) for cells in self._grid.cells) else None
        return marks.pop() if len(marks) == 1 else None


def read_table_file(
    path: Path,
    options: ReadOptions = ReadOptions(),  # noqa: B008  (it is frozen)
    *,
    expected: Collection[str] = (),
    sheet: SheetSelection = SheetSelection(),  # noqa: B008  (it is frozen)
    notes: ReaderNotes | None = None,
) -> TableFile:
    """The suffix of `path` selects the format. `expected` column names locate the header below a title."""
    file, notes = str(path) if sheet.name is None else f"{path}, sheet {sheet.name}", notes or ReaderNotes()
    if path.is_dir():
        raise InputError(f"{path} is a directory. Pass the path of one CSV, TSV, Excel or Parquet file.")
    try:
        contents, name = read_contents(path)
        suffix = PurePath(name).suffix.lower()
        if suffix in _WORKBOOK_SUFFIXES:
            grid = read_workbook(contents, str(path), sheet, expected, notes)
            file = str(path) if grid.sheets else file
        elif sheet.name is not None:
            raise InputError(f"{path} is not a workbook, so it has no sheets. Unset {sheet.setting}.")
        elif suffix in _PARQUET_SUFFIXES:
            grid = _read_parquet(contents, file)
        else:
            grid = read_delimited_file(contents, file, options, expected)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except _READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(
            f"{path} cannot be read: {reason}. Check that it is complete and its suffix matches its format."
        ) from error
    return TableFile(grid, file, options, notes, expected)


def _read_parquet(contents: bytes, file: str) -> CellGrid:
    source = parquet.ParquetFile(pa.BufferReader(contents))
    check_column_count(len(source.schema_arrow), file)
    metadata = source.metadata
    encoded_bytes = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    check_size(max(encoded_bytes, metadata.num_rows * metadata.num_columns * _BYTES_PER_CELL), file)
    table = source.read()
    return CellGrid(table.column_names, table.columns, np.arange(1, table.num_rows + 1))


def _is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def _has_numeric_comma(cells: pa.ChunkedArray) -> bool:
    return pc.any(pc.match_substring_regex(cells, r"^ *-?[0-9]+,[0-9]+ *$")).as_py()
