"""The root's histogram under the squared loss, without a pass over the rows.

With unit weights and group anchors, a row's gradient is its residual plus its group's penalty gradient, and a
tree shifts the residual by one value per leaf. The root's sums therefore follow from the row counts of the
groups and of the last tree's leaves. Counting the leaves takes at most half a pass, and on real data far
less.
"""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.estimators.boosting.histogram import WORD_CELLS, get_cell_index, pack_cell, unpack_cell
from icuboost.estimators.boosting.losses import LossInputs
from icuboost.estimators.boosting.penalty import AnchorRows
from icuboost.estimators.boosting.work_queue import run_in_threads
from icuboost.estimators.compiled import compile_cached, compile_routine

# With fewer rows, a pass over them is quicker than one over the counts.
_MIN_ROWS_PER_LEAF, _MIN_ROWS_PER_GROUP = 512, 1024
_INT32_MAX = 2.0**31 - 1


class RootSums(NamedTuple):
    """Both arrays are empty where the root has to be summed over its rows."""

    residuals: FloatArray  # (words, cells)
    counts: IntArray  # (words, groups, cells)


def create_root_sums(
    words: IntArray, rows: LossInputs, anchor: AnchorRows, leaf_count: int, threads: int
) -> RootSums:
    group_count = max(anchor.width, 1)
    has_enough_rows = len(rows.score) >= max(
        _MIN_ROWS_PER_LEAF * leaf_count, _MIN_ROWS_PER_GROUP * group_count
    )
    if rows.probit or len(anchor.row_start) or not has_enough_rows or (rows.weight != 1).any():
        words = words[:0]
    root = RootSums(
        np.zeros((len(words), WORD_CELLS)), np.zeros((len(words), group_count, WORD_CELLS), np.int32)
    )

    def sum_word(word: int) -> None:
        _sum_rows(words[word], rows.score, rows.label, anchor.column, root.residuals[word], root.counts[word])

    run_in_threads(sum_word, range(len(words)), threads)
    return root


@compile_cached
def _sum_rows(
    words: IntArray,
    score: FloatArray,
    label: FloatArray,
    group: IntArray,
    residuals: FloatArray,
    counts: IntArray,
) -> None:
    for row in range(len(words)):
        word, residual, group_index = (
            words[row],
            score[row] - label[row],
            group[row] if len(group) else np.uint32(0),
        )
        for byte in range(8):
            residuals[get_cell_index(word, byte)] += residual
            counts[group_index, get_cell_index(word, byte)] += 1


@compile_routine
def add_leaf_residuals(residuals: FloatArray, histogram: IntArray, value: float) -> None:
    """Move one word's residuals by a leaf's value, given per unit of its histogram's curvature."""
    for cell in range(WORD_CELLS):
        residuals[cell] += value * unpack_cell(histogram[cell])[1]


@compile_routine
def fill_root_histogram(
    residuals: FloatArray,
    counts: IntArray,
    penalty_gradient: FloatArray,
    scales: FloatArray,
    sums: FloatArray,
    histogram: IntArray,
) -> None:
    """One word's histogram. `penalty_gradient` is empty without a penalty, and `sums` is scratch."""
    for cell in range(WORD_CELLS):
        sums[cell], histogram[cell] = residuals[cell], 0
    for group in range(len(counts)):
        group_gradient = penalty_gradient[group] if len(penalty_gradient) else 0.0
        for cell in range(WORD_CELLS):
            sums[cell] += group_gradient * counts[group, cell]
            histogram[cell] += counts[group, cell]
    gradient_scale, curvature_scale = scales[0], scales[1]
    for cell in range(WORD_CELLS):
        # After a perfect fit the scale is very large, and these sums are pure rounding error.
        gradient = min(max(sums[cell] * gradient_scale, -_INT32_MAX), _INT32_MAX)
        histogram[cell] = pack_cell(gradient, histogram[cell] * curvature_scale)
