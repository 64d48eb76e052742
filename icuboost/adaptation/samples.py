"""Samples of a target's patients, and the folds within them."""

from dataclasses import replace

import numpy as np

from icuboost.analysis.sample_size import check_sample_size
from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.data import Rows
from icuboost.cohort.table import TaskTable
from icuboost.metrics.bootstrap import compute_score_draws
from icuboost.metrics.definitions import METRICS, get_selection_metric

FOLD_COUNT = 5
MIN_SAMPLE_PATIENTS = 2 * FOLD_COUNT  # so that every fold has two


def find_skip_reason(table: TaskTable, rows: IntArray) -> str | None:
    """The reason why `rows` cannot be cross-validated, or None."""
    shortfalls = check_sample_size(
        table.label[rows], table.patient[rows], table.binary, MIN_SAMPLE_PATIENTS, 2
    )
    if not shortfalls:
        return None
    if shortfalls[0].label is None:
        return f"fewer than {MIN_SAMPLE_PATIENTS} patients"
    return "one class in a single patient" if shortfalls[0].patient_count else "a single class"


def assign_stratified_folds(table: TaskTable, rows: IntArray, seed: int) -> IntArray:
    """Each row's fold index. Patients are stratified by class, so every training set has both classes."""
    patients, patient_index = np.unique(table.patient[rows], return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(patients))
    if table.binary:
        event_fraction = np.bincount(patient_index, table.label[rows]) / np.bincount(patient_index)
        stratum = (event_fraction > 0).astype(int) + (event_fraction == 1)
        # Strata: 0 = no positive row, 1 = mixed, 2 = only positive rows.
        order = order[np.argsort(stratum[order], kind="stable")]
    return (np.argsort(order) % FOLD_COUNT)[patient_index]


def compute_pooled_losses(table: TaskTable, rows: IntArray, predictions: FloatArray) -> FloatArray:
    """The selection loss of each row of `predictions`, which is (candidates, rows); inf where undefined."""
    metric = get_selection_metric(table.metrics)
    scored = [(metric, prediction) for prediction in predictions]
    scores = compute_score_draws(scored, table.label[rows], table.patient[rows], resamples=0)[:, 0]
    return np.nan_to_num([METRICS[metric].to_loss(value) for value in scores], nan=np.inf)


def compact_table(table: TaskTable, stays: BoolArray) -> TaskTable:
    """The table restricted to `stays` and reindexed, which keeps thousands of small fits cheap."""
    new_index = (np.cumsum(stays) - 1).astype(np.int32)
    selected_stays = table.stays[stays].reset_index(drop=True)

    def reindex_stays(part: TaskTable) -> TaskTable:
        warm_up = None if part.warm_up is None else reindex_stays(part.warm_up)
        rows = Rows(new_index[part.rows.stay], part.rows.second)
        return replace(part, stays=selected_stays, rows=rows, warm_up=warm_up, onsets=None)

    return reindex_stays(table.select_stays(stays))
