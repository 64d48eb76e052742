import gzip
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from icuboost.errors import InputError
from icuboost.sources.table import compression
from icuboost.sources.table.file import read_table_file
from tests.table_support import (
    assert_same_data,
    get_measurements,
    get_read_error,
    get_values,
    load_table_file,
    read_table_text,
    write_file,
    write_workbook,
)

CLEAN = "patient_id,hour,lact,hr\n007,0,1.5,80\n007,1,,82\n7,0.5,2.25,\n"
HEADER, *ROWS = CLEAN.splitlines()
VARIANTS = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "headers": CLEAN.replace(HEADER, " Patient ID , HOUR,Lactate (mmol/l),Heart rate [bpm]"),
    "full-width digits": CLEAN.replace("2.25", "\uff12\uff0e\uff12\uff15"),
    "padding": CLEAN.replace(",", " , "),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Export, ward 3\nSite,Bern\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "units row": "\n".join([HEADER, ",h,mmol/L,/min", *ROWS]),
    "footers": CLEAN + "Total,,3.75,162\n\n(3 rows)\n",
    "comment": "\n".join([HEADER, ROWS[0], "# second export", *ROWS[1:]]),
    "repeated header": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "rows end in a separator": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "header ends in a separator": "\n".join([HEADER + ",", *ROWS]),
    "index": "\n".join(["," + HEADER, *(f"{number},{row}" for number, row in enumerate(ROWS))]),
    "id twice": "\n".join(f"{row},{row.split(',')[0]}" for row in [HEADER, *ROWS]),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in row.split(",")) for row in [HEADER, *ROWS]),
    "missing": CLEAN.replace(",,", ",N/A,").replace(",\n", ",NULL\n"),
}


def test_the_clean_file(tmp_path):
    cohort = read_table_text(tmp_path, CLEAN)
    assert get_measurements(cohort, "lact") == [("007", 0, 1.5), ("7", 0.5, 2.25)]
    assert get_measurements(cohort, "hr") == [("007", 0, 80), ("007", 1, 82)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variants_match_the_clean_file(tmp_path, variant):
    assert_same_data(read_table_text(tmp_path, VARIANTS[variant].encode()), read_table_text(tmp_path, CLEAN))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst"])
def test_compression(tmp_path, suffix):
    path = tmp_path / f"data.csv.{suffix}"
    if suffix == "zst":
        with pa.output_stream(path, compression="zstd") as stream:
            stream.write(CLEAN.encode())
    else:
        pd.read_csv(write_file(tmp_path, CLEAN), dtype=str).to_csv(path, index=False)
    assert_same_data(load_table_file(path), read_table_text(tmp_path, CLEAN))


def test_archive_is_not_extracted_to_disk(tmp_path):
    (directory := tmp_path / "inner").mkdir()
    with zipfile.ZipFile(directory / "data.zip", "w") as archive:
        archive.writestr("sub/../../outside.csv", CLEAN)
    assert len(load_table_file(directory / "data.zip").stays) == 2
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["data.zip"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_is_a_setting(tmp_path, encoding):
    contents = "patient_id,site,hour,hr\n1,Bern,0,80\n2,Zürich,0,90\n".encode(encoding)
    message = get_read_error(tmp_path, contents)
    assert "dataset.encoding" in message
    assert encoding == "utf-16" or "data.csv, row 3" in message
    assert list(read_table_text(tmp_path, contents, encoding=encoding).stays["site"]) == ["Bern", "Zürich"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN + "8,0,1,5,70\n9,0,1,70\n", "row 5: there are 5 cells, but the header has 4"),
        ("Title\n\n" + CLEAN + "8,0,70\n", "row 7: there are 3 cells"),
        (CLEAN + "8;0;1;70\n9,0,1,70\n", "row 5: there is one cell"),
        (
            'patient_id,hour,hr,remark\n1,0,80,"open\n1,1,81,a\n1,2,82,b\n',
            "row 2, column remark: a quotation",
        ),
        ("patient_id,hour,hr,HR\n1,0,80,90\n", "columns 3 (hr) and 4 (HR) differ"),
        ("patient_id,hour,time,hr\n1,0,5,90\n", "dataset.columns.time=COLUMN"),
        ("mrn,hour,hr\n1,0,80\n", "dataset.columns.patient_id=COLUMN"),
        ("patient_id,hour,pulse\n1,0,80\n", "no value of a known concept among: patient_id, hour, pulse"),
        ("patient_id,hour,hr\n", "no rows below its header"),
        ("", "is empty"),
        (
            "patient_id,hour," + ",".join(f"c{n}" for n in range(5000)),
            "5,002 columns, and the limit is 5,000",
        ),
    ],
    ids=range(11),
)
def test_malformed_file_error_names_the_location(tmp_path, text, expected):
    assert expected in get_read_error(tmp_path, text)


def test_short_rows_are_padded_on_request_and_keep_their_numbers(tmp_path):
    text = "patient_id,hour,lact,hr\n1,0,1.5\n1,1,2.5,80\n1,2,3.5\n"
    assert "dataset.short_rows=pad" in get_read_error(tmp_path, text)
    assert get_values(read_table_text(tmp_path, text, short_rows="pad"), "lact") == [1.5, 2.5, 3.5]
    assert "row 4, column lact" in get_read_error(tmp_path, text.replace("3.5", "x"), short_rows="pad")


def test_the_output_of_an_sql_client(tmp_path):
    text = "patient_id,hour,hr\n----------,----,--\n1,0,80\n1,1,81\n\n(2 rows affected)\n"
    assert get_values(read_table_text(tmp_path, text), "hr") == [80, 81]


def test_variable_with_a_summary_prefix_is_not_a_footer(tmp_path):
    text = "variable,patient_id,hour,value\nhr,1,0,80\nMean arterial pressure,1,0,70\n"
    assert get_values(read_table_text(tmp_path, text), "map") == [70]


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.csv.gz", "data.zip", "data.csv.xz"])
def test_corrupt_file_error_names_the_file(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        load_table_file(write_file(tmp_path, gzip.compress(CLEAN.encode())[:30], name))


def test_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "MAX_GIGABYTES", 1e-4)
    with pytest.raises(InputError, match="larger than the limit"):
        load_table_file(write_file(tmp_path, gzip.compress(CLEAN.encode() * 5000), "data.csv.gz"))


def test_workbook_distinguishes_numeric_cells_from_text_cells(tmp_path):
    rows = [["Title"], [], ["patient_id", "hour", "lact"], [7, 0, 1.234], [7, 1, "2,5"], ["007", 0, "1,125"]]
    cohort = load_table_file(write_workbook(tmp_path, notes=[["Exported today"]], data=rows))
    assert get_measurements(cohort, "lact") == [("007", 0, 1.125), ("7", 0, 1.234), ("7", 1, 2.5)]


def test_sheets_with_different_headers_require_dataset_sheet(tmp_path):
    path = write_workbook(
        tmp_path, rows=[["patient_id", "hour", "hr"], [1, 0, 80]], people=[["patient_id", "age"], [1, 60]]
    )
    with pytest.raises(InputError, match=r"rows, people\. Choose one with dataset\.sheet"):
        load_table_file(path)
    assert list(load_table_file(path, sheet="rows", static_sheet="people").stays["age"]) == [60]


def test_an_id_that_a_workbook_rounded_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 2, column patient_id.*lost digits"):
        load_table_file(
            write_workbook(tmp_path, data=[["patient_id", "hour", "hr"], [12345678901234567, 0, 80]])
        )


def test_partially_converted_workbook_dates_are_rejected(tmp_path):
    rows = [
        ["patient_id", "time", "hr"],
        [1, pd.Timestamp("2024-12-01 08:00"), 80],
        [2, "13/01/2024 08:00", 81],
    ]
    with pytest.raises(InputError, match=r"row 3, column time.*swapped"):
        load_table_file(write_workbook(tmp_path, data=rows))


def test_the_durations_of_an_opendocument_sheet(tmp_path):
    def build_row_xml(*cells):
        kinds = {"P": 'time" office:time-value', "8": 'float" office:value'}
        starts = [kinds.get(cell.lstrip("-")[0], 'string" office:string-value') for cell in cells]
        inner = "".join(
            map('<table:table-cell office:value-type="{}="{}"/>'.format, starts, cells, strict=True)
        )
        return f"<table:table-row>{inner}</table:table-row>"

    rows = [build_row_xml("a", time, "80") for time in ("-PT01H30M00S", "PT01H30M00S", "PT36H15M00S")]
    header = build_row_xml("patient_id", "hour", "hr")
    sheet = f'<table:table table:name="data">{header}{"".join(rows)}</table:table>'
    with zipfile.ZipFile(tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{sheet}</office:spreadsheet>")
    assert get_measurements(load_table_file(tmp_path / "data.ods"), "hr") == [
        ("a", -1.5, 80),
        ("a", 1.5, 80),
        ("a", 36.25, 80),
    ]


def test_parquet_types(tmp_path):
    frame = pd.DataFrame(
        {
            "stay_id": [1234567890123.0, 1234567890123.0],
            "site": pd.Categorical(["a", "a"]),
            "time": pd.to_timedelta([-0.5, 26], "h"),
            "lact": pd.array([1.1, 1.234], "float32"),
            "hr": pd.array([None, 80], "Int64"),
            "vent_ind": [True, False],
            "icd": [["I20-I25", "A30-A49"]] * 2,
            "nothing": [None, None],
        }
    )
    frame.to_parquet(tmp_path / "data.parquet")
    cohort = load_table_file(tmp_path / "data.parquet")
    assert get_measurements(cohort, "lact") == [("1234567890123", -0.5, 1.1), ("1234567890123", 26, 1.234)]
    ventilated = get_values(cohort, "vent_ind")
    assert (get_values(cohort, "hr"), ventilated[0], ventilated[-1]) == ([80], 1, 0)
    assert cohort.stays["icd"][0] == ("A30-A49", "I20-I25")


def test_a_file_as_a_frame(tmp_path):
    write_file(tmp_path, "id;code;age;alive;name\n1;007;60,5;yes;a\n2;8;NA;no;\n")
    frame = read_table_file(tmp_path / "data.csv").to_frame(ids=["id"]).fillna({"age": -1, "name": ""})
    assert frame.to_numpy().tolist() == [["1", "007", 60.5, 1, "a"], ["2", "8", -1, 0, ""]]


def test_a_second_header_in_parquet_is_refused(tmp_path):
    rows = [["1", "0", None], ["patient_id", "hour", "sbp"], ["2", "0", "120"]]
    pd.DataFrame(rows, columns=["patient_id", "hour", "map"]).to_parquet(tmp_path / "data.parquet")
    with pytest.raises(InputError, match="row 2: there is a second header"):
        load_table_file(tmp_path / "data.parquet", unreadable="drop")


def test_a_multiline_cell_may_hold_a_list_of_numbers(tmp_path):
    text = 'patient_id,hour,note,hr\n1,0,"readings\n9,9,c,99\nend",80\n1,1,x,81\n'
    assert get_values(read_table_text(tmp_path, text), "hr") == [80, 81]
