"""Rows and stays that are dropped and counted, and the content of the notes about them."""

import numpy as np
import pandas as pd
import pytest

from icuboost.errors import InputError
from tests.table_support import (
    assert_same_data,
    get_hours,
    get_read_error,
    load_table_file,
    read_table_text,
    write_workbook,
)

HEADER = "patient_id,stay_id,site,hour,discharged,age,hr,norepi (µg/kg/min),weight\n"
CLEAN = "1,a,A,0,9,60,80,0.1,70\n1,a,A,4,9,60,81,,\n2,b,A,0,9,50,90,,\n2,b,A,4,9,50,91,,\n"


@pytest.mark.parametrize(
    ("rows", "reason", "count"),
    [
        ("1,,A,2,9,60,99,,", "without a stay_id", 1),
        ("NULL,a,A,2,9,60,99,,", "without a patient_id", 1),
        ("1,a,,2,9,60,99,,", "without a site", 1),
        ("1,a,A,,9,60,99,,", "without a time", 1),
        ("1,a,A,-8016,9,60,99,0.2,", "at an impossible time", 2),
        ("0,0,A,0,-5,60,99,,", "impossible time of discharge", 1),
        ("0,0,A,0,8800,60,99,,", "impossible time of discharge", 1),
        ("0,0,A,0,5,60,99,,\n0,0,A,1,6,60,99,,", "conflicting values", 1),
        ("0,0,A,0,5,60,99,0.2,", "doses per kg without a weight", 1),
    ],
)
def test_unusable_rows_change_nothing_else(tmp_path, rows, reason, count):
    cohort = read_table_text(tmp_path, f"{HEADER}{rows}\n{CLEAN}")
    assert [(exclusion.reason, exclusion.count) for exclusion in cohort.exclusions] == [(reason, count)]
    assert_same_data(cohort, read_table_text(tmp_path, HEADER + CLEAN))


def test_stays_missing_from_the_static_table_are_counted(tmp_path):
    static = "stay_id,patient_id,site\na,1,A\nb,2,A\n,3,A\n"
    cohort = read_table_text(tmp_path, "stay_id,hour,hr\na,0,80\nc,0,70\nb,0,90\n", static=static)
    assert cohort.stays[["stay_id", "patient_id"]].to_numpy().tolist() == [["a", "1"], ["b", "2"]]
    assert {exclusion.reason for exclusion in cohort.exclusions} == {
        "without a stay_id",
        "not in the static table",
    }


def test_mostly_impossible_times_are_refused(tmp_path):
    message = get_read_error(tmp_path, "stay_id,hour,hr\n1,-9000,80\n1,-8000,81\n1,0,82\n")
    assert "2 of 3 rows" in message
    assert "dataset.units.time" in message


def test_readmission_after_a_year_is_not_a_mistyped_year(tmp_path):
    times = [
        "2024-01-12 08:00",
        "2024-01-13 08:00",
        "2024-01-14 08:00",
        "2025-02-01 08:00",
        "2025-02-03 08:00",
    ]
    text = "patient_id,time,hr\n" + "".join(f"1,{time},80\n" for time in times)
    assert "dataset.long_gaps=split" in get_read_error(tmp_path, text)
    assert get_hours(read_table_text(tmp_path, text, long_gaps="split")) == [0, 24, 48, 0, 48]


def test_a_long_gap_under_a_stay_id(tmp_path):
    text = "stay_id,time,hr\na,2024-01-12 08:00,80\na,2024-02-12 08:00,81\nb,2024-01-12 08:00,90\n"
    assert [
        (exclusion.reason, exclusion.count) for exclusion in read_table_text(tmp_path, text).exclusions
    ] == [("a gap of over 7 days", 1)]
    bounds = "stay_id,admitted,discharged\na,2024-01-12 08:00,2024-02-13 08:00\nb,2023-12-12 08:00,\n"
    assert list(read_table_text(tmp_path, text, static=bounds).stays["stay_id"]) == ["a"]
    assert len(read_table_text(tmp_path, text, static=bounds, long_gaps="keep").stays) == 2


def test_float_and_integer_ids_are_one_id(tmp_path):
    text = "patient_id,stay_id,site,hour,hr\n1001,1,59,0,80\n1001.0,2.0,59.0,0,81\n007,3,59,0,82\n"
    stays = read_table_text(tmp_path, text, static="stay_id,age\n1.0,60\n2,61\n3,70\n").stays
    assert stays[["patient_id", "site", "age"]].to_numpy().tolist() == [
        ["1001", "59", 60],
        ["1001", "59", 61],
        ["007", "59", 70],
    ]


def test_ids_in_a_low_precision_dtype_are_rejected(tmp_path):
    frame = pd.DataFrame({"stay_id": np.float32([30_000_001]), "hour": 0, "hr": 80})
    frame.to_parquet(tmp_path / "data.parquet")
    with pytest.raises(InputError, match="column stay_id is stored as float32"):
        load_table_file(tmp_path / "data.parquet")
    with pytest.raises(InputError, match="lost digits"):
        load_table_file(write_workbook(tmp_path, data=[["stay_id", "hour", "hr"], [1234567890123456, 0, 80]]))


@pytest.mark.parametrize("name", ["death", "aki"])
def test_missing_codes_apply_to_labels(tmp_path, name):
    text = f"patient_id,hour,hr,{name}\n1,-1,80,-1\n1,2,80,-1.0\n2,0,80,1\n2,1,80,-1.0\n3,0,80,0\n"
    cohort = read_table_text(tmp_path, text, missing=["-1"], task_label=name)
    np.testing.assert_array_equal(cohort.stays[name], [np.nan, 1, 0])
    assert get_hours(cohort)[0] == -1


def test_stored_text_quotes_nothing_from_a_file(tmp_path):
    text = """
        Export for SECRET
        patient_id,time,variable,value,SECRET header
        SECRET1,0,lact,<0.5,a
        SECRET1,1,lact,SECRET,b
        SECRET1,2,SECRET remark,1,c
        SECRET1,,lact,1,d
        SECRET1,-9000,lact,1,e
        SECRET2,0,Gewicht (SECRET),70,f
        SECRET2,0,lact,1,g
        SECRET3,0,lact,1,h
        ,0,lact,1,SECRET
        Signed by SECRET
    """
    static = "patient_id,age\nSECRET1,60\nSECRET3,60\nSECRET3,61\nSECRET4,50\n"
    settings = {"censored": "limit", "unreadable": "drop", "columns": {"weight": "Gewicht (SECRET)"}}
    cohort = read_table_text(tmp_path, text, static=static, **settings)
    stored = repr((cohort.notes, cohort.exclusions, cohort.corrections, cohort.unit_problems))
    assert "secret" not in stored.lower()
    assert ".csv" not in stored
    assert "Not read: 1 column and 1 variable." in cohort.notes
    assert "Not read: SECRET header, SECRET remark." in cohort.private_notes[-1]


def test_unread_column_list_is_not_truncated(tmp_path):
    rows = "".join(f"1,{index},item{index},1,{index}\n" for index in range(150))
    cohort = read_table_text(
        tmp_path, f"patient_id,hour,variable,value,zeit\n1,0,hr,80,x\n{rows}1,0,item149,1,x\n"
    )
    assert cohort.private_notes[-1].startswith("Not read: zeit, item149, ")


@pytest.mark.parametrize("timezone", [None, "Europe/Zurich"])
@pytest.mark.parametrize("time", ["0001-01-01 00:00", "0224-01-15 08:00", "9999-12-31 23:59"])
def test_a_row_in_an_impossible_year_is_counted_once(tmp_path, time, timezone):
    text = f"patient_id,time,hr\n1,{time},70\n1,2024-01-15 08:00,80\n1,2024-01-15 09:00,81\n"
    cohort = read_table_text(tmp_path, text, timezone=timezone)
    assert get_hours(cohort) == [0, 1]
    assert [exclusion.count for exclusion in cohort.exclusions] == [1]
    assert not cohort.notes
    assert "row 2, column time" in cohort.private_notes[0]


@pytest.mark.parametrize(
    "rows",
    [
        "{0},2024-01-01 08:00,F,80,\n{0},2024-01-01 09:00,M,80,\n",
        "{0},2024-01-01 08:00,F,80,\n{0},2024-01-20 09:00,F,80,\n",
        "{0},2024-01-01 08:00,F,80,0.1\n",
    ],
    ids=["conflict", "gap", "weight"],
)
def test_selective_exclusions_are_refused_before_they_bias_the_cohort(tmp_path, rows):
    header = "stay_id,time,sex,hr,norepi (µg/kg/min)\n"
    clean = "".join(f"{index},2024-01-01 08:00,F,80,0.1\n" for index in range(20))
    static = "stay_id,weight\n" + "".join(f"{index},70\n" for index in range(20))
    invalid = [rows.format(f"x{index}") for index in range(4)]
    assert len(read_table_text(tmp_path, "".join([header, clean, *invalid[:3]]), static=static).stays) == 20
    assert "4 of 24 stays" in get_read_error(tmp_path, "".join([header, clean, *invalid]), static=static)


def test_the_only_treated_stay_is_not_dropped(tmp_path):
    text = "stay_id,hour,hr,norepi (µg/kg/min)\n1,0,80,0.1\n2,0,80,\n3,0,80,0\n"
    assert "1 of 1 stays" in get_read_error(tmp_path, text)


def test_a_site_without_ids_is_refused(tmp_path):
    text = "stay_id,site,hour,hr\n" + "1,A,0,80\n" * 20 + ",B,0,80\n" * 5
    assert "5 of 5 rows lack an id at site B" in get_read_error(tmp_path, text)
