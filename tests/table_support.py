"""Writes small tables and reads them with dataset=table."""

import textwrap

import numpy as np
import openpyxl
import pandas as pd
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.errors import InputError
from tests.support import create_plugin


def write_file(directory, text, name="data.csv"):
    path = directory / name
    path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    return str(path)


def write_workbook(directory, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(directory / "data.xlsx")
    return directory / "data.xlsx"


def load_table_file(path, **settings):
    return create_plugin("dataset", "table", path=str(path), **settings).load(load_concepts())


def read_table_text(directory, text, static=None, mapping=None, **settings):
    """`text`, `static` and `mapping` are the files' contents."""
    if static:
        settings["static"] = write_file(directory, static, "static.csv")
    if mapping:
        settings["mapping"] = write_file(directory, mapping, "mapping.yaml")
    return load_table_file(write_file(directory, text), **settings)


def get_read_error(directory, text, **settings):
    with pytest.raises(InputError) as error:
        read_table_text(directory, text, **settings)
    return str(error.value)


def get_measurements(cohort, name):
    """(stay, hour, value) of each measurement."""
    series = cohort.series[name]
    ids = cohort.stays["stay_id"].take(series.stay)
    return list(zip(ids, (series.second / 3600).tolist(), series.value.round(4).tolist(), strict=True))


def get_values(cohort, name):
    return [value for _, _, value in get_measurements(cohort, name)]


def get_hours(cohort, name="hr"):
    return [hour for _, hour, _ in get_measurements(cohort, name)]


def assert_same_data(actual, expected):
    pd.testing.assert_frame_equal(actual.stays, expected.stays)
    assert list(actual.series) == list(expected.series)
    for name, series in actual.series.items():
        for attribute in ("offsets", "second", "value"):
            np.testing.assert_array_equal(
                getattr(series, attribute), getattr(expected.series[name], attribute)
            )


def simulate_wide_table(patients=30, seed=0):
    """A wide table of three sites, with irregular and repeated times and some rows without a value."""
    rng, rows_per_patient = np.random.default_rng(seed), 24
    patient = np.repeat(np.arange(patients), rows_per_patient)
    level = rng.normal(0, 0.5, patients)[patient]
    minutes = rng.choice([0, 20, 60, 95, 150], (patients, rows_per_patient)).cumsum(axis=1).ravel()

    def mask_randomly(numbers, observed_fraction, digits):
        return np.where(rng.random(len(patient)) < observed_fraction, numbers.round(digits), np.nan)

    return pd.DataFrame(
        {
            "patient_id": [f"{number:03}" for number in patient],
            "site": np.array(["Bern", "Kaunas", "Zürich"])[patient % 3],
            "time": pd.Timestamp("2024-01-12 08:30") + pd.to_timedelta(minutes + 700 * patient, "min"),
            "age": 40.0 + patient % 45,
            "sex": np.where(patient % 2, "F", "M"),
            "death": (level > 0.2).astype(int),
            "lact": mask_randomly(np.exp(0.6 + level + rng.normal(0, 0.2, len(patient))), 0.5, 1),
            "hr": mask_randomly(rng.normal(85 + 20 * level, 6), 0.7, 0),
            "urine": mask_randomly(rng.uniform(20, 1500, len(patient)), 0.3, 0),
        }
    )


def to_long_table(wide):
    keys = ["patient_id", "site", "time"]
    return wide.melt(keys, ["lact", "hr", "urine"]).dropna()


def to_static_table(wide):
    return wide[["patient_id", "age", "sex", "death"]].drop_duplicates()
