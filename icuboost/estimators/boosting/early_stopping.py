"""Early stopping on validation rows."""

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.estimators.boosting.forest import Forest, add_leaf_values
from icuboost.estimators.boosting.losses import LossInputs, compute_derivatives
from icuboost.estimators.compiled import compile_cached


class EarlyStoppingMonitor:
    """Tracks the validation rows' mean loss, without the anchor penalty, as trees are added."""

    def __init__(self, X: list[FloatArray], rows: LossInputs, patience: int | None, threads: int) -> None:
        self._X, self._rows, self._patience, self._threads = X, rows, patience, threads
        self.losses = self._compute_mean_losses(np.zeros((1, 1)), np.zeros((1, len(rows.score)), np.uint8))

    def update_losses(self, forest: Forest, tree_count: int) -> None:
        new_trees = forest.slice_trees(len(self.losses) - 1, tree_count)
        self.losses = np.append(
            self.losses,
            self._compute_mean_losses(new_trees.value, new_trees.find_leaves(self._X, self._threads)),
        )

    def get_tree_limit(self) -> float:
        """The tree count at which training stops unless the loss improves: best count + `patience`."""
        return np.inf if self._patience is None else int(self.losses.argmin()) + self._patience

    def _compute_mean_losses(self, values: FloatArray, leaves: IntArray) -> FloatArray:
        losses = np.empty(len(values))
        _compute_staged_losses(self._rows, values, leaves, losses)
        return losses / self._rows.weight.sum()


@compile_cached
def _compute_staged_losses(
    rows: LossInputs, values: FloatArray, leaves: IntArray, losses: FloatArray
) -> None:
    for tree in range(len(values)):
        add_leaf_values(values[tree], leaves[tree], rows.score)
        losses[tree] = compute_derivatives(rows, 0, len(rows.score))
