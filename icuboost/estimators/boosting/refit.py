"""Refitting a forest's leaf values to a target's rows.

Tree by tree, a leaf's new value is −learning_rate·G/max(H, 1), from the gradients and curvatures of its
target rows at γ = 1. It becomes decay_rate·old + (1 − decay_rate)·new before the next tree is refitted.
A leaf without target rows keeps its value, and so does a frozen one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.errors import InputError, require
from icuboost.estimators.boosting.forest import add_leaf_values
from icuboost.estimators.boosting.lanes import LANE_COUNT, get_lane_index, reduce_lanes
from icuboost.estimators.boosting.losses import Loss, LossInputs
from icuboost.estimators.compiled import compile_cached, compile_routine
from icuboost.estimators.probit import compute_row_terms


@dataclass(frozen=True)
class LeafRefitter:
    """A target's rows, as their leaves in a source model."""

    loss: Loss
    learning_rate: float
    values: FloatArray  # the source model's: (trees, leaves)
    leaves: IntArray  # (trees, rows)
    start: FloatArray  # each row's score before the first tree

    def predictions(
        self, y: FloatArray, train: IntArray, test: IntArray, strengths: Sequence[float]
    ) -> FloatArray:
        # The compiled loops require integer indices.
        train, test = (np.arange(len(self.start))[rows] for rows in (train, test))
        values = self.refit_leaf_values(y[train], np.ones(len(train)), train, strengths)
        scores = np.tile(self.start[test], (len(strengths), 1))
        _add_refitted_values(values, self.leaves.take(test, axis=1), scores)
        return self.loss.apply_inverse_link(scores)

    def refit_leaf_values(
        self,
        y: FloatArray,
        weight: FloatArray,
        train: IntArray,
        decay_rates: Sequence[float],
        frozen: BoolArray | None = None,
    ) -> FloatArray:
        """(decay rates, trees, leaves), from the labels and positive weights of the `train` rows."""
        for rate in decay_rates:
            require(isinstance(rate, Real) and 0 <= float(rate) <= 1, "decay_rate", rate, "from 0 to 1")
        rates = np.array(decay_rates, np.float64)
        rows = self.loss.allocate_inputs(y, weight, self.start[train])
        values, scores = np.tile(self.values, (len(rates), 1, 1)), np.tile(rows.score, (len(rates), 1))
        leaves, sums = self.leaves.take(train, axis=1), np.empty((2, LANE_COUNT * values.shape[2]))
        frozen = np.zeros(self.values.shape, np.bool_) if frozen is None else frozen
        if frozen.shape != self.values.shape:
            raise InputError(
                f"frozen has the shape {frozen.shape}, expected {self.values.shape} (trees, leaves)."
            )
        _refit_trees(rows, leaves, frozen, rates, float(self.learning_rate), scores, sums, values)
        return values


@compile_cached
def _refit_trees(
    rows: LossInputs,
    leaves: IntArray,
    frozen: BoolArray,
    rates: FloatArray,
    learning_rate: float,
    scores: FloatArray,
    sums: FloatArray,
    values: FloatArray,
) -> None:
    """`scores` and `values` have one row per decay rate."""
    gradient, curvature = sums[0], sums[1]
    for tree in range(len(leaves)):
        leaf = leaves[tree]
        if not rows.probit:
            _accumulate_leaf_sums(rows.weight, leaf, curvature)
        for index in range(len(rates)):
            rate, score, value = rates[index], scores[index], values[index, tree]
            if rate == 1:
                continue
            _compute_gradients(rows, score)
            _accumulate_leaf_sums(rows.gradient, leaf, gradient)
            if rows.probit:
                _accumulate_leaf_sums(rows.curvature, leaf, curvature)
            for leaf_index in range(len(value)):
                if curvature[leaf_index] > 0 and not frozen[tree, leaf_index]:
                    refitted = -learning_rate * gradient[leaf_index] / max(curvature[leaf_index], 1.0)
                    value[leaf_index] = rate * value[leaf_index] + (1 - rate) * refitted
            add_leaf_values(value, leaf, score)


@compile_routine
def _compute_gradients(rows: LossInputs, score: FloatArray) -> None:
    """Skips the loss and r", which take much of a probit row's time."""
    label, weight, gradient, curvature = rows.label, rows.weight, rows.gradient, rows.curvature
    if rows.probit:
        for row in range(len(score)):
            _, residual, slope, _ = compute_row_terms(score[row], label[row])
            gradient[row], curvature[row] = weight[row] * residual, weight[row] * slope
    else:
        for row in range(len(score)):
            gradient[row] = weight[row] * (score[row] - label[row])


@compile_routine
def _accumulate_leaf_sums(values: FloatArray, leaf: IntArray, sums: FloatArray) -> None:
    for cell in range(len(sums)):
        sums[cell] = 0.0
    for row in range(len(leaf)):
        sums[get_lane_index(leaf[row], row)] += values[row]
    reduce_lanes(sums, len(sums) // LANE_COUNT)


@compile_cached
def _add_refitted_values(values: FloatArray, leaves: IntArray, scores: FloatArray) -> None:
    for tree in range(len(leaves)):
        for rate in range(len(scores)):
            add_leaf_values(values[rate, tree], leaves[tree], scores[rate])
