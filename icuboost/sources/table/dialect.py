"""The separator, quotation mark and escape character of a delimited file."""

import csv
import io
import re
import tempfile
from _csv import Reader
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import duckdb

from icuboost.sources.table.grid import HEADER_SEARCH_ROWS, count_expected_names
from icuboost.sources.table.read_options import SEPARATORS

_SAMPLE_CHARACTERS = 2**15
_DUCKDB_CONFIG: dict = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_SNIFF_QUERY = (
    "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true, skip = 0, comment = '')"
)


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    escape: str | None = None


def detect_dialect(text: str, separator_name: str | None, expected: Collection[str]) -> Dialect:
    """`text` is the start of the file. The sample begins at the header, as titles mislead the sniffer."""
    lines = re.split(r"\r\n?|\n", text, maxsplit=HEADER_SEARCH_ROWS)
    cells = [re.split("[,;\t|\"']+", line) for line in lines[:HEADER_SEARCH_ROWS]]
    header_index = max(
        range(len(cells)), key=lambda row: (count_expected_names(cells[row], expected), len(cells[row]) > 2)
    )
    sample = re.sub(r"\r\n?", "\n", "\n".join(lines[header_index:])[:_SAMPLE_CHARACTERS])
    if len(sample) > _SAMPLE_CHARACTERS // 2:
        sample = sample[: sample.rfind("\n") + 1] or sample
    # DuckDB sniffs only files. Punctuation decides the dialect, so no letter or digit is written to disk.
    sample = re.sub(r"[^\s,;|\"'\\]+", "x", sample)
    separator = SEPARATORS[separator_name] if separator_name else _sniff_separator(sample)
    candidates = _list_candidates(sample, separator)
    return max(candidates, key=lambda dialect: _count_parsed_lines(sample, dialect))


def _list_candidates(sample: str, separator: str) -> list[Dialect]:
    """Most likely first. DuckDB's quote and escape detection can alter cells, so it is not used."""

    def has_cell(pattern: str) -> bool:
        return re.search(f"(?m)(^|[{separator}]){pattern}($|[{separator}])", sample) is not None

    quotes = ['"']
    if _has_single_quoted_columns(sample, separator) or has_cell(r"'([^'\n]*'')+[^'\n]*'"):
        quotes = ["'", '"']
    elif has_cell(rf"'[^'\n]*[{separator}].*'"):
        quotes = ['"', "'"]
    return [
        Dialect(separator, quote, escape)
        for quote in quotes
        for escape in (("\\", None) if f"\\{quote}" in sample else (None, "\\"))
    ]


@lru_cache(maxsize=64)
def _sniff_separator(sample: str) -> str:
    with tempfile.TemporaryDirectory() as directory, duckdb.connect(config=_DUCKDB_CONFIG) as connection:
        (path := Path(directory) / "sample.csv").write_bytes(sample.encode())
        try:
            return connection.execute(_SNIFF_QUERY, [str(path)]).fetchall()[0][0]
        except duckdb.InvalidInputException:  # the parser then reports the invalid row
            return ","


def _has_single_quoted_columns(sample: str, separator: str) -> bool:
    """Whether apostrophes enclose the header's first name, or every cell of the columns that have any."""
    header, *rows = (line.split(separator) for line in sample.splitlines() or [""])
    cells = [(index, cell) for row in rows for index, cell in enumerate(row) if cell]
    quoted = [index for index, cell in cells if cell[0] == cell[-1] == "'"]
    columns = set(quoted)
    return header[0].startswith("'") or 1 < len(quoted) == sum(index in columns for index, _ in cells)


def _count_parsed_lines(sample: str, dialect: Dialect) -> int:
    """The number of lines in well-formed records of the most frequent width."""
    records, line_counts = parse_records(io.StringIO(sample), dialect, strict=True), Counter[int]()
    while True:
        first_line = records.line_num
        try:
            width = len(next(records))
        except csv.Error:
            continue
        except StopIteration:
            return max(line_counts.values(), default=0)
        line_counts[width] += (records.line_num - first_line) * (width > 1)


def parse_records(lines: Iterable[str], dialect: Dialect, strict: bool = False) -> Reader:
    return csv.reader(
        lines, delimiter=dialect.separator, quotechar=dialect.quote, escapechar=dialect.escape, strict=strict
    )
