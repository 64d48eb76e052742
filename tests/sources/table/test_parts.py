"""Files of several parts: sheets, concatenated exports, cells of several lines, and a static file."""

import gzip
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from icuboost.errors import InputError
from icuboost.sources.table import compression
from tests.table_support import (
    get_measurements,
    get_read_error,
    get_values,
    load_table_file,
    read_table_text,
    write_file,
    write_workbook,
)

HEADER = ["patient_id", "hour", "hr", "map"]
FIRST = [HEADER, ["P1", 0, 80, 70], ["P1", 1, 81, 71]]


@pytest.mark.parametrize(
    "second",
    [
        [HEADER, ["P1", 2, 82, 72], ["P2", 0, 90, 60]],
        [["Page 2"], ["map", "HR", "hour", "patient_id"], [72, 82, 2, "P1"], [60, 90, 0, "P2"]],
        [["P1", 2, 82, 72], ["P2", 0, 90, 60]],
    ],
    ids=["same header", "reordered header", "no header"],
)
def test_a_continuation_sheet_is_read(tmp_path, second):
    cohort = load_table_file(
        write_workbook(tmp_path, first=[*FIRST, ["Total", None, 161, 141]], second=second)
    )
    assert get_measurements(cohort, "hr") == [("P1", 0, 80), ("P1", 1, 81), ("P1", 2, 82), ("P2", 0, 90)]
    assert "2 sheets are read as one table." in cohort.notes


def test_error_names_the_sheet_and_row(tmp_path):
    with pytest.raises(InputError, match="sheet second, row 2, column hr: 'high'"):
        load_table_file(write_workbook(tmp_path, first=FIRST, second=[HEADER, ["P2", 0, "high", 60]]))


def test_duplicate_sheet_is_not_a_continuation(tmp_path):
    path = write_workbook(tmp_path, first=FIRST, copy=FIRST)
    with pytest.raises(InputError, match=r"sheet copy, row 2.*dataset\.sheet=NAME"):
        load_table_file(path)
    assert get_values(load_table_file(path, sheet="first"), "hr") == [80, 81]


def test_every_unread_sheet_is_reported(tmp_path):
    people = [["patient_id", "age"], ["P1", 60]]
    path = write_workbook(tmp_path, first=FIRST, people=people, Smith=[["Exported today"]])
    cohort = load_table_file(path, static_sheet="people")
    assert list(cohort.stays["age"]) == [60]
    assert "Not read: 1 sheet." in cohort.notes
    assert "Not read: sheet Smith" in cohort.private_notes[-1]


@pytest.mark.parametrize(
    "header",
    ["patient_id,hour,map,hr", "hr,map,hour,patient_id", "patient_id,hour,hr,sbp", "subject_id,hours,a,b"],
)
@pytest.mark.parametrize("unreadable", [None, "drop"])
def test_a_second_header_with_other_columns_is_refused(tmp_path, header, unreadable):
    text = f"patient_id,hour,hr,map\n1,0,80,70\n{header}\n2,0,60,90\n"
    assert "row 3: there is a second header" in get_read_error(tmp_path, text, unreadable=unreadable)


def test_a_repeated_header_in_other_letter_case(tmp_path):
    assert get_values(
        read_table_text(tmp_path, "patient_id,hour,hr\n1,0,80\nPatient ID,HOUR,HR\n2,0,60\n"), "hr"
    ) == [
        80,
        60,
    ]


@pytest.mark.parametrize("comment", ["Haemolysed\nNa, K, Cl, Ca", "Repeat:\nNa 140, K 4.1, Cl 99, Ca 2\n"])
def test_a_comment_of_several_lines(tmp_path, comment):
    text = f'patient_id,hour,hr,comment\nP1,0,80,"{comment}"\nP1,1,81,\n'
    assert get_values(read_table_text(tmp_path, text), "hr") == [80, 81]


@pytest.mark.parametrize(
    "text",
    [
        'patient_id,hour,hr,comment\nP1,0,80,"\nP1,1,81,"\nP1,2,82,\n',
        'patient_id,hour,comment,hr\nP1,0,",80\nP1,1,",81\nP1,2,,82\n',
    ],
)
def test_unbalanced_quotes_that_span_rows_are_rejected(tmp_path, text):
    assert "row 2, column comment: a quotation mark" in get_read_error(tmp_path, text)


@pytest.mark.parametrize("row", ["1;0;80;'a;b'", '1;0;80;"a \\"b;c\\" d"'])
def test_other_quoting_below_a_title(tmp_path, row):
    text = f"Export, ward 3, final\npatient_id;hour;hr;comment\n{row}\n2;0;90;e\n"
    assert get_values(read_table_text(tmp_path, text), "hr") == [80, 90]


def test_the_dialect_sample_holds_no_cell_text(tmp_path, monkeypatch):
    samples = []

    class RecordingDirectory(tempfile.TemporaryDirectory):
        def cleanup(self):
            samples.extend(path.read_text() for path in Path(self.name).iterdir())
            super().cleanup()

    monkeypatch.setattr(tempfile, "TemporaryDirectory", RecordingDirectory)
    read_table_text(tmp_path, "patient_id|hour|hr|a|b|c\nMüller|0|80.5||+41 79|王\n")
    assert samples == ["x|x|x|x|x|x\nx|x|x||x x|x\n"]


def test_each_file_has_its_own_encoding(tmp_path):
    text, static = "patient_id,hour,hr\n1,0,80\n".encode("utf-16"), "patient_id,ward\n1,Süd 1\n"
    assert "dataset.static_encoding=" in get_read_error(tmp_path, text, static=static, encoding="utf-16")
    for contents, static_encoding in ((static, "utf-8"), (static.encode("utf-16"), None)):
        cohort = read_table_text(
            tmp_path, text, static=contents, encoding="utf-16", static_encoding=static_encoding
        )
        assert list(cohort.stays["ward"]) == ["Süd 1"]


@pytest.mark.parametrize("name", ["data.csv", "data.zip", "data.xlsx", "data.parquet"])
def test_the_size_limit_applies_before_parsing(tmp_path, monkeypatch, name):
    monkeypatch.setattr(compression, "MAX_GIGABYTES", 1e-4)
    path = tmp_path / name
    if name == "data.csv":
        path.write_bytes(bytes(200_000))
    elif name == "data.parquet":
        pd.DataFrame({"zeros": np.zeros(200_000)}).to_parquet(path)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("data.csv", bytes(200_000))
    with pytest.raises(InputError, match="larger than the limit"):
        load_table_file(path)


def test_large_compressed_stream_is_read_in_two_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "_MAX_SINGLE_PASS_BYTES", 10)
    monkeypatch.setattr(compression, "_BLOCK_BYTES", 4)
    path = write_file(tmp_path, gzip.compress(b"patient_id,hour,hr\n1,0,80\n1,1,81\n"), "data.csv.gz")
    assert get_values(load_table_file(path), "hr") == [80, 81]
