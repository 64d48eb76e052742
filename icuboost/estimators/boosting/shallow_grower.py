"""The default grower, which grows a tree level by level.

Each level has three stages: `fill_histograms` for every chunk of rows, `search_splits` for every word, and,
after `choose_splits`, `partition_rows` for every chunk. Only the smaller child of a split is summed over its
rows. Its sibling's histogram is the parent's minus that. With `RootSums`, the first level needs no rows, and
the final leaves are summed for it instead.
"""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.estimators.boosting.binning import Bins
from icuboost.estimators.boosting.forest import Forest
from icuboost.estimators.boosting.histogram import (
    CODES_PER_BYTE,
    WORD_BYTES,
    WORD_CELLS,
    add_rows,
    compute_scale,
    list_rows,
    pack_rows,
    unpack_cell,
)
from icuboost.estimators.boosting.losses import LossInputs
from icuboost.estimators.boosting.root_histogram import RootSums, add_leaf_residuals, fill_root_histogram
from icuboost.estimators.boosting.settings import BoosterSettings, get_max_leaves
from icuboost.estimators.boosting.sparse_cells import SparseCells, add_sparse_cells, correct_mode_cells
from icuboost.estimators.boosting.splitting import (
    MIN_LEAF_CURVATURE,
    SplitConstraints,
    find_best_levels,
    find_best_threshold,
)
from icuboost.estimators.boosting.work_queue import is_reverse_worker
from icuboost.estimators.compiled import compile_inline, compile_reduction, compile_routine

_STATE_DTYPE = np.dtype(
    [
        ("min_split_gain", np.float64),
        ("min_child_samples", np.float64),
        ("l2", np.float64),
        ("depth", np.int64),
        ("pairs", np.int64),  # the splits of the last level
    ]
)
# A split's children. The root is a pair of its own, with left = right = 0.
_PAIR_DTYPE = np.dtype([("left", np.int64), ("right", np.int64), ("smaller", np.int64)])
# A feature's best split of a leaf. The gain is 0 if there is none.
_CANDIDATE_DTYPE = np.dtype(
    [("gain", np.float64), ("last_left", np.int32), ("missing_left", np.bool_)], align=True
)


class ScratchBuffers(NamedTuple):
    """One row per worker."""

    histograms: IntArray  # (workers, pairs, words, cells): partial sums, zero between levels
    rows: IntArray  # (workers, chunk)
    cells: IntArray  # (workers, chunk)
    bins: IntArray  # (workers, 4 × CODES_PER_BYTE)
    sums: FloatArray  # (workers, cells)


class Grower(NamedTuple):
    state: np.record
    bins: Bins
    root: RootSums
    magnitudes: FloatArray  # (chunks, 2): the absolute sums of gradient and curvature
    scales: FloatArray  # which turn these two into integers
    sizes: IntArray  # per leaf: its rows
    pairs: np.ndarray
    counts: IntArray  # (chunks, pairs): the rows of the right child
    histograms: IntArray  # (leaves, words, cells)
    candidates: np.ndarray  # (parents, features)
    left_bins: BoolArray  # (parents, features, CODES_PER_BYTE), for categorical candidates
    codes: IntArray  # the words as a flat byte array
    first_code: IntArray  # per parent: the index in `codes` of row 0 of its split feature
    next_leaf: IntArray  # (parents, CODES_PER_BYTE)
    scratch: ScratchBuffers


def create_grower(
    bins: Bins,
    root: RootSums,
    settings: BoosterSettings,
    chunk_count: int,
    chunk_rows: int,
    worker_count: int,
) -> Grower:
    leaf_count, word_count, feature_count = get_max_leaves(settings), len(bins.words), len(bins.features)
    parent_count = leaf_count // 2
    histogram_count = leaf_count if len(root.counts) else parent_count  # the most leaves with a histogram
    limits = (settings.min_split_gain, settings.min_child_samples, settings.l2)
    scratch = ScratchBuffers(
        np.zeros((worker_count, max(1, histogram_count // 2), word_count, WORD_CELLS), np.int64),
        np.empty((worker_count, chunk_rows + 1), np.uint16),
        np.empty((worker_count, chunk_rows), np.int64),
        np.empty((worker_count, 4 * CODES_PER_BYTE), np.int64),
        np.empty((worker_count, WORD_CELLS)),
    )
    return Grower(
        np.array([(*limits, 0, 0)], _STATE_DTYPE)[0],
        bins,
        root,
        np.empty((chunk_count, 2)),
        np.empty(2),
        np.zeros(leaf_count, np.int64),
        np.zeros(parent_count, _PAIR_DTYPE),
        np.empty((chunk_count, parent_count + 16), np.int64),  # padding prevents false sharing
        np.empty((histogram_count, word_count, WORD_CELLS), np.int64),
        np.zeros((parent_count, feature_count), _CANDIDATE_DTYPE),
        np.empty((parent_count, feature_count, CODES_PER_BYTE), np.bool_),
        bins.words.reshape(-1).view(np.uint8),
        np.zeros(parent_count, np.uint64),
        np.empty((parent_count, CODES_PER_BYTE), np.uint8),
        scratch,
    )


@compile_reduction
def sum_magnitudes(rows: LossInputs, start: int, stop: int, magnitudes: FloatArray) -> None:
    gradient, curvature = rows.gradient[start:stop], rows.curvature[start:stop]
    gradients, curvatures = 0.0, 0.0
    for row in range(len(gradient)):
        gradients += abs(gradient[row])
        curvatures += curvature[row]
    magnitudes[0], magnitudes[1] = gradients, curvatures


@compile_routine
def initialize_tree(grower: Grower) -> None:
    """Compute the integer scales, and reset the grower to a single root leaf."""
    row_count = grower.bins.words.shape[1]
    for term in range(2):
        magnitude = 0.0
        for chunk in range(len(grower.magnitudes)):
            magnitude += grower.magnitudes[chunk, term]
        grower.scales[term] = compute_scale(magnitude, row_count)
    grower.state.depth, grower.state.pairs, grower.sizes[0] = 0, 1, row_count
    grower.pairs[0].left = grower.pairs[0].right = grower.pairs[0].smaller = 0


@compile_routine
def fill_histograms(
    grower: Grower, rows: LossInputs, leaf: IntArray, chunk: int, start: int, stop: int, worker: int
) -> None:
    """Add a chunk's rows of each smaller child to the worker's histograms."""
    scratch, words, pairs = grower.scratch, grower.bins.words, grower.state.pairs
    row_indices, cells, ends = scratch.rows[worker], scratch.cells[worker], scratch.bins[worker]
    ends[0] = 0
    if grower.state.depth == 0:
        for row in range(stop - start):
            row_indices[row] = row
        ends[1] = stop - start
    else:
        for pair in range(pairs):
            row_count = list_rows(leaf[start:stop], grower.pairs[pair].smaller, row_indices[ends[pair] :])
            ends[pair + 1] = ends[pair] + row_count
    gradient, curvature = rows.gradient[start:stop], rows.curvature[start:stop]
    for pair in range(pairs):
        pair_rows = row_indices[ends[pair] : ends[pair + 1]]
        pack_rows(gradient, curvature, grower.scales, pair_rows, cells[ends[pair] :])
        add_sparse_cells(
            grower.bins.sparse_cells, start, pair_rows, cells[ends[pair] :], scratch.histograms[worker, pair]
        )
    for word in range(grower.bins.sparse_cells.first_word):
        byte_count = grower.bins.features[-1].byte + 1 - word * WORD_BYTES
        prefetch_offset = words.shape[1]
        if (
            word + 1 == grower.bins.sparse_cells.first_word
        ):  # next comes the first word of the neighbouring chunk
            prefetch_offset = (
                start - stop if is_reverse_worker(worker) else stop - start
            ) - word * words.shape[1]
        for pair in range(pairs):
            pair_rows, histogram = (
                row_indices[ends[pair] : ends[pair + 1]],
                scratch.histograms[worker, pair, word],
            )
            add_rows(
                words[word][start:], byte_count, pair_rows, cells[ends[pair] :], prefetch_offset, histogram
            )


@compile_routine
def search_splits(
    grower: Grower, forest: Forest, tree: int, penalty_gradient: FloatArray, word: int, worker: int
) -> None:
    """Complete one word's histograms, and find the candidates of its features in every new leaf."""
    root, scales, histograms = grower.root, grower.scales, grower.histograms
    for index in range(grower.state.pairs):
        pair = grower.pairs[index]
        if grower.state.depth == 0 and len(root.counts):
            residuals, sums = root.residuals[word], grower.scratch.sums[worker]
            for leaf in range(forest.n_splits[tree - 1] + 1 if tree else 0):
                add_leaf_residuals(
                    residuals, histograms[leaf, word], forest.value[tree - 1, leaf] / scales[1]
                )
            fill_root_histogram(
                residuals, root.counts[word], penalty_gradient, scales, sums, histograms[0, word]
            )
        else:
            partial_histograms, left, right = (
                grower.scratch.histograms,
                histograms[pair.left],
                histograms[pair.right],
            )
            _merge_histograms(partial_histograms, index, word, grower.bins.sparse_cells)
            _subtract_histograms(
                partial_histograms[0, index, word], pair, left[word], right[word], len(root.counts) > 0
            )
        if is_below_max_depth(grower):
            # The left child overwrites its parent's row of candidates, so it comes last.
            for child in range(pair.right, pair.left - 1, -max(1, pair.right - pair.left)):
                _search_leaf(grower, child, pair.left, word, worker)


@compile_inline
def is_below_max_depth(grower: Grower) -> bool:
    return 1 << grower.state.depth < len(grower.sizes)


@compile_routine
def _merge_histograms(partial_histograms: IntArray, pair: int, word: int, sparse_cells: SparseCells) -> None:
    """Reduce all workers' sums for a smaller child into the buffer of worker 0."""
    smaller = partial_histograms[0, pair, word]
    for worker in range(1, len(partial_histograms)):
        part = partial_histograms[worker, pair, word]
        for cell in range(WORD_CELLS):
            smaller[cell] += part[cell]
            part[cell] = 0
    if word >= sparse_cells.first_word:
        correct_mode_cells(sparse_cells.mode_codes[word - sparse_cells.first_word], smaller)


@compile_routine
def _subtract_histograms(
    smaller: IntArray, pair: np.record, left: IntArray, right: IntArray, clear_empty_bins: bool
) -> None:
    """Turn the parent's histogram in `left` into both children's, and clear `smaller`.

    `clear_empty_bins` zeroes bins without rows, where a root from `RootSums` leaves rounding error.
    """
    if pair.left == pair.right:
        for cell in range(WORD_CELLS):
            left[cell], smaller[cell] = smaller[cell], 0
        return
    right_is_smaller = pair.smaller == pair.right
    for cell in range(WORD_CELLS):
        smaller_cell, larger_cell = smaller[cell], left[cell] - smaller[cell]
        larger_cell = 0 if clear_empty_bins & (np.int32(larger_cell) == 0) else larger_cell
        left[cell], right[cell] = (
            larger_cell if right_is_smaller else smaller_cell,
            smaller_cell if right_is_smaller else larger_cell,
        )
        smaller[cell] = 0


@compile_routine
def _search_leaf(grower: Grower, leaf: int, parent: int, word: int, worker: int) -> None:
    state, bins, cells = grower.state, grower.bins, grower.histograms[leaf, word]
    scratch, unit = grower.scratch.bins[worker], grower.scales[1]
    min_gain = state.min_split_gain * grower.scales[0] * grower.scales[0] / unit
    for index in range(bins.word_start[word], bins.word_start[word + 1]):
        feature, candidate = bins.features[index], grower.candidates[leaf, index]
        # As in LightGBM, a feature that could not split a leaf is not tried in its children.
        is_pruned = state.depth > 0 and grower.candidates[parent, index].gain == 0
        candidate.gain = 0.0
        if is_pruned:
            continue
        histogram = cells[feature.byte % WORD_BYTES * CODES_PER_BYTE :]
        if feature.shares_byte:
            _unpack_shared_bins(histogram, bins.bin_of_code[index], scratch[: feature.bins])
            histogram = scratch
        histogram, buffer, total = histogram[: feature.bins], scratch[CODES_PER_BYTE:], 0
        for bin_index in range(len(histogram)):
            total += histogram[bin_index]
        gradient, curvature = unpack_cell(total)
        curvature_per_row = curvature / grower.sizes[leaf]
        min_curvature = max(
            MIN_LEAF_CURVATURE * unit, (state.min_child_samples - 0.5) * curvature_per_row, 1.0
        )
        if curvature < 2 * min_curvature:
            continue
        constraints = SplitConstraints(total, state.l2 * unit, min_curvature, curvature_per_row, unit)
        parent_score = gradient * gradient / (curvature + constraints.l2)
        min_score = parent_score + min_gain
        if feature.categorical:
            score, first, stop = find_best_levels(histogram, constraints, buffer, grower.scratch.sums[worker])
            left_bins = grower.left_bins[leaf, index]
            for level in range(feature.bins):
                left_bins[level] = False
            for level in buffer[first:stop]:
                left_bins[level] = True
        else:
            score, candidate.last_left, candidate.missing_left = find_best_threshold(
                histogram, constraints, min_score, buffer, buffer[CODES_PER_BYTE:]
            )
            if score > min_score and not feature.has_missing:
                # Without NaN in training, NaN goes to the larger child.
                candidate.missing_left = 2 * unpack_cell(buffer[candidate.last_left - 1])[1] >= curvature
        if score > min_score:
            candidate.gain = score - parent_score


@compile_routine
def _unpack_shared_bins(cells: IntArray, bin_of_code: IntArray, histogram: IntArray) -> None:
    for index in range(len(histogram)):
        histogram[index] = 0
    for code in range(CODES_PER_BYTE):
        histogram[bin_of_code[code]] += cells[code]


@compile_routine
def choose_splits(grower: Grower, forest: Forest, tree: int) -> bool:
    """Split every leaf that has a candidate. Returns whether any had one."""
    features, state = grower.bins.features, grower.state
    state.pairs = 0
    for leaf in range(forest.n_splits[tree] + 1):
        best, gain = 0, 0.0
        for index in range(len(features)):
            candidate_gain = grower.candidates[leaf, index].gain
            if candidate_gain > gain or (
                candidate_gain == gain and features[index].column < features[best].column
            ):
                best, gain = index, candidate_gain
        for code in range(CODES_PER_BYTE):
            grower.next_leaf[leaf, code] = leaf
        if gain > 0:
            _split_leaf(grower, forest, tree, leaf, best)
    return state.pairs > 0


@compile_routine
def _split_leaf(grower: Grower, forest: Forest, tree: int, leaf: int, index: int) -> None:
    bins, candidate = grower.bins, grower.candidates[leaf, index]
    feature, edges, left_bins = (
        bins.features[index],
        bins.edges[index],
        grower.left_bins[leaf, index],
    )
    split = forest.n_splits[tree]
    forest.n_splits[tree] += 1
    forest.leaf[tree, split], forest.column[tree, split] = leaf, feature.column
    if feature.categorical:
        forest.threshold[tree, split] = np.nan
        for bin_index in range(1, feature.bins):
            level = int(edges[bin_index])
            forest.left_levels[tree, split, level >> 5] |= np.int64(left_bins[bin_index]) << (level & 31)
    else:
        forest.threshold[tree, split] = edges[candidate.last_left]
        forest.missing_left[tree, split] = left_bins[0] = candidate.missing_left
        for bin_index in range(1, feature.bins):
            left_bins[bin_index] = bin_index <= candidate.last_left

    for code in range(CODES_PER_BYTE):
        grower.next_leaf[leaf, code] = leaf if left_bins[bins.bin_of_code[index, code]] else split + 1
    word, byte = divmod(feature.byte, WORD_BYTES)
    grower.first_code[leaf] = word * bins.words.shape[1] * WORD_BYTES + byte
    pair = grower.pairs[grower.state.pairs]
    pair.left, pair.right = leaf, split + 1
    grower.state.pairs += 1


@compile_routine
def partition_rows(grower: Grower, leaf: IntArray, chunk: int, start: int, stop: int) -> None:
    """Move a chunk's rows to their new leaves, and count them."""
    codes, first_code, next_leaf = grower.codes[start * WORD_BYTES :], grower.first_code, grower.next_leaf
    leaf = leaf[start:stop]
    if grower.state.depth == 0:
        for row in range(len(leaf)):
            leaf[row] = 0
    for row in range(len(leaf)):
        old = leaf[row]
        leaf[row] = next_leaf[old, codes[first_code[old] + np.uint64(row * WORD_BYTES)]]
    for pair in range(grower.state.pairs):
        right, count = np.uint8(grower.pairs[pair].right), np.uint16(0)
        for row in range(len(leaf)):
            count = np.uint16(count + (leaf[row] == right))
        grower.counts[chunk, pair] = count


@compile_routine
def advance_level(grower: Grower, forest: Forest, tree: int) -> None:
    """Count the new leaves' rows, and pick the smaller children."""
    sizes = grower.sizes
    for index in range(grower.state.pairs):
        pair, right_count = grower.pairs[index], 0
        for chunk in range(len(grower.counts)):
            right_count += grower.counts[chunk, index]
        forest.count[tree, pair.right] = sizes[pair.right] = right_count
        forest.count[tree, pair.left] = sizes[pair.left] = sizes[pair.left] - right_count
        pair.smaller = pair.left if sizes[pair.left] < right_count else pair.right
    grower.state.depth += 1
