"""Which tasks a cohort supports, and how many labels each has."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from icuboost.cohort.data import Cohort
from icuboost.cohort.labels.labels import Labels
from icuboost.cohort.labels.outcome import list_outcome_names, select_outcome_inputs
from icuboost.errors import InputError
from icuboost.plugins.contracts import Task
from icuboost.plugins.tasks.outcome import OutcomeTask
from icuboost.plugins.tasks.windowed import ForecastTask

_MAX_OUTCOMES = 12
_COUNT_COLUMNS = ["rows", "patients", "positive_rows", "prevalence", "label_mean"]


def check_task_support(
    cohort: Cohort, default_tasks: Mapping[str, Task]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for each task with its default settings, and one for each task and environment.

    The column `obstacle` holds the error that a run would raise. Labels are counted if they can be built.
    """
    task_rows, environment_counts = [], []
    for name, task in _iterate_tasks(cohort, default_tasks):
        task_row: dict[str, Any] = {"task": name, "obstacle": ""}
        try:
            labels = _build_labels(task, cohort)
            rows = (
                cohort.stays[["site", "environment", "patient_id"]].astype("category").take(labels.rows.stay)
            )
            rows = rows.assign(task=name, label=labels.values)
            task_row |= _count_labels(rows, ["task"], labels.binary).to_dict("records")[0]
            environment_counts.append(_count_labels(rows, ["task", "site", "environment"], labels.binary))
            _require_runnable_task(task, cohort, labels)
        except InputError as error:
            invalid_concepts = [
                name for name, problem in cohort.unit_problems.items() if problem in str(error)
            ]
            task_row["obstacle"] = (
                f"See the error for {' and '.join(invalid_concepts)}." if invalid_concepts else str(error)
            )
        task_rows.append(task_row)
    tasks = pd.DataFrame(task_rows).reindex(columns=["task", *_COUNT_COLUMNS, "obstacle"])
    tasks.insert(1, "supported", tasks["obstacle"] == "")
    return tasks, pd.concat(environment_counts, ignore_index=True) if environment_counts else pd.DataFrame()


def _iterate_tasks(cohort: Cohort, default_tasks: Mapping[str, Task]) -> Iterator[tuple[str, Task]]:
    for name, task in default_tasks.items():
        if isinstance(task, OutcomeTask) and (labels := _list_candidate_outcomes(cohort)):
            for label in labels:
                yield f"{name} task.label={label}", replace(task, label=label)
        else:
            yield name, task


def _list_candidate_outcomes(cohort: Cohort) -> list[str]:
    """Hourly and binary labels first, as a static table may have many numeric columns, including ids."""
    names = list_outcome_names(cohort)
    preferred = [
        name for name in names if name in cohort.series or cohort.stays[name].dropna().isin((0, 1)).all()
    ]
    return [*preferred, *(name for name in names if name not in preferred and not name.endswith("id"))][
        :_MAX_OUTCOMES
    ]


def _build_labels(task: Task, cohort: Cohort) -> Labels:
    """Build the labels only, without features, if `task` supports that."""
    if not isinstance(task, ForecastTask | OutcomeTask):
        table = task.build(cohort)
        return Labels(table.rows, table.label, table.label_name, table.binary)
    labels = task.build_labels(cohort)
    labels.require_rows(cohort.name)
    return labels


def _require_runnable_task(task: Task, cohort: Cohort, labels: Labels) -> None:
    if isinstance(task, OutcomeTask):
        cohort.require_plausible_units(select_outcome_inputs(cohort, task.label, task.inputs, task.exclude))
    elif isinstance(task, ForecastTask):
        cohort.require_plausible_units(task.get_inputs(cohort))
    if labels.binary and np.ptp(labels.values) == 0:
        raise InputError(f"The label is {labels.values[0]:g} in every row.")


def _count_labels(rows: pd.DataFrame, keys: list[str], binary: bool) -> pd.DataFrame:
    label = (
        {"positive_rows": ("label", "sum"), "prevalence": ("label", "mean")}
        if binary
        else {"label_mean": ("label", "mean")}
    )
    groups = rows.groupby(keys, observed=True)
    return groups.agg(rows=("label", "size"), patients=("patient_id", "nunique"), **label).reset_index()
