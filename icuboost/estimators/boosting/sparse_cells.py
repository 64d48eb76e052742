"""Histograms of columns that are mostly missing or constant.

The words of such columns come last. Each row lists the cells of those bytes that differ from their *mode*
(the most frequent code), and only these are summed. The mode's cell is the leaf's total minus the others.
"""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import IntArray
from icuboost.estimators.boosting.histogram import CODES_PER_BYTE, WORD_BYTES, WORD_CELLS, get_cell_index
from icuboost.estimators.boosting.work_queue import run_in_threads
from icuboost.estimators.compiled import compile_cached, compile_routine

_BAND_WORDS = 2**16 // WORD_CELLS  # so that a cell's index within its band takes 16 bits
_SAMPLE_ROWS = 10_000


class SparseCells(NamedTuple):
    first_word: int
    mode_codes: IntArray  # per word from the first on: the mode of each of its bytes
    row_start: IntArray  # (bands, rows + 1): indices into `cells`
    cells: IntArray


def build_sparse_cells(words: IntArray, first_word: int, threads: int) -> SparseCells:
    words, row_count = words[first_word:], words.shape[1]
    sample = words[:, :: row_count // _SAMPLE_ROWS + 1].copy().view(np.uint8)
    codes = [np.bincount(word[byte::WORD_BYTES]).argmax() for word in sample for byte in range(WORD_BYTES)]
    mode_codes = np.array(codes, np.uint8).view(np.uint64)
    bands = [slice(word, word + _BAND_WORDS) for word in range(0, len(words), _BAND_WORDS)]
    row_start = np.zeros((len(bands), row_count + 1), np.int64)

    def scan_bands(cells: IntArray) -> None:
        run_in_threads(
            lambda band: _scan_sparse_cells(
                words[bands[band]], mode_codes[bands[band]], row_start[band], cells
            ),
            range(len(bands)),
            threads,
        )

    scan_bands(np.empty(0, np.uint16))
    ends = np.cumsum(row_start.reshape(-1), out=row_start.reshape(-1))
    cells = np.empty(ends[-1] if bands else 0, np.uint16)
    if len(cells):
        scan_bands(cells)
    return SparseCells(first_word, mode_codes, row_start, cells)


@compile_cached
def _scan_sparse_cells(words: IntArray, mode_codes: IntArray, row_start: IntArray, cells: IntArray) -> None:
    """List each row's non-mode cells. If `cells` is empty, write their count to `row_start[row + 1]`."""
    for row in range(words.shape[1]):
        cell_count = 0
        for word in range(len(words)):
            row_word = words[word, row]
            for byte in range(WORD_BYTES if row_word != mode_codes[word] else 0):
                if get_cell_index(row_word, byte) != get_cell_index(mode_codes[word], byte):
                    if len(cells):
                        cells[row_start[row] + cell_count] = word * WORD_CELLS + np.int64(
                            get_cell_index(row_word, byte)
                        )
                    cell_count += 1
        if len(cells) == 0:
            row_start[row + 1] = cell_count


@compile_routine
def add_sparse_cells(
    sparse_cells: SparseCells, start: int, rows: IntArray, cells: IntArray, histograms: IntArray
) -> None:
    """Add rows, counted from `start`, to the words' histograms. Each mode's cell receives all of them."""
    total = 0
    for index in range(len(rows)):
        total += cells[index]
    for word in range(len(sparse_cells.mode_codes)):
        for byte in range(WORD_BYTES):
            histograms[
                sparse_cells.first_word + word, get_cell_index(sparse_cells.mode_codes[word], byte)
            ] += total
    for band in range(len(sparse_cells.row_start)):
        row_start, cell_indices = sparse_cells.row_start[band][start:], sparse_cells.cells
        # A band's histograms are contiguous.
        histogram = histograms[sparse_cells.first_word + band * _BAND_WORDS]
        for index in range(len(rows)):
            row, cell = np.uint64(rows[index]), cells[index]
            for cell_index in range(row_start[row], row_start[row + np.uint64(1)]):
                histogram[cell_indices[np.uint64(cell_index)]] += cell


@compile_routine
def correct_mode_cells(mode_codes: int, histogram: IntArray) -> None:
    """Subtract the non-mode cells from each mode's cell, in one word's histogram."""
    for byte in range(WORD_BYTES):
        cells, total = histogram[byte * CODES_PER_BYTE :], 0
        for code in range(CODES_PER_BYTE):
            total += cells[code]
        histogram[get_cell_index(mode_codes, byte)] -= total - histogram[get_cell_index(mode_codes, byte)]
