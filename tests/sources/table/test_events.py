"""Infusions with a start and an end, running totals, and deaths."""

import numpy as np
import pytest

from icuboost.sources.table import assembly
from tests.table_support import get_hours, get_read_error, get_values, read_table_text


@pytest.fixture
def captured(monkeypatch):
    """The measurements that the reader passes to the builder, by concept."""
    measurements, build_cohort = {}, assembly.build_cohort

    def record_measurements(name, stays, generator, *arguments):
        measurements.update(generator)
        return build_cohort(name, stays, measurements, *arguments)

    monkeypatch.setattr(assembly, "build_cohort", record_measurements)
    return measurements


DAY = "2024-01-15"
INTERVALS = {
    "long": f"""
        patient_id,starttime,endtime,variable,value
        1,{DAY} 00:00,,hr,80
        1,{DAY} 01:00,{DAY} 06:00,norepi,10
        1,{DAY} 06:00,,norepi,5
    """,
    "wide in minutes": "patient_id,Start (min),Stop,hr,norepi\n1,0,,80,\n1,60,360,,10\n1,360,,,5\n",
    "beside a time column": "patient_id,hour,start,end,hr,norepi\n1,0,,,80,\n1,2,1,6,,10\n1,,6,,,5\n",
    "times of day": f"""
        patient_id,date,time,end_time,hr,norepi
        1,{DAY},20:00,,80,
        1,{DAY},21:00,02:00,,10
        1,2024-01-16,02:00,,,5
    """,
}


@pytest.mark.parametrize("layout", INTERVALS)
def test_infusion_intervals(tmp_path, captured, layout):
    read_table_text(tmp_path, INTERVALS[layout])
    np.testing.assert_array_equal(
        [captured["norepi"].hour, captured["norepi"].end_hour], [[1, 6], [6, np.nan]]
    )
    assert captured["hr"].end_hour is None


def test_mapped_end_time_and_value_unit_column(tmp_path, captured):
    text = "patient_id,hour,bis,variable,rate,rateuom,weight\n1,1,6,Phenylephrine,0.5,mcg/kg/min,80\n"
    read_table_text(tmp_path, text + "1,6,,hr,80,,\n", columns={"end_time": "bis", "value": "rate"})
    assert (list(captured["phn"].value), list(captured["phn"].end_hour)) == ([40], [6])


def test_stay_level_start_and_end_are_not_infusion_bounds(tmp_path, captured):
    cohort = read_table_text(tmp_path, "patient_id,hour,start,end,norepi\n1,1,0,48,10\n1,2,0,48,5\n")
    assert (list(captured["norepi"].hour), captured["norepi"].end_hour) == ([1, 2], None)
    assert "dataset.columns.discharged" in cohort.notes[1]
    text, static = "patient_id,hour,norepi\n1,1,10\n", "patient_id,endtime\n1,48\n"
    read_table_text(tmp_path, text, static=static)
    assert captured["norepi"].end_hour is None
    assert "dataset.columns.discharged" in get_read_error(
        tmp_path, text, static=static, columns={"end_time": "endtime"}
    )
    assert "no column hour or time" in get_read_error(
        tmp_path, "patient_id,start,when,hr\n1,0,1,80\n1,0,2,81\n"
    )


def test_timestamp_end_time_with_elapsed_time_is_rejected(tmp_path):
    text = f"patient_id,hour,endtime,norepi\n1,1,{DAY} 06:00,10\n"
    assert "row 2, column endtime" in get_read_error(tmp_path, text)


def test_running_totals_and_negative_amounts_reach_the_builder(tmp_path, captured):
    text = "patient_id,hour,hr,urine,drain\n1,0,80,10,5\n1,1,80,-20,6\n"
    read_table_text(tmp_path, text, running_totals=["urine"])
    assert (list(captured["urine"].value), captured["urine"].running_total) == ([10, -20], True)
    assert "dataset.running_totals cannot be 'hr'" in get_read_error(tmp_path, text, running_totals=["hr"])
    assert "which the data lack" in get_read_error(tmp_path, text, running_totals=["ufilt"])
    pooled = {"urine": ["urine", "drain"]}
    assert "several columns" in get_read_error(tmp_path, text, running_totals=["urine"], columns=pooled)


STAYS = f"patient_id,time,hr\n1,{DAY} 08:00,80\n2,{DAY} 08:00,90\n"


@pytest.mark.parametrize(
    ("static", "expected"),
    [
        (f"patient_id,deathtime\n1,{DAY} 20:30\n2,\n", 12.5),
        (f"patient_id,dod,death_time\n1,{DAY},{DAY} 20:30\n2,,\n", 12.5),
        (f"patient_id,Date of death\n1,{DAY}\n2,\n", 16 - 1 / 3600),
        ("patient_id,death_hour\n1,30\n2,\n", 30),
    ],
)
def test_the_time_of_death(tmp_path, static, expected):
    np.testing.assert_allclose(
        read_table_text(tmp_path, STAYS, static=static).stays["death_hour"], [expected, np.nan]
    )


def test_death_timestamp_with_elapsed_times_requires_admitted(tmp_path):
    text, static = "patient_id,hour,hr\n1,0,80\n", f"patient_id,deathtime,{{}}\n1,{DAY} 20:00,{DAY} 08:00\n"
    assert list(read_table_text(tmp_path, text, static=static.format("admitted")).stays["death_hour"]) == [12]
    assert "not used without" in read_table_text(tmp_path, text, static=static.format("other")).notes[0]


READMITTED = """
    patient_id,stay_id,time,hr
    1,a,2024-01-15 08:00,80
    1,b,2024-02-01 08:00,80
    2,c,2024-01-15 08:00,80
    3,d,2024-01-15 08:00,80
    3,e,2025-01-15 08:00,80
"""


@pytest.mark.parametrize(
    ("static", "expected", "note"),
    [
        ("patient_id,death\n1,0\n2,1\n3,1\n", [0, 0, 1, np.nan, 1], "unknown for 1 stay"),
        ("patient_id,death,dod\n1,0,\n2,1,2026-05-01\n3,0,\n", [0, 0, np.nan, 0, 0], "unknown for 1 stay"),
        ("patient_id,death\n1,1\n2,1\n3,0\n", [1, 1, 1, 0, 0], "also 1 for 1 stay"),
        ("stay_id,death\na,1\nb,1\nc,0\nd,1\ne,1\n", [1, 1, 0, 1, 1], "death is 1 for 1 stay"),
    ],
)
def test_only_a_patient_level_death_is_masked_for_outlived_stays(tmp_path, static, expected, note):
    cohort = read_table_text(tmp_path, READMITTED, static=static)
    np.testing.assert_array_equal(cohort.stays["death"], expected)
    assert note in cohort.notes[0]


def test_readmitted_patients_keep_both_classes_if_their_stays_are_unordered(tmp_path):
    text = "patient_id,stay_id,hour,hr\n1,a,0,80\n1,b,0,80\n2,c,0,80\n2,d,0,80\n"
    cohort = read_table_text(tmp_path, text, static="patient_id,death\n1,1\n2,0\n")
    assert list(cohort.stays["death"]) == [1, 1, 0, 0]
    assert "also 1 for 2 stays" in cohort.notes[0]


def test_a_placeholder_death_time_excludes_no_survivor(tmp_path):
    text = "stay_id,time,hr,deathtime\na,2024-01-15 08:00,80,1900-01-01\n"
    text += "b,2024-01-15 08:00,80,2024-01-15 10:00\n"
    np.testing.assert_array_equal(read_table_text(tmp_path, text).stays["death_hour"], [np.nan, 2])


def test_interval_value_is_available_only_at_end_time(tmp_path):
    cohort = read_table_text(tmp_path, "stay_id,start_time,end_time,lact,norepi\n1,0,2,2,10\n1,2,3,3,5\n")
    assert get_hours(cohort, "lact") == [2, 3]
    assert get_values(cohort, "norepi") == [10, 10, 5]


@pytest.mark.parametrize(("name", "section"), [("value", "I&O|Intake (ml)"), ("volume_ml", "Intake")])
def test_fluid_balance_volume_is_not_read_as_rate_or_count(tmp_path, name, section):
    text = f"stay_id,hour,section,variable,{name}\n1,0,Output,urine,80\n1,1,{section},Norepinephrine,12\n"
    text += f"1,1,{section},Platelets,250\n"
    cohort = read_table_text(tmp_path, text, columns={"value": name})
    assert list(cohort.series) == ["urine"]
    assert "Norepinephrine (a volume in mL" in cohort.private_notes[-1]
    assert get_values(
        read_table_text(tmp_path, text, columns={"value": name}, units={"norepi": "µg/min"}), "norepi"
    ) == [12]


def test_a_dose_per_kg_uses_the_weight_on_admission_or_else_the_last_one(tmp_path):
    text = "stay_id,hour,hr,norepi (µg/kg/min),weight\na,0,80,,\na,2,,,70\na,3,,0.1,\n"
    text += "b,0,80,,50\nb,2,,,70\nb,3,,0.1,\n"
    assert get_values(read_table_text(tmp_path, text), "norepi") == [7, 5]
