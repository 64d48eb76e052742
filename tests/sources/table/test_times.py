import pandas as pd
import pytest

from tests.table_support import get_hours, get_read_error, load_table_file, read_table_text


def build_csv(*times, name="time"):
    return f"patient_id;{name};hr\n" + "".join(f"1;{time};{80 + n}\n" for n, time in enumerate(times))


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-12 23:30", "2024-01-13 01:00:00"),
        ("2024-01-12T22:30:00Z", "2024-01-13T01:00:00.000+01:00"),
        ("12.01.2024 23:30", "13.01.2024 01:00"),
        ("1/12/2024 11:30 PM", "1/13/2024 1:00 AM"),
        ("1/12/2024 12:30 AM", "1/12/2024 2 am", "1/13/2024"),
        ("12 Jan 2024 23:30", "January 13, 2024 01:00"),
        ("12JAN2024:23:30:00", "13JAN2024:01:00:00"),
        ("202401122330", "20240113T010000"),
        ("2024/01/12 22:30", "2024/01/12 24:00"),
        ("0", "1,5"),
        ("00:00", "01:30", "48:00"),
        ("0 days 00:00:00", "0 days 01:30:00"),
    ],
)
def test_time_formats(tmp_path, times):
    assert get_hours(read_table_text(tmp_path, build_csv(*times)))[:2] == [0, 1.5]


@pytest.mark.parametrize(
    ("unit", "times"),
    [
        ("minutes", (0, 90)),
        ("days", (0, 0.0625)),
        ("excel", (45302.5, 45302.5625)),
        ("unix", (1704960000, 1704965400)),
    ],
)
def test_units_of_time(tmp_path, unit, times):
    assert get_hours(read_table_text(tmp_path, build_csv(*times), units={"time": unit})) == [0, 1.5]


def test_unix_milliseconds_are_rejected(tmp_path):
    assert "is not a timestamp within 1,000 years" in get_read_error(
        tmp_path, build_csv(1704960000000), units={"time": "unix"}
    )


def test_a_unit_of_time_in_the_header(tmp_path):
    assert get_hours(read_table_text(tmp_path, build_csv(0, 90, name="Time (min)"))) == [0, 1.5]


@pytest.mark.parametrize(
    ("times", "order", "gap"),
    [
        (("01/02/2024 08:00", "02/02/2024 08:00"), "dmy", 24),
        (("02/01/2024 08:00", "02/02/2024 08:00"), "mdy", 24),
        (("31.12.99 08:00", "01.01.00 08:00", "15.01.00 09:00"), None, 24),
        (("13.01.24 08:00", "14.01.24 08:00"), "dmy", 24),
        (("24-01-13 08:00", "24-01-14 08:00"), "ymd", 24),
    ],
)
def test_the_order_of_day_and_month_is_never_guessed(tmp_path, times, order, gap):
    if order:
        message = get_read_error(tmp_path, build_csv(*times))
        assert "data.csv, row 2, column time" in message
        assert "dataset.date_order" in message
    assert (
        get_hours(read_table_text(tmp_path, build_csv(*times), date_order=order, long_gaps="keep"))[1] == gap
    )


def test_inconsistent_date_order_is_rejected(tmp_path):
    message = get_read_error(tmp_path, build_csv("13/01/2024 08:00", "14/01/2024 08:00", "01/15/2024 08:00"))
    assert "row 4, column time: '01/15/2024 08:00' has day and month in another order" in message
    assert "row 3" in get_read_error(tmp_path, build_csv("2024-02-28 08:00", "2024-02-30 08:00"))


def test_dates_and_times_of_day_in_two_columns(tmp_path):
    text = "patient_id,date,time,hr\n1,2024-01-12,23:30,80\n1,2024-01-13,01:00,81\n"
    assert get_hours(read_table_text(tmp_path, text)) == [0, 1.5]
    assert get_hours(
        read_table_text(tmp_path, text.replace("23:30", "11:30 PM").replace("01:00", "1:00 AM"))
    ) == [0, 1.5]
    assert "may be a time of day" in get_read_error(tmp_path, build_csv("23:30", "01:00"))
    numbered = "patient_id,date,hour,hr\n1,2024-01-12,23,80\n1,2024-01-13,1,81\n"
    assert "dataset.columns.date" in get_read_error(tmp_path, numbered)
    assert get_hours(read_table_text(tmp_path, numbered, columns={"date": "date"})) == [0, 2]
    assert get_hours(read_table_text(tmp_path, numbered, units={"time": "hours"})) == [1, 23]


SPRING = ("2024-03-30 22:00", "2024-03-31 07:00")


def test_daylight_saving_does_not_distort_a_gap(tmp_path):
    assert "dataset.timezone" in get_read_error(tmp_path, build_csv(*SPRING))
    assert get_hours(read_table_text(tmp_path, build_csv(*SPRING), timezone="Europe/Vilnius")) == [0, 8]
    assert get_hours(read_table_text(tmp_path, build_csv(*SPRING), timezone="UTC")) == [0, 9]
    assert get_hours(read_table_text(tmp_path, build_csv(SPRING[0] + "+01:00", SPRING[1] + "+02:00"))) == [
        0,
        8,
    ]
    aware = pd.to_datetime(SPRING).tz_localize("Europe/Zurich")
    pd.DataFrame({"patient_id": 1, "time": aware, "hr": 80}).to_parquet(tmp_path / "aware.parquet")
    assert get_hours(load_table_file(tmp_path / "aware.parquet")) == [0, 8]


def test_times_in_the_skipped_hour_imply_no_dst_transition(tmp_path):
    times = pd.date_range("2024-03-30 22:00", periods=10, freq="h")
    assert get_hours(read_table_text(tmp_path, build_csv(*times))) == list(range(10))
    assert "row 6, column time: '2024-03-31 02:00:00' does not exist" in get_read_error(
        tmp_path, build_csv(*times), timezone="Europe/Zurich"
    )


@pytest.mark.parametrize(("policy", "expected"), [("earlier", [0, 2.5]), ("later", [0, 3.5]), ("drop", [0])])
def test_repeated_dst_hour(tmp_path, policy, expected):
    text = build_csv("2024-10-27 00:00", "2024-10-27 02:30")
    assert "dataset.repeated_hour" in get_read_error(tmp_path, text, timezone="Europe/Zurich")
    assert (
        get_hours(read_table_text(tmp_path, text, timezone="Europe/Zurich", repeated_hour=policy)) == expected
    )


def test_times_with_and_without_a_zone(tmp_path):
    text = build_csv("2024-01-12 08:00Z", "2024-01-12 10:00")
    assert "row 3, column time: '2024-01-12 10:00' has no time zone" in get_read_error(tmp_path, text)
    assert get_hours(read_table_text(tmp_path, text, timezone="Europe/Zurich")) == [0, 1]
    static = "patient_id,admitted\n1,2024-01-12 08:30\n"
    assert "column admitted" in get_read_error(tmp_path, build_csv("2024-01-12 08:00Z"), static=static)


@pytest.mark.parametrize("year", ["2025", "2204", "2023", "1024"])
def test_a_mistyped_year_never_becomes_a_long_grid(tmp_path, year):
    text = build_csv("2024-01-12 08:00", f"{year}-01-12 09:00", "2024-01-12 10:00")
    admitted = "patient_id,admitted\n1,2024-01-12 08:00\n"
    for settings in ({}, {"long_gaps": "keep"}, {"static": admitted}):
        cohort = read_table_text(tmp_path, text, **settings)
        assert get_hours(cohort) == [0, 2]
        assert [(exclusion.reason, exclusion.count) for exclusion in cohort.exclusions] == [
            ("at an impossible time", 1)
        ]
        assert "row 3, column time" in cohort.private_notes[0]


def test_a_stay_of_over_a_year(tmp_path):
    text = build_csv(*pd.date_range("2024-01-12 08:00", periods=101, freq="5D"))
    static = "patient_id,discharged\n1,{}-05-27 08:00\n"
    assert (
        read_table_text(tmp_path, text, static=static.format(2025), timezone="UTC").stays["last_hour"][0]
        == 501 * 24
    )
    assert "column discharged" in get_read_error(tmp_path, text, static=static.format(2026), timezone="UTC")


def test_unitless_minutes_are_not_read_as_a_long_stay(tmp_path):
    text = build_csv(*range(0, 10_000, 240))
    assert "dataset.units.time=hours" in get_read_error(tmp_path, text)
    assert get_hours(read_table_text(tmp_path, text, units={"time": "hours"}))[-1] == 9840


def test_empty_discharged_column_falls_back_to_the_static_table(tmp_path):
    text = "patient_id,hour,hr,discharged\n1,0,80,\n1,1,80,\n2,0,80,\n"
    cohort = read_table_text(tmp_path, text, static="patient_id,discharged\n1,5\n2,7\n")
    assert cohort.stays["last_hour"].tolist() == [5, 7]


def test_numbers_beyond_the_limit_suggest_a_unit(tmp_path):
    assert "dataset.units.time" in get_read_error(tmp_path, build_csv(45302.5, 45302.6))


def test_a_readmission_under_one_id(tmp_path):
    text = build_csv("2024-01-12 08:00", "2024-01-12 09:00", "2024-02-20 10:00", "2024-02-20 12:00")
    assert "row 4, column time: '2024-02-20 10:00' comes 39 days after" in get_read_error(tmp_path, text)
    cohort = read_table_text(
        tmp_path, text + "2;2024-01-12 08:00;70\n", static="patient_id,age\n1,60\n2,70\n", long_gaps="split"
    )
    assert get_hours(cohort) == [0, 1, 0, 2, 0]
    assert cohort.stays[["stay_id", "patient_id", "age"]].to_numpy().tolist() == [
        ["1", "1", 60],
        ["1#2", "1", 60],
        ["2", "2", 70],
    ]


def test_admission_and_discharge_bound_a_stay(tmp_path):
    text = build_csv("2023-12-01 08:00", "2024-01-12 09:30", "2024-02-13 09:00")
    static = "patient_id,admitted,discharged\n1,2024-01-12 08:00,{}\n"
    cohort = read_table_text(tmp_path, text, static=static.format("2024-01-12 20:00"))
    assert get_hours(cohort) == [-42 * 24, 1.5]
    assert (cohort.stays["last_hour"][0], cohort.exclusions[0].reason) == (12, "after the end of the stay")
    assert "static.csv, row 2, column discharged" in get_read_error(
        tmp_path, build_csv("2024-01-12 09:30"), static=static.format("2025-01-12 20:00")
    )
    assert "after its admission" in get_read_error(
        tmp_path, build_csv("2024-02-12 09:30"), static=static.format("")
    )


def test_a_discharge_without_a_time_of_day_loses_no_measurement(tmp_path):
    static = "patient_id,admitted,discharged\n1,2024-01-12,2024-01-13\n"
    assert get_hours(
        read_table_text(tmp_path, build_csv("2024-01-12 09:00", "2024-01-13 09:00"), static=static)
    ) == [0, 24]
    assert "is a flag" in get_read_error(tmp_path, build_csv(0, 30), static="patient_id,discharged\n1,1\n")


def test_date_only_discharge_among_timestamps_drops_no_measurement(tmp_path):
    text = build_csv("2024-01-12 09:00", "2024-01-13 09:00") + "2;2024-01-12 09:00;70\n"
    cohort = read_table_text(
        tmp_path, text, static="patient_id,discharged\n1,2024-01-13\n2,2024-01-12 12:00\n"
    )
    assert cohort.stays["last_hour"].tolist() == [24, 3]
    assert "row 2, column discharged: there is no time of day" in cohort.private_notes[0]


def test_unitless_discharge_requires_a_unit_unless_times_are_in_hours(tmp_path):
    text, static = build_csv(0, 600, name="time (min)"), "patient_id,discharged\n1,2880\n"
    assert "dataset.units.discharged" in get_read_error(tmp_path, text, static=static)
    assert "dataset.units.discharged" in get_read_error(
        tmp_path, build_csv("2024-01-12 09:00"), static=static
    )
    assert (
        read_table_text(tmp_path, text, static=static, units={"discharged": "minutes"}).stays["last_hour"][0]
        == 48
    )


def test_a_placeholder_for_an_open_stay(tmp_path):
    text, static = build_csv("2024-01-12 09:00"), "patient_id,discharged\n1,9999-12-31\n"
    assert list(read_table_text(tmp_path, text, static=static).stays["last_hour"]) == [0]
    assert "dataset.missing" in get_read_error(tmp_path, text, static=static.replace("-31", "-31 23:59"))
    assert get_hours(read_table_text(tmp_path, text, static=static, missing=["9999-12-31"])) == [0]


def test_date_only_cell_is_not_midnight_if_midnight_is_explicit(tmp_path):
    text = build_csv("2024-01-12 22:00", "2024-01-13 00:00", "2024-01-14", "2024-01-14 01:00")
    cohort = read_table_text(tmp_path, text)
    assert get_hours(cohort) == [0, 2, 27]
    assert "row 4, column time: '2024-01-14' has no time of day" in cohort.private_notes[0]


def test_measurements_without_a_time(tmp_path):
    assert "row 3, column time: an empty cell is no time" in get_read_error(tmp_path, build_csv(0, "", ""))
    assert read_table_text(tmp_path, build_csv(0, "")).exclusions[0].reason == "without a time"
