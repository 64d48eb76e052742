"""Compiled summaries of hourly values over windows that look back from each row."""

from dataclasses import dataclass

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.data import HOUR, Series
from icuboost.jit import compile_kernel

# The rows of the block that `Windows.fill_summaries` fills, in order.
CONTINUOUS_SUMMARIES = (
    "last",
    "last_squared",
    "missing_now",
    "mean",
    "min",
    "max",
    "sd",
    "slope",
    "observed_share",
    "missing_throughout",
)


@dataclass(frozen=True)
class Spans:
    """For each row, the `width` hours of its stay that end with `hour`. Fastest in order of stay and hour."""

    stay: IntArray  # int32, as are the others
    hour: IntArray
    width: IntArray

    @classmethod
    def from_width(cls, stay: IntArray, hour: IntArray, width: int) -> Spans:
        return cls(stay, hour, np.full(len(stay), width, dtype=np.int32))


class Windows:
    """The values of an hourly series that fall into each span: row i has `begin[i]:end[i]`."""

    def __init__(self, series: Series, spans: Spans) -> None:
        self.spans = spans
        self.offsets = series.offsets
        self.hour = series.second // HOUR
        self.begin, self.end = _find_bounds(self.offsets, self.hour, spans.stay, spans.hour, spans.width)

    @property
    def count(self) -> IntArray:
        return self.end - self.begin

    def get_current_values(self, values: FloatArray, missing: float) -> FloatArray:
        """The value of each row's own hour."""
        return _get_current_values(self.begin, self.end, self.hour, values, self.spans.hour, missing)

    def compute_sums(self, values: FloatArray | BoolArray) -> FloatArray:
        return _compute_sums(self.begin, self.end, values.astype(np.float64, copy=False))

    def compute_extrema(self, ufunc: np.ufunc, values: FloatArray) -> FloatArray:
        """Each window's `np.minimum` or `np.maximum`; NaN for an empty one."""
        edges = np.column_stack([self.begin, self.end]).ravel()
        # The appended value lets a window end where the series does.
        extremes = ufunc.reduceat(np.append(values, np.nan), edges)[::2]
        return np.where(self.count > 0, extremes, np.nan)

    def compute_modes(self, codes: FloatArray) -> FloatArray:
        """Each window's most frequent code, the smallest on ties. Hours without a value have the code −1."""
        return _compute_modes(self.begin, self.end, self.spans.width, codes)

    def fill_summaries(self, values: FloatArray, out: FloatArray) -> None:
        """Write `CONTINUOUS_SUMMARIES` into `out`, float32 of shape (10, rows) with contiguous rows."""
        spans = self.spans
        _fill_summaries(
            self.begin,
            self.end,
            self.offsets,
            self.hour,
            values,
            spans.stay,
            spans.hour,
            spans.width,
            tuple(out),
        )


@compile_kernel()
def _find_bounds(
    offsets: IntArray, hour: IntArray, row_stay: IntArray, row_hour: IntArray, width: IntArray
) -> tuple[IntArray, IntArray]:
    begins, ends = np.empty(len(row_stay), np.int32), np.empty(len(row_stay), np.int32)
    begin = end = 0
    for row in range(len(row_stay)):
        stay, current_hour = row_stay[row], row_hour[row]
        if row == 0 or stay != row_stay[row - 1] or current_hour < row_hour[row - 1]:
            begin = end = offsets[stay]
        while end < offsets[stay + 1] and hour[end] <= current_hour:
            end += 1
        while begin < end and hour[begin] <= current_hour - width[row]:
            begin += 1
        begins[row], ends[row] = begin, end
    return begins, ends


@compile_kernel()
def _get_current_values(
    begin: IntArray, end: IntArray, hour: IntArray, values: FloatArray, row_hour: IntArray, missing: float
) -> FloatArray:
    current = np.empty(len(end))
    for row in range(len(end)):
        last = end[row] - 1
        current[row] = values[last] if last >= begin[row] and hour[last] == row_hour[row] else missing
    return current


@compile_kernel()
def _compute_sums(begin: IntArray, end: IntArray, values: FloatArray) -> FloatArray:
    sums = np.empty(len(end))
    for row in range(len(end)):
        total = 0.0
        for index in range(begin[row], end[row]):
            total += values[index]
        sums[row] = total
    return sums


@compile_kernel()
def _compute_modes(begin: IntArray, end: IntArray, width: IntArray, codes: FloatArray) -> FloatArray:
    modes = np.empty(len(end))
    for row in range(len(end)):
        mode, max_count = -1.0, width[row] - (end[row] - begin[row])
        for index in range(begin[row], end[row]):
            code, count = codes[index], 0
            if code != mode:
                for other in range(index, end[row]):
                    count += codes[other] == code
                if count > max_count or (count == max_count and code < mode):
                    mode, max_count = code, count
        modes[row] = mode
    return modes


@compile_kernel(error_model="numpy")
def _fill_summaries(
    begin: IntArray,
    end: IntArray,
    offsets: IntArray,
    hour: IntArray,
    values: FloatArray,
    row_stay: IntArray,
    row_hour: IntArray,
    width: IntArray,
    out: tuple[FloatArray, ...],
) -> None:
    mean = low = high = sd = slope = np.nan
    for row in range(len(end)):
        count, last_index = end[row] - begin[row], end[row] - 1
        last = values[last_index] if last_index >= offsets[row_stay[row]] else np.nan
        # Laboratory values change rarely, so most rows have the window of the row before.
        if row == 0 or begin[row] != begin[row - 1] or end[row] != end[row - 1]:
            mean, low, high, sd, slope = _compute_statistics(hour, values, begin[row], end[row])
        out[0][row] = last
        out[1][row] = last * last
        out[2][row] = count == 0 or hour[last_index] != row_hour[row]
        out[3][row] = mean
        out[4][row] = low
        out[5][row] = high
        out[6][row] = sd
        out[7][row] = slope
        out[8][row] = count / width[row]
        out[9][row] = count == 0


@compile_kernel(error_model="numpy", inline="always")
def _compute_statistics(
    hour: IntArray, values: FloatArray, begin: int, end: int
) -> tuple[float, float, float, float, float]:
    """Mean, minimum, maximum, population SD and least-squares slope per hour.

    Sums are centred on the window's last point, so they do not cancel, and a constant has an SD of exactly 0.
    """
    count = end - begin
    if count == 0:
        return np.nan, np.nan, np.nan, np.nan, np.nan
    centre, centre_hour = values[end - 1], hour[end - 1]
    if count == 1:
        return centre, centre, centre, np.nan, np.nan
    low = high = centre
    sum_y = sum_yy = sum_ty = 0.0
    sum_t = sum_tt = 0
    # Unsigned indices remove the compiled loop's check for negative indices.
    for index in range(np.uint64(begin), np.uint64(end - 1)):
        value = values[index]
        y, t = value - centre, hour[index] - centre_hour
        low, high = min(low, value), max(high, value)
        sum_y += y
        sum_yy += y * y
        sum_ty += t * y
        sum_t += t
        sum_tt += t * t
    shift = sum_y / count
    sd = np.sqrt(max(sum_yy / count - shift * shift, 0.0))
    slope = (count * sum_ty - sum_t * sum_y) / (count * sum_tt - sum_t * sum_t)
    return centre + shift, low, high, sd, slope
