"""The contract of a dataset."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.data import DEATH_HOUR, HOUR, Cohort, Series
from icuboost.cohort.hourly import build_time_keys
from icuboost.plugins.contracts import Dataset
from icuboost.testing.rules import assert_rule, compute_digest, enforce_contract

_ID_COLUMNS = ["stay_id", "patient_id", "site", "environment"]
_BUILDER_REMEDY = "Use icuboost.cohort.builder.build_cohort to enforce this."


def check_dataset(dataset: Dataset, concepts: Mapping[str, Any] = MappingProxyType({})) -> None:
    """`concepts` are overrides of the catalogue, as in the config."""
    catalogue = load_concepts(concepts)
    with enforce_contract(dataset, Dataset, concepts=catalogue):
        cohort = dataset.load(catalogue)
        assert_rule(isinstance(cohort, Cohort), f"load must return a Cohort. {_BUILDER_REMEDY}")
        _check_stays(cohort.stays)
        for name, series in cohort.series.items():
            assert_rule(
                name in cohort.concepts, f"{name} is measured, so it must be one of the cohort's concepts."
            )
            _check_series(name, series, cohort.stays)
        for name in concepts:
            is_applied = name in cohort.concepts and (
                replace(cohort.concepts[name], charted_hourly=None) == catalogue[name]
            )
            assert_rule(
                is_applied,
                f"The cohort must use the concepts given to load, but ignores the change to {name}.",
            )
        reloaded = dataset.load(catalogue)
        assert_rule(
            compute_digest(reloaded) == compute_digest(cohort),
            "Loading twice must give the same cohort. Seed any sampling.",
        )


def _check_stays(stays: pd.DataFrame) -> None:
    for column in (*_ID_COLUMNS, "first_hour", "last_hour", "end_hour"):
        is_complete = column in stays and stays[column].notna().all()
        assert_rule(is_complete, f"Every stay must have a {column}. {_BUILDER_REMEDY}")
    assert_rule(
        stays.index.equals(pd.RangeIndex(len(stays))),
        f"Stays must be numbered from 0 (a RangeIndex). {_BUILDER_REMEDY}",
    )
    assert_rule(stays["stay_id"].is_unique, "Each stay_id must occur once, across all sites.")
    assert_rule((stays["first_hour"] <= stays["last_hour"]).all(), "No stay may end before it begins.")
    if DEATH_HOUR in stays:
        ends_after_death = (stays["end_hour"] > stays[DEATH_HOUR]).any()
        assert_rule(not ends_after_death, f"No stay may end after its {DEATH_HOUR}. {_BUILDER_REMEDY}")
    site_counts = stays.groupby("environment")["site"].nunique()
    assert_rule((site_counts == 1).all(), "Each environment must lie within one site.")


def _check_series(name: str, series: Series, stays: pd.DataFrame) -> None:
    is_covered = len(series.offsets) == len(stays) + 1 and series.offsets[-1] == len(series.value)
    assert_rule(
        is_covered,
        f"The offsets of {name} must cover the cohort's stays. Drop stays with Cohort.exclude_stays.",
    )
    assert_rule(np.isfinite(series.value).all(), f"The values of {name} must be finite. {_BUILDER_REMEDY}")
    is_sorted = (np.diff(build_time_keys(series.stay, series.second)) >= 0).all()
    assert_rule(is_sorted, f"Each stay's {name} must be in order of time. {_BUILDER_REMEDY}")
    in_stay = (series.second <= stays["last_hour"].to_numpy()[series.stay] * HOUR).all()
    assert_rule(in_stay, f"No {name} may come after its stay's last hour. {_BUILDER_REMEDY}")
