"""The contract of a task. Above all, no feature may use data from after its row's time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from icuboost.arrays import IntArray
from icuboost.cohort.data import Cohort, Series
from icuboost.cohort.hourly import build_time_keys
from icuboost.cohort.table import Recipe, TaskTable
from icuboost.errors import format_list
from icuboost.metrics.definitions import METRICS
from icuboost.plugins.contracts import Task
from icuboost.testing.rules import assert_rule, compute_digest, enforce_contract, round_trip_pickle

_PERTURBATION_COUNT = 3
_RETAINED_FRACTION = 0.8  # of future measurements; fewer would leave too few rows with a label
_MAX_ADDED_HOURS = 24
_DISCHARGE_COLUMNS = ("death", "icd")  # stay columns that are known only at discharge


def check_task(task: Task, cohort: Cohort) -> None:
    with enforce_contract(task, Task, cohort=cohort):
        table = task.build(cohort)
        _check_layout(table)
        round_trip_pickle(table, "The table")
        assert_rule(
            compute_digest(task.build(cohort)) == compute_digest(table),
            "Building twice must give the same table.",
        )
        compared_count = 0
        for seed in range(_PERTURBATION_COUNT):
            rng = np.random.default_rng(seed)
            cutoff = _sample_cutoff_times(table, rng)
            compared_count += _check_no_lookahead(
                table, task.build(_perturb_future_data(cohort, cutoff, rng)), cutoff
            )
        assert_rule(
            compared_count,
            "No row remained after perturbing future data, so none was checked. Use more stays.",
        )
        if table.recipe is not None:
            _check_recipe(table.recipe, table, cohort)


def _check_layout(table: TaskTable) -> None:
    assert_rule(isinstance(table, TaskTable) and len(table), "build must return a TaskTable with rows.")
    lengths = {len(part) for part in (table.rows, table.features, table.label, *table.baselines.values())}
    assert_rule(len(lengths) == 1, "The rows, features, label and baselines must have one length.")
    assert_rule(table.features.index.equals(pd.RangeIndex(len(table))), "The features need a RangeIndex.")
    is_sorted = (np.diff(build_time_keys(table.rows.stay, table.rows.second)) >= 0).all()
    assert_rule(is_sorted, "The rows must be in order of stay, and then of time.")
    assert_rule(np.isfinite(table.label).all(), "Every row must have a finite label. Drop the other rows.")
    assert_rule(not table.binary or np.isin(table.label, (0, 1)).all(), "A binary label must be 0 or 1.")
    has_known_metrics = table.metrics and set(table.metrics) <= set(METRICS)
    assert_rule(has_known_metrics, f"The metrics must be some of {format_list(METRICS)}.")
    for name, column in table.features.items():
        if not isinstance(column.dtype, pd.CategoricalDtype):
            is_finite_float = column.dtype.kind == "f" and not np.isinf(column).any()
            assert_rule(
                is_finite_float, f"The feature {name} must be categorical, or floats without infinities."
            )
            assert_rule(not np.allclose(column, table.label), f"The feature {name} is the label.")


def _sample_cutoff_times(table: TaskTable, rng: np.random.Generator) -> IntArray:
    """Return a random row's second for each stay; 0 (admission) for a stay without rows."""
    cutoff, order = np.zeros(len(table.stays), np.int64), rng.permutation(len(table))
    cutoff[table.rows.stay[order]] = table.rows.second[order]
    return cutoff


def _perturb_future_data(cohort: Cohort, cutoff: IntArray, rng: np.random.Generator) -> Cohort:
    """After each stay's `cutoff`, drop and resample measurements, delay the end and permute outcomes."""

    def perturb_series(series: Series) -> Series:
        is_future = series.second > cutoff[series.stay]
        value = np.where(is_future, rng.choice(series.value, len(is_future)), series.value)
        order = np.lexsort((value, build_time_keys(series.stay, series.second)))
        return replace(series, value=value[order]).select_measurements(
            ~is_future | (rng.random(len(is_future)) < _RETAINED_FRACTION)
        )

    stays = cohort.stays.copy()
    added_hours = rng.integers(1, _MAX_ADDED_HOURS, len(stays))
    for end in ("last_hour", "end_hour"):
        stays[end] += added_hours
    for name in cohort.stays:
        if name in _DISCHARGE_COLUMNS or (name in cohort.concepts and cohort.concepts[name].outcome):
            stays[name] = stays[name].array[rng.permutation(len(stays))]
    return replace(
        cohort, stays=stays, series={name: perturb_series(values) for name, values in cohort.series.items()}
    )


def _check_no_lookahead(table: TaskTable, other: TaskTable, cutoff: IntArray) -> int:
    """Return the number of rows compared. A perturbation may remove a label, and with it the row."""
    original, perturbed = _select_inputs_until(table, cutoff).align(
        _select_inputs_until(other, cutoff), join="inner", axis=0
    )
    leaking = _find_differing_columns(original, perturbed)
    assert_rule(
        not leaking, f"The task looks ahead: a change after a row's time changed {format_list(leaking)}."
    )
    return len(original)


def _select_inputs_until(table: TaskTable, cutoff: IntArray) -> pd.DataFrame:
    inputs = table.features.assign(
        **{f"the baseline {name}": values for name, values in table.baselines.items()}
    )
    keys = pd.DataFrame({"stay": table.get_stay_column("stay_id"), "second": table.rows.second})
    keys["repeat"] = keys.groupby(["stay", "second"]).cumcount()
    return inputs.set_axis(pd.MultiIndex.from_frame(keys))[table.rows.second <= cutoff[table.rows.stay]]


def _check_recipe(recipe: Recipe, table: TaskTable, cohort: Cohort) -> None:
    """Check the recipe restored from its state on a subset of stays, as a saved model uses it."""
    mask = np.arange(len(cohort.stays)) % 2 == table.rows.stay[0] % 2
    part = table.select_stays(mask)
    rows = replace(part.rows, stay=(np.cumsum(mask, dtype=np.int32) - 1)[part.rows.stay])
    recomputed = type(recipe).from_state(recipe.to_state()).features(cohort.select_stays(mask), rows)
    differing = _find_differing_columns(part.features, recomputed)
    assert_rule(
        not differing,
        f"The restored recipe must give the table's features for any stays: {format_list(differing)}.",
    )


def _find_differing_columns(first: pd.DataFrame, second: pd.DataFrame) -> list[str]:
    def is_column_equal(name: str) -> bool:
        if name not in first or name not in second:
            return False
        if first[name].dtype.kind != "f":
            return first[name].astype("str").equals(second[name].astype("str"))
        # A running sum over all stays may round differently once other values change.
        return np.allclose(first[name], second[name], rtol=1e-6, atol=1e-9, equal_nan=True)

    return [name for name in first.columns.union(second.columns) if not is_column_equal(name)]
