"""Remove the splits that isolate a few patients from fitted trees.

The rows of a removed branch pass through its sibling. Each remaining leaf takes the curvature-weighted mean
of the fitted tree's values over its rows, which is the Newton step of the merged leaf. Keeping the sibling's
value instead would let the removed value be derived from the tree's total. So would an L2 penalty, which
ties that total to the sum of the fitted leaves; `_shift_leaves` replaces it with the pruned model's own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.bundle.thresholds import SplitAdjuster
from icuboost.bundle.tree_nodes import Leaf, Node, Split, list_leaves, list_splits
from icuboost.jit import compile_kernel
from icuboost.privacy import MIN_GROUP_PATIENTS

MAX_PATIENT_FRACTION = 0.5  # of a leaf's rows; with more, the leaf's value is mostly one patient's

type Curvature = Callable[[FloatArray], FloatArray]  # the loss's expected second derivative at each score


@dataclass(frozen=True)
class Objective:
    """A fitted leaf's value is −learning_rate · Σ gradient / (Σ curvature + l2_penalty)."""

    curvature: Curvature = np.ones_like
    initial_score: float = 0.0  # before the first tree; it matters only where the curvature varies
    l2_penalty: float = 0.0
    learning_rate: float = 0.0  # needed only with `l2_penalty`


@dataclass(frozen=True)
class PruningSummary:
    leaf_count: int  # before pruning
    removed_leaf_count: int
    moved_split_count: int
    relative_change: float  # RMS change of the training rows' sum of trees, over that sum's SD


class TreePruner:
    """Holds the training rows: `columns` as the trees read them, and each row's patient number."""

    def __init__(self, columns: Sequence[FloatArray], patient: IntArray) -> None:
        self._columns, self._patient = columns, patient
        self._rows = np.argsort(patient, kind="stable")  # partitions keep this order

    def prune_trees(
        self, trees: Sequence[Node], adjuster: SplitAdjuster, objective: Objective
    ) -> tuple[list[Node], PruningSummary]:
        """Return the pruned trees, whose covers are exact row counts. They may share nodes with `trees`."""
        score, change = np.full(len(self._rows), objective.initial_score), np.zeros(len(self._rows))
        value, pruned, moved_count = np.empty(len(self._rows)), [], 0
        for root in trees:
            fitted_leaves = list(self._assign_rows(root, self._rows))
            for leaf, rows in fitted_leaves:
                value[rows] = leaf.value
            moved = sum(adjuster.adjust_split(split) is not split for split in list_splits(root))
            leaves, requires_shift = fitted_leaves, objective.l2_penalty > 0 and change.any()
            if moved or requires_shift or not all(is_large_group(self._patient, rows) for _, rows in leaves):
                root = self._prune_subtree(root, self._rows, adjuster, leaves := [])
                for leaf, rows in leaves:
                    leaf.value = _average_values(value[rows], score, rows, objective.curvature)
                if objective.l2_penalty > 0:
                    fitted_sum = sum(leaf.value for leaf, _ in fitted_leaves)
                    _shift_leaves(list_leaves(root), fitted_sum, score, change, objective)
                for leaf, rows in leaves:
                    change[rows] += leaf.value - value[rows]
            for leaf, rows in leaves:
                leaf.cover = len(rows)
            pruned.append(root)
            score += value
            moved_count += moved
        before, after = (sum(len(list_leaves(root)) for root in model) for model in (trees, pruned))
        relative_change = float(np.sqrt(np.mean(change**2)) / (score.std() or 1.0))
        return pruned, PruningSummary(before, before - after, moved_count, relative_change)

    def _assign_rows(self, node: Node, rows: IntArray) -> Iterator[tuple[Leaf, IntArray]]:
        if isinstance(node, Leaf):
            yield node, rows
            return
        left, right = self._partition_rows(node, rows)
        yield from self._assign_rows(node.left, left)
        yield from self._assign_rows(node.right, right)

    def _prune_subtree(
        self, node: Node, rows: IntArray, adjuster: SplitAdjuster, leaves: list[tuple[Leaf, IntArray]]
    ) -> Node:
        """Append the new leaves to `leaves`. Top-down, so that each split is checked on its final rows."""
        if isinstance(node, Leaf):
            leaves.append((Leaf(node.value, len(rows)), rows))
            return leaves[-1][0]
        split = replace(adjuster.adjust_split(node))
        left, right = self._partition_rows(split, rows)
        left_size, right_size = ((is_large_group(self._patient, side), len(side)) for side in (left, right))
        if not (left_size[0] and right_size[0]):
            kept = node.left if left_size >= right_size else node.right
            return self._prune_subtree(kept, rows, adjuster, leaves)
        split.left = self._prune_subtree(node.left, left, adjuster, leaves)
        split.right = self._prune_subtree(node.right, right, adjuster, leaves)
        return split

    def _partition_rows(self, split: Split, rows: IntArray) -> tuple[IntArray, IntArray]:
        values = self._columns[split.column]
        if split.left_levels is None:
            return _partition_by_threshold(values, rows, split.threshold, split.missing_left)
        codes = values[rows]
        goes_left = np.isin(codes, split.left_levels) | (np.isnan(codes) & split.missing_left)
        return rows[goes_left], rows[~goes_left]


def find_small_leaves(leaves: IntArray, patient: IntArray, leaf_count: int) -> BoolArray:
    """Mark the non-empty leaves without a large group, (trees, leaves). `leaves` is (trees, rows)."""
    order, small = np.argsort(patient, kind="stable"), np.zeros((len(leaves), leaf_count), dtype=bool)
    for tree, leaf in enumerate(leaves):
        rows = order[np.argsort(leaf[order], kind="stable")]
        groups = np.split(rows, np.cumsum(np.bincount(leaf, minlength=leaf_count))[:-1])
        small[tree] = [len(group) > 0 and not is_large_group(patient, group) for group in groups]
    return small


def is_large_group(patient: IntArray, rows: IntArray) -> bool:
    """Whether `rows`, sorted by patient, have enough patients and none that dominates them."""
    patient_count, max_row_count = _count_runs(patient, rows)
    return patient_count >= MIN_GROUP_PATIENTS and max_row_count <= MAX_PATIENT_FRACTION * len(rows)


def _average_values(values: FloatArray, score: FloatArray, rows: IntArray, curvature: Curvature) -> float:
    if values.min() == values.max():
        return float(values[0])
    return float(np.average(values, weights=curvature(score[rows])))


def _shift_leaves(
    leaves: Sequence[Leaf], fitted_sum: float, score: FloatArray, change: FloatArray, objective: Objective
) -> None:
    """Make Σ (curvature + l2_penalty) · value equal −learning_rate · Σ gradient of the pruned model.

    `fitted_sum` is the sum of the leaf values before merging, which kept Σ curvature · value. `change` is
    the pruned earlier trees' score minus `score`, and moves each row's gradient by curvature · change.
    """
    curvature, penalty = objective.curvature(score), objective.l2_penalty
    excess = penalty * (sum(leaf.value for leaf in leaves) - fitted_sum)
    excess += objective.learning_rate * float(curvature @ change)
    for leaf in leaves:
        leaf.value -= excess / float(curvature.sum() + penalty * len(leaves))


@compile_kernel()
def _count_runs(patient: IntArray, rows: IntArray) -> tuple[int, int]:
    """Return the number of runs of one patient in `rows`, and the length of the longest."""
    run_count, max_length, length, previous = 0, 0, 0, -1
    for row in rows:
        starts = patient[row] != previous
        run_count, length, previous = run_count + starts, 1 if starts else length + 1, patient[row]
        max_length = max(max_length, length)
    return run_count, max_length


@compile_kernel()
def _partition_by_threshold(
    values: FloatArray, rows: IntArray, threshold: float, missing_left: bool
) -> tuple[IntArray, IntArray]:
    left, right, left_count = np.empty_like(rows), np.empty_like(rows), 0
    for index, row in enumerate(rows):
        left[left_count] = right[index - left_count] = row
        left_count += (values[row] <= threshold) | (missing_left & np.isnan(values[row]))
    return left[:left_count], right[: len(rows) - left_count]
