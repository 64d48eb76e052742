"""Merge a column's split thresholds until every interval between them holds enough patients.

A threshold beyond nearly all patients discloses an extreme value. Two close thresholds, even in different
trees, let the ensemble predict one patient's label in the interval between them. So do the fitted
directions of a missing value that few patients have, which therefore follows the column's median.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.bundle.tree_nodes import MAX_THRESHOLD, Node, Split, list_splits
from icuboost.jit import compile_kernel
from icuboost.privacy import MIN_GROUP_PATIENTS


class SplitAdjuster:
    """Built from all trees of a file. Earlier trees take precedence, as their splits have larger effects."""

    def __init__(self, trees: Sequence[Node], columns: Sequence[FloatArray], patient: IntArray) -> None:
        fitted: dict[int, dict[float, None]] = {}
        for root in trees:
            for split in list_splits(root):
                if split.left_levels is None:
                    fitted.setdefault(split.column, {})[split.threshold] = None
        self._thresholds: dict[int, dict[float, float]] = {}
        self._medians: dict[int, float] = {}  # of the columns that only a few patients lack
        for column, thresholds in fitted.items():
            values = columns[column]
            merged = _merge_thresholds(list(thresholds), values, patient)
            self._thresholds[column] = dict(zip(thresholds, merged, strict=True))
            if (missing := np.isnan(values)).any() and not _has_distinct_values(
                patient[missing], MIN_GROUP_PATIENTS
            ):
                self._medians[column] = float(np.nanmedian(values))

    def adjust_split(self, split: Split) -> Split:
        """Return `split` itself if it needs no change."""
        if split.left_levels is not None:
            return split
        threshold, median = self._thresholds[split.column][split.threshold], self._medians.get(split.column)
        missing_left = split.missing_left if median is None else median <= threshold
        if (threshold, missing_left) == (split.threshold, split.missing_left):
            return split
        return replace(split, threshold=threshold, missing_left=missing_left)


def _merge_thresholds(thresholds: list[float], values: FloatArray, patient: IntArray) -> list[float]:
    present = np.flatnonzero(~np.isnan(values))
    order = present[np.argsort(values[present])]
    sorted_patient = patient[order]
    ranks = np.searchsorted(values[order].astype(np.float64), thresholds, side="right").tolist()
    kept_ranks, kept_thresholds = [0, len(order)], [-MAX_THRESHOLD, MAX_THRESHOLD]
    merged = []
    for threshold, rank in zip(thresholds, ranks, strict=True):
        upper = max(bisect_left(kept_ranks, rank), 1)
        sides = sorted_patient[kept_ranks[upper - 1] : rank], sorted_patient[rank : kept_ranks[upper]]
        small = [
            (len(side), neighbour)
            for side, neighbour in zip(sides, (upper - 1, upper), strict=True)
            if not _has_distinct_values(side, MIN_GROUP_PATIENTS)
        ]
        if not small:
            kept_ranks.insert(upper, rank)
            kept_thresholds.insert(upper, threshold)
        merged.append(kept_thresholds[min(small)[1]] if small else threshold)
    return merged


@compile_kernel()
def _has_distinct_values(values: IntArray, count: int) -> bool:
    seen = set(values[:1])
    for value in values:
        seen.add(value)
        if len(seen) >= count:
            return True
    return False
