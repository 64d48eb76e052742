"""Cells that Python's csv module writes are read back unchanged."""

import csv
import io
import itertools

import numpy as np
import pytest

from icuboost.sources.table.delimited import read_delimited_file
from icuboost.sources.table.read_options import ReadOptions

CELLS = [
    "plain",
    "'quoted'",
    "'tis",
    "patients'",
    "it's",
    'say "hi"',
    '5" tube',
    "a, b; c",
    "C:\\temp",
    "a\nb",
]
DIALECTS = {
    "minimal": {},
    "all": {"quoting": csv.QUOTE_ALL},
    "backslash": {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
    "backslash without quotes": {"quoting": csv.QUOTE_NONE, "escapechar": "\\"},
    "apostrophe": {"quoting": csv.QUOTE_ALL, "quotechar": "'"},
}


def read_cells(text):
    grid = read_delimited_file(text.encode(), "data.csv", ReadOptions(), ["patient_id", "hour"])
    return [list(row) for row in zip(*(cells.to_pylist() for cells in grid.cells), strict=True)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_cells_round_trip(dialect):
    rng = np.random.default_rng(0)
    for separator, header_suffix in itertools.product(",;\t", ([], [""])):
        notes = ['say "hi"', *rng.choice(CELLS, 5).tolist()]
        rows = [[f"P{index}", "0", note, "80"] for index, note in enumerate(notes)]
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=separator, **DIALECTS[dialect])
        writer.writerows([["patient_id", "hour", "note", "hr", *header_suffix], *rows])
        assert read_cells(buffer.getvalue()) == rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["'a'", "a", "'b'"], ["'a'", "a", "'b'"]),
        (["'tis", "b", "patients'"], ["'tis", "b", "patients'"]),
        (["'a'", "'b'", "'c'"], ["a", "b", "c"]),
        (["'it''s'", "b", "c"], ["it's", "b", "c"]),
        (["'a, b'", "b", "c"], ["a, b", "b", "c"]),
    ],
)
def test_apostrophes_are_quotes_only_with_evidence(cells, expected):
    text = "patient_id,hour,ward\n" + "".join(f"1,0,{cell}\n" for cell in cells)
    assert [row[-1] for row in read_cells(text)] == expected
