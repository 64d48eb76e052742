"""Our tables beside the output of the anchor paper's published feature code, on the MIMIC-III demo."""

import numpy as np
import pandas as pd
import pytest

from icuboost.cohort.concepts import load_concepts
from tests.cohort_support import PAPER_CLEANING
from tests.support import create_plugin

PUBLISHED_SUFFIXES = {
    "last": "_ffilled",
    "last_squared": "_sq_ffilled",
    "missing_now": "_missing",
    "sd": "_std_h{}",
    "observed_share": "_fraction_nonnull_h{}",
    "missing_throughout": "_all_missing_h{}",
    "now": "",
    "value": "",
    "hours": "_num_h{}",
    "observed_hours": "_num_nonmissing_h{}",
}


@pytest.fixture(scope="module")
def cohort(open_data):
    return create_plugin(
        "dataset", "ricu", path=str(open_data / "icu-features-demo"), shift_hours=False
    ).load(load_concepts({}, PAPER_CLEANING))


@pytest.fixture(scope="module")
def published(open_data):
    frame = pd.read_parquet(open_data / "icu-features-demo/expected/mimic_demo-carevue.parquet")
    return frame.sort_values(["stay_id", "time_hours"], ignore_index=True)


def get_published_name(column, recipe):
    name, summary = column.split("__")
    if name == "time":
        return "time_hours"
    prefix = "" if load_concepts()[name].log_offset is None else "log_"
    return prefix + name + PUBLISHED_SUFFIXES.get(summary, f"_{summary}_h{{}}").format(recipe.window_hours)


@pytest.mark.parametrize(
    ("task", "settings", "column"),
    [
        ("lactate", {}, "log_lactate_in_4h"),
        ("creatinine", {}, "log_creatinine_in_24h"),
        ("circulatory_failure", {"phenylephrine": False}, "circulatory_failure_at_8h"),
        ("kidney_failure", {"rule": "published"}, "kidney_failure_at_48h"),
    ],
)
def test_labels(cohort, published, task, settings, column):
    table, expected = create_plugin("task", task, **settings).build(cohort), published.dropna(subset=column)
    assert table.get_stay_column("stay_id").astype(int).tolist() == expected["stay_id"].tolist()
    assert table.hour.tolist() == expected["time_hours"].tolist()
    np.testing.assert_allclose(table.label, expected[column].astype(float), atol=1e-12)


@pytest.mark.parametrize(("task", "count"), [("circulatory_failure", 145), ("kidney_failure", 115)])
def test_features_of_every_hour(cohort, published, task, count):
    recipe = create_plugin("task", task).build(cohort).recipe
    features = recipe.features(cohort, cohort.build_hourly_rows())
    assert len({get_published_name(column, recipe) for column in features}) == count
    for column, actual in features.items():
        expected = published[get_published_name(column, recipe)]
        if actual.dtype == "category":
            # The published code makes a category of "not recorded"; ours leaves it missing.
            levels = actual.astype("str").fillna("(MISSING)")
            assert levels.tolist() == expected.astype("str").fillna("(MISSING)").tolist(), column
        else:
            # Ours are float32. The published SD comes from differences of running sums, which leave
            # rounding noise where a window is constant and ours is exactly 0.
            tolerance = 1e-4 if column.endswith("__sd") else 1e-9
            np.testing.assert_allclose(
                actual, expected.astype(float), rtol=1e-6, atol=tolerance, err_msg=column
            )
