"""Histograms of gradient and curvature.

A cell is one int64, with the gradient in its upper half and the curvature in its lower half. One addition
updates both, and integer sums do not depend on how threads share the rows. The rounding affects only the
choice of splits: leaf values come from float64 sums.
"""

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.estimators.compiled import (
    block_optimization,
    compile_inline,
    compile_routine,
    count_trailing_zeros,
    match_bytes,
    prefetch_element,
)

CODES_PER_BYTE = 256
WORD_BYTES = 8
WORD_CELLS = WORD_BYTES * CODES_PER_BYTE  # 16 kB, which stay in the first-level cache


@compile_routine
def compute_scale(magnitude: float, row_count: int) -> float:
    """The largest power of two at which values of this absolute sum add up within 32 bits."""
    return np.exp2(np.floor(np.log2((2.0**31 - row_count) / max(magnitude, 1e-100))))


@compile_inline
def pack_cell(gradient: float, curvature: float) -> np.int64:
    return (np.int64(np.int32(np.rint(gradient))) << 32) + np.int32(np.rint(curvature))


@compile_inline
def unpack_cell(cell: int) -> tuple[float, float]:
    return np.float64(np.int32(cell >> 32)), np.float64(np.int32(cell))


@compile_inline
def get_cell_index(word: int, byte: int) -> np.uint64:
    return np.uint64(byte * CODES_PER_BYTE) + (word >> np.uint64(8 * byte) & np.uint64(CODES_PER_BYTE - 1))


@compile_routine
def list_rows(leaf: IntArray, leaf_index: int, row_indices: IntArray) -> np.int64:
    """Write the rows of leaf `leaf_index` to `row_indices`, and return their count."""
    row_count, vectorized_rows = np.uint64(0), len(leaf) - len(leaf) % 64
    for start in range(0, vectorized_rows, 64):
        bits = match_bytes(leaf, start, leaf_index)
        while bits:
            row_indices[row_count] = start + count_trailing_zeros(bits)
            row_count, bits = row_count + np.uint64(1), bits & (bits - 1)
    for row in range(vectorized_rows, len(leaf)):
        row_indices[row_count] = row
        row_count += np.uint64(leaf[row] == leaf_index)
    return np.int64(row_count)


@compile_routine
def pack_rows(
    gradient: FloatArray, curvature: FloatArray, scales: FloatArray, rows: IntArray, cells: IntArray
) -> None:
    gradient_scale, curvature_scale = scales[0], scales[1]
    if len(rows) == len(gradient):  # all rows, in order: this loop vectorises
        for row in range(len(rows)):
            cells[row] = pack_cell(gradient[row] * gradient_scale, curvature[row] * curvature_scale)
        return
    for index in range(len(rows)):
        row = rows[index]
        cells[index] = pack_cell(gradient[row] * gradient_scale, curvature[row] * curvature_scale)


@compile_routine
def add_rows(
    words: IntArray,
    byte_count: int,
    rows: IntArray,
    cells: IntArray,
    prefetch_offset: int,
    histogram: IntArray,
) -> None:
    """Add each row's cell to the histograms of its word's first `byte_count` bytes, or of a few more."""
    if len(rows) == 0:
        return
    # With a constant number of bytes, the loop is unrolled and has no branch.
    if byte_count > WORD_BYTES // 2:
        _add_rows_interleaved(words, WORD_BYTES, rows, cells, prefetch_offset, histogram)
    else:
        _add_rows_interleaved(words, WORD_BYTES // 2, rows, cells, prefetch_offset, histogram)


@compile_inline
def _add_rows_interleaved(
    words: IntArray,
    byte_count: int,
    rows: IntArray,
    cells: IntArray,
    prefetch_offset: int,
    histogram: IntArray,
) -> None:
    """A patient's consecutive rows update the same cells and stall, so the two halves are interleaved.

    Scattered rows cause cache misses, so the word at `prefetch_offset` is prefetched, and every word is
    loaded one iteration early.
    """
    half = (len(rows) - 1) >> 1  # leaves a row for the last iteration to load
    second_rows, second_cells = rows[half:], cells[half:]
    word, second_word = words[rows[0]], words[second_rows[0]]
    for step in range(half):
        row, second_row = rows[step + 1], second_rows[step + 1]
        cell, second_cell = cells[step], second_cells[step]
        next_words = words[row], words[second_row]
        prefetch_element(words, row + prefetch_offset)
        prefetch_element(words, second_row + prefetch_offset)
        _add_row(word, byte_count, cell, histogram)
        _add_row(second_word, byte_count, second_cell, histogram)
        word, second_word = next_words
    for index in range(2 * half, len(rows)):
        _add_row(words[rows[index]], byte_count, cells[index], histogram)


@compile_inline
def _add_row(word: int, byte_count: int, cell: int, histogram: IntArray) -> None:
    """x86 reads a register's two lowest bytes directly, so one shift serves two bytes."""
    for byte in range(0, WORD_BYTES, 2):
        if byte < byte_count:
            histogram[np.uint64(byte * CODES_PER_BYTE) + get_cell_index(word, 0)] += cell
            histogram[np.uint64(byte * CODES_PER_BYTE) + get_cell_index(word, 1)] += cell
            word = block_optimization(word >> np.uint64(16))
