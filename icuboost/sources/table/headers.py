"""Detection of header rows among the data rows, as in concatenated exports."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuboost.errors import InputError, format_list
from icuboost.sources.table.column import FileContext
from icuboost.sources.table.grid import CellGrid, count_expected_names, normalize_name


def find_repeated_headers(grid: CellGrid, context: FileContext, expected: Collection[str]) -> list[int]:
    """The indexes of the rows that repeat the header. A header with other columns raises InputError."""
    keys, known_names = [normalize_name(name) for name in grid.names], {*expected, *filter(None, grid.names)}
    role_columns = [
        cells
        for name, cells in zip(grid.names, grid.cells, strict=True)
        if count_expected_names([name], expected)
    ]
    indexes = _find_candidates(role_columns or grid.cells[:1], known_names)
    rows = zip(*(cells.take(pa.array(indexes, pa.int64())).to_pylist() for cells in grid.cells), strict=True)
    repeated = []
    for index, row in zip(indexes, rows, strict=True):
        if [normalize_name(cell) for cell in row] == keys:
            repeated.append(index)
        elif index > 0 and _is_header(row, known_names):  # the first row may hold units, such as "hours"
            raise InputError(
                f"{context.file}, {context.describe_row(grid.rows[index])}: there is a second header "
                f"({format_list(filter(None, row), 30)}), whose columns differ from the first's "
                f"({format_list(grid.names, 30)}) in order or name. "
                "All concatenated tables must have the same columns "
                "in the same order."
            )
    return repeated


def _find_candidates(columns: Sequence[pa.ChunkedArray], names: Collection[str]) -> list[int]:
    """The indexes of the rows in which no cell of `columns` starts with a digit and one is in `names`."""
    rows = np.arange(len(columns[0]))
    for cells in columns:
        texts = cells if len(rows) == len(cells) else cells.take(rows)
        rows = rows[pc.or_(pc.less(texts, "0"), pc.greater_equal(texts, ":")).to_numpy()]
    keys, has_name = {normalize_name(name) for name in names}, np.zeros(len(rows), dtype=bool)
    for texts in (cells.take(rows) for cells in columns):
        # Ids and dates have several digits, so few texts reach Python.
        distinct = pc.unique(texts.filter(pc.match_substring_regex(texts, r"^\D+(\d\d?\D*)?$"))).to_pylist()
        matches = pa.array([text for text in distinct if normalize_name(text) in keys], pa.string())
        has_name |= pc.is_in(texts, matches).to_numpy()
    return rows[has_name].tolist()


def _is_header(row: Collection[str], names: Collection[str]) -> bool:
    has_number = any(
        re.fullmatch(r"[-+]?[0-9][-0-9.,:/ T]*", cell.strip()) for cell in row if cell not in names
    )
    return not has_number and count_expected_names(list(row), names) >= 2
