"""The best split of one feature in one leaf, from its histogram.

A split scores G_L²/(H_L + l2) + G_R²/(H_R + l2), where G sums the anchor loss's gradient and H the
unpenalised curvature. Limits, ties and categories follow LightGBM's defaults, so that both growers grow the
same trees. Like LightGBM, this takes a child's curvature fraction as its row fraction.
"""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.estimators.boosting.histogram import unpack_cell
from icuboost.estimators.compiled import compile_inline, compile_routine

MIN_LEAF_CURVATURE = 1e-3  # of a leaf
_MAX_ONE_HOT_BINS = 4
_MAX_LEFT_LEVELS = 32
_MIN_GROUP_ROWS = 100
_LEVEL_SMOOTHING = 10.0  # also the minimum row count with which a level can go left
_LEVEL_L2 = 10.0


class SplitConstraints(NamedTuple):
    """What a split of one leaf must respect, in the histogram's integer units."""

    total: int  # the leaf's cell
    l2: float
    min_curvature: float  # of each child
    curvature_per_row: float  # the leaf's mean curvature
    unit: float  # a curvature of 1


@compile_inline
def _score_split(left: int, constraints: SplitConstraints, l2: float) -> float:
    """Zero if a child would be too small."""
    left_gradient, left_curvature = unpack_cell(left)
    right_gradient, right_curvature = unpack_cell(constraints.total - left)
    allowed = (left_curvature >= constraints.min_curvature) & (right_curvature >= constraints.min_curvature)
    left_curvature, right_curvature = left_curvature + l2, right_curvature + l2
    numerator = (
        left_gradient * left_gradient * right_curvature + right_gradient * right_gradient * left_curvature
    )
    score = numerator / (left_curvature * right_curvature)
    return score if allowed else 0.0


@compile_routine
def _score_thresholds(
    cumulative: IntArray, missing_cell: int, constraints: SplitConstraints, scores: IntArray
) -> int:
    """Scores as their bit patterns, which sort alike, and whose maximum vectorises."""
    best = 0
    for index in range(len(cumulative)):
        score = np.float64(_score_split(cumulative[index] + missing_cell, constraints, constraints.l2))
        scores[index] = score.view(np.int64)
        best = max(best, scores[index])
    return best


@compile_routine
def find_best_threshold(
    histogram: IntArray,
    constraints: SplitConstraints,
    min_score: float,
    cumulative: IntArray,
    scores: IntArray,
) -> tuple[float, int, bool]:
    """The best score and, if above `min_score`, the last left bin and whether missing values go left."""
    missing, bin_count = histogram[0], len(histogram) - 1
    cell = 0
    for index in range(bin_count):
        cell += histogram[index + 1]
        cumulative[index] = cell
    best = _score_thresholds(cumulative[:bin_count], missing, constraints, scores)
    best_right = (
        _score_thresholds(cumulative[:bin_count], 0, constraints, scores[bin_count:]) if missing else 0
    )
    score = np.int64(max(best, best_right)).view(np.float64)
    if score <= min_score:
        return score, 0, False
    if best_right > best:
        index = 0
        while scores[bin_count + index] != best_right:
            index += 1
        return score, index + 1, False
    index = bin_count - 1
    while scores[index] != best:
        index -= 1
    return score, index + 1, True


@compile_routine
def find_best_levels(
    histogram: IntArray, constraints: SplitConstraints, order: IntArray, ratio: FloatArray
) -> tuple[float, int, int]:
    """The best score, and the range of `order` that holds the bins which go left."""
    best, first, stop = 0.0, 0, 0
    if len(histogram) <= _MAX_ONE_HOT_BINS:
        for level in range(1, len(histogram)):
            order[level], score = level, _score_split(histogram[level], constraints, constraints.l2)
            if score > best:
                best, first, stop = score, level, level + 1
        return best, first, stop

    level_count = _sort_levels(histogram, constraints, order, ratio)
    min_group_curvature = (_MIN_GROUP_ROWS - 0.5) * constraints.curvature_per_row
    for from_top in range(2):
        left, last_tried = 0, 0
        for size in range(1, min(_MAX_LEFT_LEVELS, (level_count + 1) // 2) + 1):
            left += histogram[order[level_count - size if from_top else size - 1]]
            if unpack_cell(constraints.total - left)[1] < min_group_curvature:
                break
            if (
                unpack_cell(left)[1] < constraints.min_curvature
                or unpack_cell(left - last_tried)[1] < min_group_curvature
            ):
                continue
            last_tried, score = (
                left,
                _score_split(left, constraints, constraints.l2 + _LEVEL_L2 * constraints.unit),
            )
            if score > best:
                best, first, stop = (
                    score,
                    level_count - size if from_top else 0,
                    level_count if from_top else size,
                )
    return best, first, stop


@compile_routine
def _sort_levels(
    histogram: IntArray, constraints: SplitConstraints, order: IntArray, ratio: FloatArray
) -> int:
    """Sort the bins with enough rows by their smoothed mean gradient. Return their count."""
    level_count = 0
    for level in range(1, len(histogram)):
        gradient, curvature = unpack_cell(histogram[level])
        if curvature < (_LEVEL_SMOOTHING - 0.5) * constraints.curvature_per_row:
            continue
        key, index = gradient / (curvature + _LEVEL_SMOOTHING * constraints.unit), level_count
        while index > 0 and ratio[index - 1] > key:
            order[index], ratio[index] = order[index - 1], ratio[index - 1]
            index -= 1
        order[index], ratio[index] = level, key
        level_count += 1
    return level_count
