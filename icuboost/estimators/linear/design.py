"""Products with the centred design matrix, in float64 and without a centred copy."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from icuboost.arrays import FloatArray
from icuboost.estimators.projection import Projection
from icuboost.jit import compile_kernel

_BLOCK_ROWS = 4_096
_BLOCK_COLUMNS = 8  # taken from a row-major matrix in one pass
_TILE_ROWS = 1_024  # a row-major matrix is read by columns too, so a tile must stay in the cache

_compile_fastmath = compile_kernel(fastmath={"reassoc", "contract"})


class DesignMatrix:
    """D = [X − x̄, 1]: the last column carries the intercept. All sums over rows are weighted means.

    `X` is float32 or float64, and is read fastest if it is column-major.
    """

    def __init__(self, X: FloatArray, weight: FloatArray | None = None) -> None:
        self.X = X
        self.total_weight = len(X) if weight is None else weight.sum()
        self.normalized_weight = (np.ones(len(X)) if weight is None else weight) / self.total_weight
        # Summing around one real row makes the centre of a constant column exact, and its variance zero.
        origin = X[np.argmax(self.normalized_weight)].astype(np.float64)
        self.centre = origin + _sum_columns(X, origin, self.normalized_weight)[0]

    @property
    def column_count(self) -> int:
        return self.X.shape[1] + 1

    @cached_property
    def variance(self) -> FloatArray:
        """The weighted variance of each column; zero for the intercept's."""
        return np.append(_sum_columns(self.X, self.centre, self.normalized_weight)[1], 0.0)

    def compute_scores(self, coef: FloatArray) -> FloatArray:
        """Dθ."""
        return _sum_rows(self.X, self.centre, coef[:-1]) + coef[-1]

    def compute_moments(self, values: FloatArray) -> FloatArray:
        """Dᵀv / n."""
        weighted = self.normalized_weight * values
        return np.append(_sum_columns(self.X, self.centre, weighted)[0], weighted.sum())

    def compute_gram(self, curvature: FloatArray | float = 1.0) -> FloatArray:
        """Dᵀ·diag(curvature)·D / n."""
        weighted = self.normalized_weight * curvature
        gram = np.zeros((self.column_count, self.column_count))
        for rows in iterate_row_blocks(len(self.X)):
            # The product of a matrix with itself takes half the work of a general one.
            root = np.sqrt(np.abs(weighted[rows]))
            scaled_block = np.empty_like(self.X, np.float64, shape=(len(root), self.column_count))
            np.subtract(self.X[rows], self.centre, out=scaled_block[:, :-1])
            scaled_block[:, -1] = 1.0
            scaled_block *= root[:, None]
            negative = scaled_block[weighted[rows] < 0]
            gram += scaled_block.T @ scaled_block
            if len(negative):
                gram -= 2 * (negative.T @ negative)
        return gram

    def compute_coordinates(self, projection: Projection, values: FloatArray) -> FloatArray:
        """c such that cᵀc = ‖Pv‖² / n."""
        return projection.compute_coordinates(values) / np.sqrt(self.total_weight)

    def compute_column_coordinates(
        self, projection: Projection, scale: FloatArray | float = 1.0
    ) -> FloatArray:
        """`compute_coordinates` of each column of diag(scale)·D: (columns, coordinates)."""
        intercept_coordinates = self.compute_coordinates(projection, np.ones(len(self.X)) * scale)
        coordinates = np.empty((self.column_count, len(intercept_coordinates)))
        for first in range(0, len(self.centre), _BLOCK_COLUMNS):
            block = np.asfortranarray(self.X[:, first : first + _BLOCK_COLUMNS])
            for index, column in enumerate(block.T, first):
                coordinates[index] = self.compute_coordinates(
                    projection, (column - self.centre[index]) * scale
                )
        coordinates[-1] = intercept_coordinates
        return coordinates


def iterate_row_blocks(row_count: int) -> Iterator[slice]:
    """Yield row slices small enough for a float64 copy."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, row_count, _BLOCK_ROWS))


@_compile_fastmath
def _sum_rows(X: FloatArray, centre: FloatArray, coef: FloatArray) -> FloatArray:
    sums = np.zeros(len(X))
    for start in range(0, len(X), _TILE_ROWS):
        for column in range(X.shape[1]):
            column_mean, factor = centre[column], coef[column]
            if factor != 0:
                for row in range(np.uint64(start), np.uint64(min(start + _TILE_ROWS, len(X)))):
                    sums[row] += (X[row, column] - column_mean) * factor
    return sums


@_compile_fastmath
def _sum_columns(X: FloatArray, centre: FloatArray, weight: FloatArray) -> FloatArray:
    """Sums of the weighted deviations from `centre`, and of their squares: (2, columns)."""
    sums = np.zeros((2, X.shape[1]))
    for start in range(0, len(X), _TILE_ROWS):
        for column in range(X.shape[1]):
            column_mean, first, second = centre[column], 0.0, 0.0
            for row in range(np.uint64(start), np.uint64(min(start + _TILE_ROWS, len(X)))):
                deviation = X[row, column] - column_mean
                first += weight[row] * deviation
                second += weight[row] * deviation * deviation
            sums[0, column] += first
            sums[1, column] += second
    return sums
