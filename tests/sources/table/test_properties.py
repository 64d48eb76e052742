"""Property tests: generated tables round-trip through randomly chosen file formats."""

import csv
import io
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from icuboost.errors import InputError
from tests.table_support import get_measurements, read_table_text

ZONE = "Europe/Zurich"
FORMATS = {
    "%Y-%m-%d %H:%M": None,
    "%Y-%m-%dT%H:%M:%S%z": None,
    "%d %b %Y %H:%M": None,
    "%d.%m.%Y %H:%M": "dmy",
    "%d/%m/%y %H:%M": "dmy",
    "%m/%d/%Y %I:%M %p": "mdy",
    "%m-%d-%y %H:%M:%S": "mdy",
}
STARTS = [
    datetime(2024, month, day, 12, tzinfo=UTC)
    for month, day in ((1, 2), (3, 30), (7, 11), (10, 26), (12, 31))
]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["007", "7", "a b", "Ü-1", "x,y;z"]),
        st.integers(0, 3000),  # minutes
        st.one_of(
            st.integers(1, 4999).map(lambda integer: 1000 * integer), st.integers(1, 4_999_000)
        ),  # thousandths
    ),
    min_size=1,
    max_size=8,
)
STYLES = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "marks": st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", " ")]),
        "format": st.sampled_from(sorted(FORMATS)),
        "start": st.sampled_from(STARTS),
        "newline": st.sampled_from(["\n", "\r\n"]),
        "above": st.sampled_from(["", "\ufeff", "ICU export\n\n"]),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
        "missing": st.sampled_from(["", "NA", "null", "-"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "long": st.booleans(),
    }
)


def serialize_table(rows, style):
    decimal, thousands = style["marks"]
    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=style["separator"], lineterminator=style["newline"], quoting=style["quoting"]
    )
    header = ["patient_id", "time", *(["variable", "value"] if style["long"] else ["hr", "urine"])]
    writer.writerow(map(style["case"], header))
    for patient, minute, amount in rows:
        time = (
            (style["start"] + timedelta(minutes=minute)).astimezone(ZoneInfo(ZONE)).strftime(style["format"])
        )
        number = f"{amount / 1000:_.3f}".rstrip("0").rstrip(".").replace(".", decimal).replace("_", thousands)
        writer.writerow([patient, time, "urine" if style["long"] else style["missing"], number])
    return (style["above"] + text.getvalue()).encode()


def compute_expected_measurements(rows):
    """An exact copy of an amount counts once."""
    first = {patient: min(row[1] for row in rows if row[0] == patient) for patient, _, _ in rows}
    return sorted(
        (patient, (minute - first[patient]) / 60, amount / 1000) for patient, minute, amount in set(rows)
    )


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@settings(max_examples=60)
@given(ROWS, STYLES)
def test_table_round_trips_or_error_names_the_disambiguating_setting(directory, rows, style):
    assume((style["separator"], style["marks"][1]) != (",", "."))  # between commas, 1.234 has a decimal point
    correct_settings = {
        "decimal": {".": "point", ",": "comma"}[style["marks"][0]],
        "date_order": FORMATS[style["format"]],
        "timezone": ZONE,
        "separator": {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe"}[style["separator"]],
    }
    overrides, cohort = {}, None
    while cohort is None:
        try:
            cohort = read_table_text(directory, serialize_table(rows, style), **overrides)
        except InputError as error:
            if "dataset.repeated_hour" in str(error):  # the repeated DST hour cannot be recovered
                return
            requested = [
                name for name in correct_settings if f"dataset.{name}" in str(error) and name not in overrides
            ]
            if not requested:
                raise
            overrides[requested[0]] = correct_settings[requested[0]]
    assert get_measurements(cohort, "urine") == compute_expected_measurements(rows)


CELLS = st.one_of(
    st.sampled_from(
        [
            "",
            "1",
            "2",
            "-1",
            "1,5",
            "1.234",
            "<3",
            "NA",
            "1e999",
            "hr",
            "age",
            "sex",
            "F",
            "yes",
            "08:00",
            "mg/dL",
            '"',
        ]
    ),
    st.sampled_from(
        [
            "2024-01-12 08:00",
            "01/02/03",
            "2999-12-31 23:59Z",
            "1000-01-01",
            "2024-10-27 02:30",
            "1 days 01:00",
        ]
    ),
    st.text(max_size=4),
)
NAMES = [
    "stay_id",
    "site",
    "date",
    "admitted",
    "discharged",
    "variable",
    "value",
    "unit",
    "age",
    "sex",
    "label",
]
NAMES += ["lact", "airway", "vent_ind", "icd", "year", "environment", "other", ""]
LENIENT = {
    "unreadable": "drop",
    "censored": "half",
    "decimal": "point",
    "date_order": "dmy",
    "short_rows": "pad",
}


@settings(max_examples=80)
@given(st.data(), st.sampled_from([{}, LENIENT, LENIENT | {"timezone": ZONE, "long_gaps": "split"}]))
def test_arbitrary_tables_raise_only_input_error(directory, data, overrides):
    def draw_table(required_names, valid_cells):
        names = required_names + data.draw(st.lists(st.sampled_from(NAMES), max_size=3))
        cells = [st.one_of(st.just(cell), st.just(cell), CELLS) for cell in valid_cells]
        rows = data.draw(st.lists(st.tuples(*cells, *[CELLS] * (len(names) - len(valid_cells))), max_size=4))
        return "\n".join(",".join(row) for row in [names, *rows]).encode()

    time = data.draw(st.sampled_from(["1", "2024-01-12 09:00"]))
    static = draw_table(["patient_id"], ["1"]) if data.draw(st.booleans()) else None
    with suppress(InputError):
        cohort = read_table_text(
            directory, draw_table(["patient_id", "time", "hr"], ["1", time, "80"]), static=static, **overrides
        )
        assert cohort.stays["last_hour"].max() <= 300 * 24  # a longer stay needs more rows


@given(st.binary(max_size=200))
def test_arbitrary_bytes_raise_input_error(directory, contents):
    with pytest.raises(InputError):
        read_table_text(directory, contents, encoding="latin-1")
