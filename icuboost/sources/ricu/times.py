"""ricu rounds times down to the export's interval, so its time t holds [t, t + interval)."""

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray
from icuboost.cohort.data import HOUR

_MIN_ALIGNED_FRACTION = 0.9  # of the rows; a few faulty times must not shorten the interval
_MIN_DISTINCT_TIMES = 3  # besides 0, as evidence of an interval above ricu's default of one hour
_CANDIDATE_COUNT = 5


def infer_interval_seconds(hours: FloatArray) -> int:
    """The longest interval of which nearly all times are multiples."""
    counts = pd.Series(np.rint(hours[np.isfinite(hours)] * HOUR)).value_counts().sort_index()
    differences = counts.index.diff().value_counts().index[:_CANDIDATE_COUNT]
    counts = counts[counts.index != 0]
    candidates = [
        int(seconds) for seconds in differences if seconds < HOUR or len(counts) >= _MIN_DISTINCT_TIMES
    ]
    return max(
        seconds
        for seconds in (*candidates, 1, 60, HOUR)
        if counts[counts.index % seconds == 0].sum() >= _MIN_ALIGNED_FRACTION * counts.sum()
    )


def to_interval_end(hours: FloatArray, interval_seconds: int) -> FloatArray:
    """The end of the interval that holds each time. An interval of 0 leaves the times unchanged."""
    if not interval_seconds:
        return hours
    return (np.floor(np.rint(hours * HOUR) / interval_seconds) + 1) * interval_seconds / HOUR
