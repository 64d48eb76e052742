"""Parsing of delimited text files. All cells are read as strings."""

import csv
import io
from collections import Counter, deque
from collections.abc import Collection, Sequence
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from icuboost.errors import InputError
from icuboost.sources.table.dialect import Dialect, detect_dialect, parse_records
from icuboost.sources.table.grid import HEADER_SEARCH_ROWS, CellGrid, find_header_index, is_similar_row
from icuboost.sources.table.read_options import ReadOptions

_HEAD_BYTES = 2**20
_BLOCK_BYTES = 2**24  # also the maximum row size


def read_delimited_file(
    contents: bytes, file: str, options: ReadOptions, expected: Collection[str]
) -> CellGrid:
    contents = _to_utf8(contents, file, options)
    head_text = contents[:_HEAD_BYTES].decode(errors="ignore")
    dialect = detect_dialect(head_text, options.separator, expected)
    lines = io.StringIO(head_text, newline="")
    try:
        head = [
            (record, lines.tell()) for record in islice(parse_records(lines, dialect), HEADER_SEARCH_ROWS)
        ]
    except csv.Error as error:
        raise InputError(f"{file} is not a table, or a quotation mark is never closed: {error}.") from error
    header_index = find_header_index([record for record, _ in head], expected, file)
    names, header_end = head[header_index]
    if len(names) < 2:
        raise InputError(
            f"{file} seems to have one column, {names[0][:60]!r}. Separate its columns by commas, "
            "semicolons, tabs or pipes, and set dataset.separator accordingly."
        )
    names = _match_header_width(names, [record for record, _ in head[header_index + 1 :]])
    body = pa.py_buffer(contents)[len(head_text[:header_end].encode()) :]
    parse_options = {
        "delimiter": dialect.separator,
        "quote_char": dialect.quote,
        "escape_char": dialect.escape or False,
    }
    grid = _BodyParser(file, names, parse_options, header_index + 2, options.short_rows == "pad").read_grid(
        body
    )
    line_count = max(contents.count(b"\n"), contents.count(b"\r")) + (contents[-1] not in b"\r\n")
    if line_count > header_index + 1 + len(grid.rows):
        _require_closed_quotes(grid, file, body, dialect)
    return grid


def _to_utf8(contents: bytes, file: str, options: ReadOptions) -> bytes:
    encoding, setting = options.encoding, options.encoding_setting
    remedy = f"Set its encoding, such as {setting}=cp1252, {setting}=utf-16 or {setting}=utf-8."
    try:
        text = contents.decode(encoding)
    except UnicodeError as error:
        row = contents.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{file}, row {row}: the text is not {encoding}. {remedy}") from error
    if "\0" in text:
        raise InputError(f"{file} is not a table in {encoding} text. {remedy}")
    return text.removeprefix("\ufeff").encode(errors="replace")


def _match_header_width(names: list[str], data_records: Sequence[list[str]]) -> list[str]:
    """Reconcile a trailing separator that only the header, or only the data rows, have."""
    widths = Counter(len(record) for record in data_records if len(record) > 1)
    width = widths.most_common(1)[0][0] if widths else len(names)
    if width < len(names):
        return names if any(name.strip() for name in names[width:]) else names[:width]
    is_padding = not any(cell.strip() for record in data_records for cell in record[len(names) :])
    return names + [""] * (width - len(names)) if is_padding and len(widths) == 1 else names


class _BodyParser:
    """Parses the rows below the header."""

    def __init__(self, file: str, names: list[str], parse_options: dict, first_row: int, pad: bool) -> None:
        self.file, self.names, self.parse_options, self.first_row, self.pad = (
            file,
            names,
            parse_options,
            first_row,
            pad,
        )
        self.padded_rows: dict[int, str] = {}
        self.single_cell_rows: list[int] = []
        self.invalid_row: arrow_csv.InvalidRow | None = None

    def read_grid(self, body: pa.Buffer) -> CellGrid:
        table = self._parse_rows(body if body.size else pa.py_buffer(b"\n"))
        order = np.arange(table.num_rows + len(self.padded_rows))
        if self.padded_rows:
            padded_indexes = np.fromiter(self.padded_rows, np.int64) - 1
            parts = [table, self._parse_rows(pa.py_buffer("\n".join(self.padded_rows.values()).encode()))]
            table = pa.concat_tables(parts).take(
                np.argsort(np.append(np.delete(order, padded_indexes), padded_indexes))
            )
        return CellGrid(
            self.names,
            table.columns,
            order + self.first_row,
            self.parse_options["delimiter"],
            self.single_cell_rows,
        )

    def _parse_rows(self, text: pa.Buffer) -> pa.Table:
        columns = [str(index) for index in range(len(self.names))]
        try:
            return arrow_csv.read_csv(
                text,
                # Arrow reports the number of an invalid row only when single-threaded.
                arrow_csv.ReadOptions(column_names=columns, use_threads=False, block_size=_BLOCK_BYTES),
                arrow_csv.ParseOptions(
                    **self.parse_options,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._handle_invalid_row,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string()), check_utf8=False),
            )
        except pa.ArrowException as error:
            raise InputError(self._format_error()) from error

    def _handle_invalid_row(self, row: arrow_csv.InvalidRow) -> str:
        """A single-cell row may be a footer. Other short rows may lack an interior cell, so need `pad`."""
        separator, missing_count = self.parse_options["delimiter"], row.expected_columns - row.actual_columns
        if not row.text.replace(separator, "").strip(" \t\x1a") or row.text.startswith("# "):
            self.padded_rows[row.number] = separator * (row.expected_columns - 1)
        elif missing_count > 0 and (self.pad or row.actual_columns == 1):
            self.padded_rows[row.number] = row.text + separator * missing_count
            self.single_cell_rows += [row.number + self.first_row - 1] * (row.actual_columns == 1)
        else:
            self.invalid_row = row
            return "error"
        return "skip"

    def _format_error(self) -> str:
        if (row := self.invalid_row) is None:
            return f"{self.file} cannot be split into rows. Look for a quotation mark that is never closed."
        remedy = (
            "Complete the row. If rows omit only trailing empty cells, set dataset.short_rows=pad."
            if row.actual_columns < row.expected_columns
            else "Quote each cell that contains the separator, such as a decimal comma, or "
            "correct dataset.separator."
        )
        return (
            f"{self.file}, row {row.number + self.first_row - 1}: there are {row.actual_columns} cells, but "
            f"the header has {row.expected_columns}. {remedy}"
        )


def _require_closed_quotes(grid: CellGrid, file: str, body: pa.Buffer, dialect: Dialect) -> None:
    """An unbalanced quote merges the following rows into one cell. Two of them can form valid CSV."""
    is_valid = cache(lambda: _is_valid_csv(body, dialect))
    separator, separator_count = dialect.separator, len(grid.names) - 1
    for column_index, cells in enumerate(grid.cells):
        indexes = pc.indices_nonzero(pc.match_substring_regex(cells, r"[\r\n]"))
        counts = pc.count_substring(cells.take(indexes), separator)
        for index in indexes.filter(pc.greater_equal(counts, separator_count).combine_chunks()).to_pylist():
            row = [column_cells[index].as_py() for column_cells in grid.cells]
            lines, row[column_index] = row[column_index].splitlines()[1:], ""
            # Between two unbalanced quotes, the last line holds its row's cells up to this column.
            ends_in_row = bool(lines) and lines[-1].count(separator) >= column_index
            has_rows = ends_in_row and any(is_similar_row(line.split(separator), row) for line in lines)
            if has_rows or not is_valid():
                raise InputError(
                    f"{file}, row {grid.rows[index]}, column {grid.names[column_index]}: a quotation mark "
                    "is not closed, so the cell includes the next rows. Close or remove it."
                )


def _is_valid_csv(body: pa.Buffer, dialect: Dialect) -> bool:
    """Validate `body` with the csv module, since Arrow has no strict mode."""
    lines = io.TextIOWrapper(pa.BufferReader(body), encoding="utf-8", newline="")
    try:
        deque(parse_records(lines, dialect, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True
