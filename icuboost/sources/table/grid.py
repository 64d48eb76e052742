"""The format-independent grid of cells, and header detection."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from icuboost.arrays import BoolArray, IntArray
from icuboost.errors import InputError

MAX_COLUMNS = 5000
HEADER_SEARCH_ROWS = 200  # the number of leading rows searched for the header
MAX_EXACT_NUMBER = 1e15  # a spreadsheet keeps 15 digits
SHEET_STRIDE = 2**24  # the row number offset per sheet; exceeds any sheet's row count
NULL_TOKENS = ("", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "\\n", "(null)", "-", "?", ".")


@dataclass(frozen=True)
class CellGrid:
    names: Sequence[str]
    cells: Sequence[pa.ChunkedArray]
    rows: IntArray  # each row's number, as a spreadsheet would show it
    separator: str | None = None
    single_cell_rows: Sequence[int] = ()  # the numbers of the rows without a separator
    typed: Sequence[BoolArray] | None = None  # in a workbook, the cells that were stored as numbers or dates
    sheets: Sequence[str] = ()  # the names of the sheets, if the table spans several


@lru_cache(maxsize=2**14)
def normalize_name(name: str) -> str:
    """A comparison key that is equal for `Patient ID`, `patient_id` and `PATIENTID`."""
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def split_unit(name: str) -> tuple[str, str]:
    """Split `Lactate (mmol/L)` into name and bracket content. Full-width brackets are accepted."""
    match = re.fullmatch(r"([^(\[\uff08]+)[(\[\uff08](.*)[)\]\uff09]", name, re.DOTALL)
    return (match[1].strip(), match[2].strip()) if match else (name, "")


def find_header_index(head: Sequence[Sequence[str]], expected: Collection[str], file: str) -> int:
    """The first row with the most `expected` names, among those at least half as full as the fullest."""
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in head]
    if not any(filled_counts):
        raise InputError(f"{file} is empty.")
    check_column_count(max(map(len, head)), file)
    max_filled_count = max(filled_counts)
    candidates = (index for index, count in enumerate(filled_counts) if 2 * count >= max_filled_count)
    return max(
        candidates, key=lambda index: (count_expected_names(head[index], expected), filled_counts[index])
    )


def count_expected_names(cells: Sequence[str], expected: Collection[str]) -> int:
    keys = {normalize_name(name) for name in expected}
    names = (cell.strip() for cell in cells if cell and not cell[0].isdigit())
    return sum(normalize_name(name) in keys or normalize_name(split_unit(name)[0]) in keys for name in names)


def is_similar_row(cells: Sequence[str], reference: Sequence[str], min_matches: int = 2) -> bool:
    """Whether most cells with a digit in the data row `reference` have the same pattern in `cells`."""
    matches = [
        _get_pattern(cell) == _get_pattern(other)
        for cell, other in zip(cells, reference, strict=False)
        if re.search("[0-9]", other) and cell.strip().lower() not in NULL_TOKENS
    ]
    return sum(matches) >= min_matches and 2 * sum(matches) > len(matches)


def _get_pattern(cell: str) -> str:
    """`a0` for P007, and `0` for -1.5."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"-?[0-9][0-9.,]*", "0", cell.strip(' "')))


def check_column_count(count: int, file: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{file} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Remove those that you do not "
            "need. Use one column per variable and one row per time."
        )
