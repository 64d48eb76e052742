"""Sums by leaf or by group.

Adjacent rows tend to update the same sum, which forms a dependency chain. Each sum therefore has several
accumulators (*lanes*), assigned to rows round-robin and reduced afterwards.
"""

import numpy as np

from icuboost.arrays import FloatArray
from icuboost.estimators.compiled import compile_inline, compile_reduction

LANE_COUNT = 8


@compile_inline
def get_lane_index(index: int, row: int) -> np.uint64:
    return np.uint64(index) * np.uint64(LANE_COUNT) + np.uint64(row & LANE_COUNT - 1)


@compile_reduction
def reduce_lanes(sums: FloatArray, count: int) -> None:
    """Add up the lanes of `count` sums, in place."""
    for index in range(count):
        total = 0.0
        for lane in range(LANE_COUNT):
            total += sums[get_lane_index(index, lane)]
        sums[index] = total
