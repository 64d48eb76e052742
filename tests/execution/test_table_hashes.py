from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from icuboost.cohort.data import Exclusion, Rows
from icuboost.cohort.table import TaskTable
from icuboost.execution.table_hashes import compute_cache_key, compute_fingerprint

TABLE = TaskTable(
    rows=Rows(np.array([0, 0, 1], np.int32), np.array([0, 3600, 0], np.int32)),
    features=pd.DataFrame(
        {
            "hr__last": np.array([80, np.nan, 0], np.float32),
            "sex__value": pd.Categorical(["male", "male", None]),
        }
    ),
    label=np.log([1.1, 2.1, 3.1]),
    stays=pd.DataFrame({"stay_id": ["a", "b"], "patient_id": ["a", "b"], "icd": [("I21", "N17"), None]}),
    binary=False,
    label_name="lactate",
    metrics=("mse",),
    baselines={"persistence": np.array([np.nan, 0.1, 0.7])},
)
DATA_CHANGES = {
    "feature": {"features": TABLE.features.fillna({"hr__last": 0})},
    "category": {"features": TABLE.features.assign(sex__value=pd.Categorical(["female", "female", None]))},
    "feature name": {"features": TABLE.features.rename(columns={"hr__last": "hr__mean"})},
    "label": {"label": TABLE.label + np.array([0, 0, 1e-5])},
    "time": {"rows": Rows(TABLE.rows.stay, TABLE.rows.second + 1)},
    "patient": {"stays": TABLE.stays.assign(patient_id="a")},
    "diagnosis": {"stays": TABLE.stays.assign(icd=[("I21",), None])},
    "baseline": {"baselines": {"persistence": np.array([np.nan, 0.1, 0.8])}},
    "warm-up": {"warm_up": TABLE},
}
OTHER_CHANGES = {
    "note": {"notes": ("Reworded.",)},
    "exclusion": {"exclusions": (Exclusion("reworded", 1, "rows"),)},
    "label name": {"label_name": "ln(lactate)"},
    "metric": {"metrics": ("mae",)},
    "last bit": {"label": np.nextafter(TABLE.label, 9)},
    "column order": {"features": TABLE.features.iloc[:, ::-1]},
}


@pytest.mark.parametrize("change", DATA_CHANGES.values(), ids=DATA_CHANGES)
def test_a_changed_data_value_changes_both_hashes(change):
    assert compute_fingerprint(replace(TABLE, **change)) != compute_fingerprint(TABLE)
    assert compute_cache_key(replace(TABLE, **change)) != compute_cache_key(TABLE)


@pytest.mark.parametrize("change", OTHER_CHANGES.values(), ids=OTHER_CHANGES)
def test_any_other_change_affects_only_the_cache_key(change):
    assert compute_fingerprint(replace(TABLE, **change)) == compute_fingerprint(TABLE)
    assert compute_cache_key(replace(TABLE, **change)) != compute_cache_key(TABLE)


def test_the_fingerprint_ignores_the_sign_of_zero_and_nan():
    features = TABLE.features.assign(hr__last=np.array([80, -np.nan, -0.0], np.float32))
    assert compute_fingerprint(replace(TABLE, features=features)) == compute_fingerprint(TABLE)


def test_the_fingerprint_matches_that_of_stored_runs():
    assert compute_fingerprint(TABLE) == "v2-d2569cf429e59e5917da5f13d153e995"
