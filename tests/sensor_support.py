"""Small cohorts and fits for the SaO2 sensor's tests."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import load_concepts
from icuboost.plugins.contracts import Problem, Training
from tests.support import create_plugin, run_plan


def build_sensor_cohort(entries, signals=("hr",), **stay_columns):
    """From (stay index, hour, concept, value)."""
    frame = pd.DataFrame(entries, columns=["stay", "hour", "concept", "value"])
    stays = pd.DataFrame({"stay_id": [f"s{n}" for n in range(frame["stay"].max() + 1)], **stay_columns})
    measurements = {
        name: Measurements(part["stay"].to_numpy(), part["hour"].to_numpy(), part["value"].to_numpy(float))
        for name, part in frame.groupby("concept")
    }
    return replace(build_cohort("toy", stays, measurements, load_concepts()), sensor_signals=signals)


@cache
def simulate_cohort(patients=10, seed=0):
    return create_plugin("dataset", "synthetic_ventilator", patients=patients, seed=seed).load(
        load_concepts()
    )


@cache
def simulate_table(protocol="strict", patients=10):
    return create_plugin("task", "sao2", protocol=protocol).build(simulate_cohort(patients))


def create_small_model(name, **settings):
    return create_plugin("model", name, **{"n_estimators": 15} | settings)


def fit_model(model, table, early_stopping_table=None):
    return model.fit(Training(table, None, seed=0, threads=1, watched=early_stopping_table))


def select_first_stays(table, count):
    return np.arange(len(table.stays)) < count


def evaluate_model(table, model, evaluation, **settings):
    problem = Problem(table, create_plugin("anchor", "none"), seed=42, fingerprint="")
    return run_plan(create_plugin("evaluation", evaluation, **settings).evaluate(problem, [model]))[0]


def cross_validate_model(table, model, folds=3):
    return evaluate_model(table, model, "grouped_cv", folds=folds)


def analyse_model(table, model, **task_settings):
    result = cross_validate_model(table, model)
    tables = result.tables
    task = create_plugin("task", "sao2", **task_settings)
    return task.analyse(result.predictions, tables["warm_up"].frame, tables["folds"].frame)
