"""Look up past measurements relative to each row's time, to the second."""

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from icuboost.arrays import FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Rows
from icuboost.cohort.hourly import build_time_keys, create_empty_series

NO_INDEX = -1  # the index of a measurement that does not exist


class Timeline:
    """One concept's plausible measurements, in order of stay and time.

    Values outside the concept's range are left out: clipping would turn an entry error into a reading.
    """

    def __init__(self, cohort: Cohort, concept: Concept) -> None:
        recorded = cohort.series.get(concept.name) or create_empty_series(len(cohort.stays))
        low, high = concept.bounds
        series = recorded.select_measurements((recorded.value >= low) & (recorded.value <= high))
        self.stay, self.second, self.value = series.stay, series.second, series.value
        self.implausible_count = len(recorded.value) - len(series.value)
        self._offsets, self._keys = series.offsets, build_time_keys(self.stay, self.second)

    def find_latest_index(self, rows: Rows, seconds_back: int = 0) -> IntArray:
        """The stay's latest measurement at or before `seconds_back` before each row. Of ties, the last."""
        keys = build_time_keys(rows.stay, rows.second) - seconds_back
        index = np.searchsorted(self._keys, keys, side="right") - 1
        return np.where(index >= self._offsets[rows.stay], index, NO_INDEX)

    def find_latest_value(self, rows: Rows, seconds_back: int = 0) -> FloatArray:
        """Return the value at `find_latest_index`, however old it is."""
        return take_values(self.value, self.find_latest_index(rows, seconds_back))

    def find_lagged_value(self, rows: Rows, lag: int) -> FloatArray:
        """The last value within (t − lag − 1 h, t − lag]. An hour without one stays missing."""
        index = self.find_latest_index(rows, lag * HOUR)
        is_recent = take_values(self.second, index) > rows.second.astype(np.int64) - (lag + 1) * HOUR
        return take_values(self.value, np.where(is_recent, index, NO_INDEX))

    def get_first_index(self, rows: Rows) -> IntArray:
        """The index of the stay's first measurement, for stays that have one."""
        return self._offsets[rows.stay]

    def group_by_stay(self, values: FloatArray) -> SeriesGroupBy:
        """One value per measurement, grouped for running summaries that restart in each stay."""
        return pd.Series(values).groupby(self.stay)

    def compute_running_mean(self, values: FloatArray) -> FloatArray:
        grouped = self.group_by_stay(values)
        return (grouped.cumsum() / (grouped.cumcount() + 1)).to_numpy()

    def compute_ewma(self, values: FloatArray, half_life: float) -> FloatArray:
        """A running mean in which a value's weight halves with every `half_life` later measurements."""
        return self.group_by_stay(values).ewm(halflife=half_life).mean().to_numpy() if len(values) else values


def take_values(values: FloatArray | IntArray | pd.Series, indices: IntArray) -> FloatArray:
    """Return `values[indices]`, with NaN where the index is NO_INDEX."""
    if not len(values):
        return np.full(len(indices), np.nan)
    return np.where(indices == NO_INDEX, np.nan, np.asarray(values)[indices])
