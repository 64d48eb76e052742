"""Treatments that run from `hour` to `until`, as one value for each hour (cleaning.times=hourly).

Hour t holds (t − 1, t], and its value follows from the starts and ends up to t. The hour in which a stay ends
is timed at that end, `stay_end`.
"""

import numpy as np
import pandas as pd


def compute_hourly_indicators(spans: pd.DataFrame) -> pd.DataFrame:
    """1 for each hour with a running treatment or a bolus."""
    return _expand_to_hours(spans)[["stay", "hour"]].drop_duplicates().assign(value=1.0)


def compute_hourly_means(spans: pd.DataFrame) -> pd.DataFrame:
    """The mean rate over each hour. Concurrent rates are summed."""
    hours = _expand_to_hours(spans)
    weighted = hours.assign(value=hours["value"] * hours["fraction"])
    return weighted.groupby(["stay", "hour"], as_index=False)["value"].sum()


def _expand_to_hours(spans: pd.DataFrame) -> pd.DataFrame:
    """One row per hour of each span from hour 0 on, with the `fraction` of the hour that it covers."""
    until = np.minimum(spans["until"], spans["stay_end"]).to_numpy()
    start = spans["hour"].to_numpy()
    first = np.maximum(np.ceil(start), 0)
    counts = np.maximum(np.ceil(until) - first + 1, 0).astype(np.int64)
    span = np.repeat(np.arange(len(spans)), counts)
    hour = first[span] + np.arange(len(span)) - (np.cumsum(counts) - counts)[span]
    fraction = np.minimum(until[span], hour) - np.maximum(start[span], hour - 1)
    hours = spans.filter(["stay", "value"]).iloc[span]
    return hours.assign(hour=np.minimum(hour, spans["stay_end"].to_numpy()[span]), fraction=fraction)
