"""Turning columns into bins, packed for the histogram kernel.

Bin 0 holds a column's missing values. Columns with few bins share a byte, whose *code* is their mixed-radix
number, and eight bytes form a 64-bit *word*.
"""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.estimators.boosting.histogram import CODES_PER_BYTE, WORD_BYTES
from icuboost.estimators.boosting.sparse_cells import SparseCells, build_sparse_cells
from icuboost.estimators.boosting.work_queue import list_row_blocks, run_in_threads
from icuboost.estimators.compiled import compile_cached

_SAMPLE_ROWS = 200_000  # from which the bin edges are found
_MIN_BIN_ROWS = 3
_BLOCK_ROWS = 16_000
_MIN_MODE_FRACTION = 0.8  # a column is sparse if one value, or NaN, fills this fraction of its rows
# Listing sparse cells costs as much as summing two words, and histograms do not dominate small fits.
_MIN_SPARSE_WORDS, _MIN_SPARSE_ROWS = 2, 2000

# A feature is a column that can be split.
FEATURE_DTYPE = np.dtype(
    [
        ("column", np.int64),
        ("bins", np.int64),
        ("byte", np.int64),  # counted through all words
        ("shares_byte", np.bool_),
        ("categorical", np.bool_),
        ("has_missing", np.bool_),
    ],
    align=True,
)


class Bins(NamedTuple):
    words: IntArray  # (words, rows)
    features: np.ndarray  # FEATURE_DTYPE, in the order of their bytes
    word_start: IntArray  # each word's first feature, and the number of features
    edges: FloatArray  # (features, CODES_PER_BYTE): each bin's upper end, or its level
    bin_of_code: IntArray  # (features, CODES_PER_BYTE)
    sparse_cells: SparseCells

    @classmethod
    def create_empty(cls) -> Bins:
        return bin_columns([], [], np.arange(0), max_bin=3, threads=1)


def bin_columns(
    X: list[FloatArray], categorical: list[int], row_indices: IntArray | slice, max_bin: int, threads: int
) -> Bins:
    """Bin `row_indices` of the columns `X`. Only a block of one column is copied at a time."""
    row_count = len(X[0]) if isinstance(row_indices, slice) else len(row_indices)
    sample = row_indices
    if row_count > _SAMPLE_ROWS:
        sample = _compose_indices(
            row_indices, np.sort(np.random.default_rng(0).choice(row_count, _SAMPLE_ROWS, replace=False))
        )
    edges, bins = np.full((len(X), CODES_PER_BYTE), np.inf), np.zeros(len(X), np.int64)
    mode_fraction = np.zeros(len(X))

    def find_edges(column: int) -> None:
        find_column_edges = _find_level_edges if column in categorical else _find_numeric_edges
        bins[column], mode_fraction[column] = find_column_edges(X[column][sample], max_bin, edges[column])

    run_in_threads(find_edges, range(len(X)), threads if row_count > _BLOCK_ROWS else 1)
    is_sparse = (mode_fraction >= _MIN_MODE_FRACTION) & (row_count >= _MIN_SPARSE_ROWS)
    features, stride = _pack_features(bins, is_sparse)
    features["categorical"] = np.isin(features["column"], categorical)
    edges, (word, byte) = edges[features["column"]], np.divmod(features["byte"], WORD_BYTES)
    words = np.zeros((word.max(initial=-1) + 1, row_count), np.uint64)
    unit = stride.astype(np.uint64) << (8 * byte).astype(np.uint64)

    def encode_block(block: slice) -> None:
        source = _compose_indices(row_indices, block)
        for index, (column, is_categorical) in enumerate(features[["column", "categorical"]].tolist()):
            values = X[column][source].astype(np.float64)
            if _add_bins(values, edges[index], is_categorical, unit[index], words[word[index], block]):
                features["has_missing"][index] = True

    run_in_threads(encode_block, list_row_blocks(row_count, _BLOCK_ROWS), threads)
    bin_of_code = np.arange(CODES_PER_BYTE) // stride[:, None] % features["bins"][:, None]
    word_start = np.searchsorted(word, np.arange(len(words) + 1))
    first_sparse_word = int(word[~is_sparse[features["column"]]].max(initial=-1)) + 1
    sparse_cells = build_sparse_cells(
        words,
        first_sparse_word if len(words) - first_sparse_word >= _MIN_SPARSE_WORDS else len(words),
        threads,
    )
    return Bins(words, features, word_start, edges, bin_of_code.astype(np.uint8), sparse_cells)


def _compose_indices(row_indices: IntArray | slice, part: IntArray | slice) -> IntArray | slice:
    return part if isinstance(row_indices, slice) else row_indices[part]


def _find_numeric_edges(sample: FloatArray, max_bin: int, edges: FloatArray) -> tuple[int, float]:
    """Fill `edges[1:]`. Return the bin count (0 if constant) and the fraction of rows at the median."""
    sorted_values = np.sort(sample).astype(np.float64, copy=False)
    present, median = (
        sorted_values[: sorted_values.searchsorted(np.nan)],
        sorted_values[len(sorted_values) // 2],
    )
    if len(present) == 0:
        return 0, 1.0
    bin_count = _find_cut_points(present, max_bin - 1, edges[1:]) + 2
    median_fraction = (
        sorted_values.searchsorted(median, "right") - sorted_values.searchsorted(median)
    ) / len(sorted_values)
    return bin_count if bin_count > 2 or len(present) < len(sample) else 0, median_fraction


def _find_level_edges(sample: FloatArray, max_bin: int, edges: FloatArray) -> tuple[int, float]:
    """One bin for each of the `max_bin` − 1 most frequent levels. Other levels are treated as missing."""
    counts = np.bincount(sample[sample >= 0].astype(np.intp))
    most_frequent = np.argsort(-counts, kind="stable")[: max_bin - 1]
    levels, max_count = np.sort(most_frequent[counts[most_frequent] > 0]), counts.max(initial=0)
    edges[1 : len(levels) + 1] = levels
    return len(levels) + 1 if 0 < max_count < len(sample) else 0, max(
        max_count / len(sample), 1 - counts.sum() / len(sample)
    )


@compile_cached
def _find_cut_points(sorted_values: FloatArray, max_bins: int, edges: FloatArray) -> int:
    """Cut sorted values into bins of about equal size, halfway between neighbours. Return the cut count.

    A *frequent* value occurs at least n / `max_bins` times and gets its own bin. The others share the rest.
    """
    frequent_threshold = len(sorted_values) / max_bins
    infrequent_rows, infrequent_bins, distinct_count, run_length = len(sorted_values), max_bins, 0, 0
    for row in range(len(sorted_values)):
        run_length += 1
        if row + 1 == len(sorted_values) or sorted_values[row + 1] != sorted_values[row]:
            if run_length >= frequent_threshold:
                infrequent_rows, infrequent_bins = infrequent_rows - run_length, infrequent_bins - 1
            distinct_count, run_length = distinct_count + 1, 0

    cut_count, bin_size = 0, 0
    for row in range(len(sorted_values) - 1):
        bin_size, run_length = bin_size + 1, run_length + 1
        below, above = sorted_values[row], sorted_values[row + 1]
        if below == above:
            continue
        is_infrequent, run_length = run_length < frequent_threshold, 0
        lookahead = row + int(np.ceil(frequent_threshold))
        next_is_frequent = lookahead < len(sorted_values) and sorted_values[lookahead] == above
        target_size = infrequent_rows / max(infrequent_bins, 1)
        is_full = (
            distinct_count <= max_bins
            or not is_infrequent
            or bin_size >= (target_size / 2 if next_is_frequent else target_size)
        )
        if is_full and bin_size >= _MIN_BIN_ROWS and cut_count < max_bins - 1:
            middle = below / 2 + above / 2
            edges[cut_count] = middle if below <= middle < above else below
            if is_infrequent:
                infrequent_rows, infrequent_bins = infrequent_rows - bin_size, infrequent_bins - 1
            cut_count, bin_size = cut_count + 1, 0
    return cut_count


def _pack_features(bins: IntArray, is_sparse: BoolArray) -> tuple[np.ndarray, IntArray]:
    """Pack the columns that have bins into bytes, first-fit. Return the features and their strides."""
    codes_used: list[int] = []
    open_bytes: list[int] = []
    assignments = []
    for column in np.lexsort((-bins, is_sparse, bins == 0))[: np.count_nonzero(bins)].tolist():
        size = int(bins[column])
        byte = next(
            (byte for byte in open_bytes if codes_used[byte] * size <= CODES_PER_BYTE), len(codes_used)
        )
        if byte == len(codes_used):
            codes_used.append(1)
            open_bytes.append(byte)
        assignments.append((byte, column, codes_used[byte]))
        codes_used[byte] *= size
        # Every feature costs a pass over its byte's codes, so only small ones are worth packing.
        if codes_used[byte] > CODES_PER_BYTE // 3:
            open_bytes.remove(byte)
    features = np.zeros(len(assignments), FEATURE_DTYPE)
    features["byte"], features["column"], stride = np.array(sorted(assignments), np.int64).reshape(-1, 3).T
    features["bins"] = bins[features["column"]]
    features["shares_byte"] = np.bincount(features["byte"])[features["byte"]] > 1
    return features, stride


@compile_cached
def _add_bins(values: FloatArray, edges: FloatArray, categorical: bool, unit: int, words: IntArray) -> bool:
    """Add each value's bin, times `unit`, to its word. Returns whether any value was missing."""
    has_missing = False
    for row in range(len(values)):
        value, below = values[row], np.uint64(0)
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            below += np.uint64(step * (edges[below + np.uint64(step)] < value))
        bin_index = below + np.uint64(1)
        is_present = edges[bin_index] == value if categorical else not np.isnan(value)
        words[row] += bin_index * np.uint64(is_present) * unit
        has_missing |= not is_present
    return has_missing
