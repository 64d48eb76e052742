"""The SaO2 task's table: one row per reading, split into eligible rows and warm-up rows."""

from dataclasses import replace

import numpy as np

from icuboost.arrays import BoolArray
from icuboost.cohort.data import Cohort, Exclusion, Rows, to_grid_hour
from icuboost.cohort.death import drop_rows_after_death
from icuboost.cohort.lags import NO_INDEX, Timeline
from icuboost.cohort.quality import add_source_concepts
from icuboost.cohort.sensor_recipe import LAST_COLUMN, SensorRecipe
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError

SENSOR_METRICS = ("mape_macro", "mape_pooled", "mape_trimmed", "mape_median", "pearson_r")
OXIMETRY = "spo2"


def build_sensor_table(cohort: Cohort, recipe: SensorRecipe, borrow_first: bool) -> TaskTable:
    """With `borrow_first`, a warm-up row's history is the stay's first reading, at times its own label."""
    readings = Timeline(cohort, recipe.sao2)
    # Readings from before a stay's grid begins are history, but are not predicted.
    first_hour = cohort.stays["first_hour"].to_numpy()[readings.stay]
    is_on_grid = to_grid_hour(readings.second) >= first_hour
    gap_seconds = recipe.get_gap_seconds(cohort)
    is_eligible = readings.find_latest_index(Rows(readings.stay, readings.second), gap_seconds) != NO_INDEX
    if not (is_on_grid & is_eligible).any():
        raise InputError(
            f"None of the {len(is_on_grid):,} plausible SaO2 readings of {cohort.name} comes "
            f"{recipe.gap_hours:g} "
            "hours or more after another in its stay. Shorten task.gap_hours, or check the times."
        )
    warm_up = _build_table(cohort, recipe, readings, is_on_grid & ~is_eligible)
    if borrow_first:
        borrowed = recipe.compute_history_features(
            readings, warm_up.rows, readings.get_first_index(warm_up.rows), gap_seconds
        )
        features = warm_up.features.assign(**borrowed).astype(np.float32)
        warm_up = replace(warm_up, features=features, optimistic=True)
        warm_up = replace(warm_up, baselines={**warm_up.baselines, "persistence": borrowed[LAST_COLUMN]})
    low, high = recipe.sao2.bounds
    exclusions = (
        Exclusion(f"SaO2 outside {low:g}–{high:g}%", readings.implausible_count, "measurements"),
        Exclusion("SaO2 from before the stay", int((~is_on_grid).sum()), "rows"),
        Exclusion(f"warm-up: no SaO2 at least {recipe.gap_hours:g} h old", len(warm_up), "rows"),
    )
    table = replace(
        _build_table(cohort, recipe, readings, is_on_grid & is_eligible),
        warm_up=warm_up,
        optimistic=borrow_first,
        exclusions=tuple(exclusion for exclusion in exclusions if exclusion.count),
    )
    return drop_rows_after_death(table)


def _build_table(cohort: Cohort, recipe: SensorRecipe, readings: Timeline, mask: BoolArray) -> TaskTable:
    rows = Rows(readings.stay[mask], readings.second[mask])
    baselines = {"persistence": readings.find_latest_value(rows, recipe.get_gap_seconds(cohort))}
    if OXIMETRY in cohort.series and OXIMETRY not in cohort.unit_problems:
        baselines[OXIMETRY] = Timeline(cohort, cohort.concepts[OXIMETRY]).find_lagged_value(rows, 0)
    input_names = [concept.name for concept in recipe.concepts]
    return TaskTable(
        rows=rows,
        features=recipe.features(cohort, rows),
        label=readings.value[mask],
        stays=cohort.stays,
        binary=False,
        label_name="SaO2 (%)",
        metrics=SENSOR_METRICS,
        recipe=recipe,
        baselines=baselines,
        source_concepts=add_source_concepts([*input_names, *baselines.keys() & {OXIMETRY}], cohort),
        evaluation_only=cohort.evaluation_only,
    )
