"""The trees that both growers produce, and their traversal.

A tree starts as leaf 0. Split s divides one leaf: rows that go left keep its index, and the others form leaf
s + 1. LightGBM numbers its leaves the same way.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray, State
from icuboost.estimators.boosting.settings import MAX_LEAVES
from icuboost.estimators.boosting.work_queue import list_row_blocks, run_in_threads
from icuboost.estimators.columns import ColumnSchema
from icuboost.estimators.compiled import compile_cached, compile_inline, compile_routine, split_rows

_BLOCK_ROWS = 4032  # copied into one matrix at a time
_TILE_ROWS = 512  # a tile traverses all trees at once, so that its values stay in the cache


class Forest(NamedTuple):
    """Every array has one row per tree, padded to the largest possible tree."""

    n_splits: IntArray
    leaf: IntArray  # per split: the leaf that it divides
    column: IntArray
    threshold: FloatArray  # values up to this go left; NaN in a categorical split
    missing_left: BoolArray
    left_levels: IntArray  # (trees, splits, words): one bit per level; missing and unseen levels go right
    value: FloatArray  # per leaf, with the learning rate applied
    count: IntArray  # type: ignore[assignment]  # per leaf: training rows, or a coarse weight in a file

    @classmethod
    def create_empty(cls, tree_count: int, leaf_count: int, columns: ColumnSchema) -> Self:
        splits = (tree_count, leaf_count - 1)
        levels = max(len(levels or ()) for levels in columns.levels)
        return cls(
            np.zeros(tree_count, np.int32),
            np.zeros(splits, np.uint8),
            np.zeros(splits, np.int32),
            np.zeros(splits),
            np.zeros(splits, np.bool_),
            np.zeros((*splits, -(-levels // 32)), np.uint32),
            np.zeros((tree_count, leaf_count)),
            np.zeros((tree_count, leaf_count), np.int64),
        )

    @property
    def n_trees(self) -> int:
        return len(self.n_splits)

    def slice_trees(self, start: int, stop: int) -> Self:
        return type(self)._make(array[start:stop].copy() for array in self)

    def find_leaves(self, X: list[FloatArray], threads: int = 1) -> IntArray:
        """Each row's leaf in each tree, (trees, rows). `X` is a list of columns."""
        leaves = np.empty((self.n_trees, len(X[0])), np.uint8)
        forest, used_columns = self._prepare_for_columns(X)

        def process_block(rows: slice) -> None:
            _find_leaves(forest, _copy_block(used_columns, rows, forest.threshold.dtype), rows.start, leaves)

        run_in_threads(process_block, list_row_blocks(len(X[0]), _BLOCK_ROWS), threads)
        return leaves

    def compute_scores(
        self, X: list[FloatArray], initial_scores: FloatArray, tree_counts: Sequence[int], threads: int
    ) -> FloatArray:
        """`initial_scores` plus the first k trees' values for each k in `tree_counts`: (counts, rows)."""
        scores = np.empty((len(tree_counts), len(initial_scores)))
        forest, used_columns = self.slice_trees(0, max(tree_counts))._prepare_for_columns(X)

        def process_block(rows: slice) -> None:
            block, score, added_count = (
                _copy_block(used_columns, rows, forest.threshold.dtype),
                initial_scores[rows].copy(),
                0,
            )
            for index in np.argsort(tree_counts):
                stop = min(int(tree_counts[index]), forest.n_trees)
                _add_trees(forest, added_count, stop, block, np.empty(_TILE_ROWS, np.uint8), score)
                scores[index, rows], added_count = score, stop

        run_in_threads(process_block, list_row_blocks(len(initial_scores), _BLOCK_ROWS), threads)
        return scores

    def to_state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State, columns: ColumnSchema) -> Self:
        """Compiled code has no bounds checks, so indices are validated here. Raises ValueError."""
        tree_count, leaf_count = np.shape(state["value"]) if len(state["value"]) else (0, 2)
        if not 2 <= leaf_count <= MAX_LEAVES:
            raise ValueError(f"the trees have {leaf_count} leaves, expected 2 to {MAX_LEAVES}")
        arrays = []
        for name, empty in cls.create_empty(0, leaf_count, columns)._asdict().items():
            stored = np.reshape(state[name], (tree_count, *empty.shape[1:]))
            with np.errstate(invalid="ignore"):
                arrays.append(np.array(stored, empty.dtype, order="C"))
            if not np.array_equal(arrays[-1], stored, equal_nan=True):
                raise ValueError(f"the trees' {name} is out of range")
        forest = cls(*arrays)
        in_tree = np.arange(leaf_count - 1) < forest.n_splits[:, None]
        is_valid = (
            ((forest.n_splits >= 0) & (forest.n_splits < leaf_count)).all()
            and (forest.leaf <= np.arange(leaf_count - 1)).all()
            and ((forest.column >= 0) & (forest.column < len(columns.levels))).all()
            and (np.isnan(forest.threshold) == np.isin(forest.column, columns.categorical_indices))[
                in_tree
            ].all()
            and np.isfinite(forest.value).all()
            and (forest.count >= 0).all()
        )
        if not is_valid:
            raise ValueError("the trees are inconsistent")
        return forest

    def _prepare_for_columns(self, X: list[FloatArray]) -> tuple[Self, list[FloatArray]]:
        """Return the forest reindexed to the columns it uses, in their dtype, and those columns."""
        used_columns, index = np.unique(self.column, return_inverse=True)
        X = [X[column] for column in used_columns]
        with np.errstate(over="ignore"):
            threshold = self.threshold.astype(np.result_type(np.float32, *{column.dtype for column in X}))
        # A threshold that is rounded down divides the values of that precision as before.
        np.nextafter(threshold, -np.inf, out=threshold, where=threshold > self.threshold)
        forest = type(self)._make(np.require(array, None, ["C", "W"]) for array in self)
        return forest._replace(column=index, threshold=threshold), X


def _copy_block(X: list[FloatArray], rows: slice, dtype: np.dtype) -> FloatArray:
    return np.array([column[rows] for column in X], dtype).reshape(len(X), rows.stop - rows.start)


@compile_cached
def _find_leaves(forest: Forest, X: FloatArray, first_row: int, leaves: IntArray) -> None:
    for start in range(0, X.shape[1], _TILE_ROWS):
        stop = min(start + _TILE_ROWS, X.shape[1])
        for tree in range(len(leaves)):
            _traverse_tree(forest, tree, X, start, leaves[tree][first_row + start : first_row + stop])


@compile_cached
def _add_trees(
    forest: Forest, first: int, stop: int, X: FloatArray, scratch: IntArray, score: FloatArray
) -> None:
    for start in range(0, len(score), _TILE_ROWS):
        tile = score[start : start + _TILE_ROWS]
        for tree in range(first, stop):
            _traverse_tree(forest, tree, X, start, scratch[: len(tile)])
            add_leaf_values(forest.value[tree], scratch, tile)


@compile_inline
def _traverse_tree(forest: Forest, tree: int, X: FloatArray, start: int, leaf: IntArray) -> None:
    """Apply each split to all of a tile's rows. That is more work than following each row, but vectorises."""
    for row in range(len(leaf)):
        leaf[row] = 0
    for split in range(forest.n_splits[tree]):
        values, threshold = X[forest.column[tree, split]][start:], forest.threshold[tree, split]
        parent_leaf, right_leaf = forest.leaf[tree, split], np.uint8(split + 1)
        if np.isnan(threshold):
            _apply_categorical_split(values, forest.left_levels[tree, split], parent_leaf, right_leaf, leaf)
            continue
        missing_right, vectorized_rows = not forest.missing_left[tree, split], len(leaf) - len(leaf) % 64
        for row in range(0, vectorized_rows, 64):
            split_rows(leaf, values, row, threshold, missing_right, parent_leaf, right_leaf)
        for row in range(vectorized_rows, len(leaf)):
            if leaf[row] == parent_leaf and (
                values[row] > threshold or (missing_right and np.isnan(values[row]))
            ):
                leaf[row] = right_leaf


@compile_routine
def _apply_categorical_split(
    codes: FloatArray, left_levels: IntArray, parent_leaf: int, right_leaf: np.uint8, leaf: IntArray
) -> None:
    for row in range(len(leaf)):
        is_known = 0 <= codes[row] < 32 * len(left_levels)
        level = np.uint32(codes[row] if is_known else 0.0)
        left = is_known and left_levels[level >> 5] >> (level & 31) & 1 == 1
        leaf[row] = max(leaf[row], np.uint8(right_leaf * ((not left) & (leaf[row] == parent_leaf))))


@compile_routine
def add_leaf_values(value: FloatArray, leaf: IntArray, score: FloatArray) -> None:
    if len(value) != 8:
        for row in range(len(score)):
            score[row] += value[leaf[row]]
        return
    # Selecting among the eight values of the default depth vectorises; an indexed lookup does not.
    a, b, c, d, e, f, g, h = value[0], value[1], value[2], value[3], value[4], value[5], value[6], value[7]
    for row in range(len(score)):
        odd, upper = leaf[row] & 1 != 0, leaf[row] & 2 != 0
        ab, cd, ef, gh = b if odd else a, d if odd else c, f if odd else e, h if odd else g
        low, high = cd if upper else ab, gh if upper else ef
        score[row] += high if leaf[row] & 4 else low
