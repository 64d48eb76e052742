"""Smooth learning curves, and the patient counts at which they cross.

Losses come as *draws* (see `bootstrap`): the last axis holds the loss on the test patients, then its value in
each resample of them. Each resample also resamples the seeds.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import nnls

from icuboost.arrays import FloatArray, IntArray

OBSERVED, EXTRAPOLATED, BELOW_RANGE, NOT_REACHED = "observed", "extrapolated", "below range", "not reached"

EXTRAPOLATION_FACTOR = 4  # curves are extended to this multiple of the largest sample
_ROUGHNESS_PENALTY = 1e-4
_GRID_POINTS = 100, 25  # within the samples' range, and beyond it
_MARGIN_FRACTION = 0.1  # of the standard deviation between seeds
_ROUNDING_TOLERANCE = 1e-9  # relative; a curve must not beat one that it equals


def fit_monotone_spline(x: FloatArray, losses: FloatArray, grid: FloatArray) -> FloatArray:
    """A non-increasing quadratic spline through each column of `losses`, on `grid`: (grid, columns).

    Knots are evenly spaced, about one per two points, and third differences of the coefficients are
    penalised. Past the last point a curve follows its tangent. Before the first it is NaN.
    """
    degree, segments = min(2, len(x) - 1), max(1, (len(x) - 1) // 2)
    knots = x[0] + (x[-1] - x[0]) / segments * np.arange(-degree, segments + degree + 1)
    # Non-increasing coefficients give a non-increasing curve: level − cumulative sum of decrements ≥ 0.
    spline = BSpline(knots, -np.tri(segments + degree, segments + degree - 1, -1), degree)
    basis = spline(x)
    roughness = np.sqrt(_ROUGHNESS_PENALTY) * np.diff(spline.c, 3, axis=0)
    system = np.vstack([basis - basis.mean(axis=0), roughness])
    targets = np.vstack([losses - losses.mean(axis=0), np.zeros((len(roughness), losses.shape[1]))])
    decrements = np.array([nnls(system, column, maxiter=1000)[0] for column in targets.T]).T
    on_grid = spline(np.minimum(grid, x[-1])) + np.outer(np.maximum(grid - x[-1], 0), spline(x[-1], 1))
    smooth = losses.mean(axis=0) + (on_grid - basis.mean(axis=0)) @ decrements
    return np.where(grid[:, None] < x[0], np.nan, smooth)


@dataclass(frozen=True)
class SampleSizeGrid:
    """Values of ln(patients), from the smallest sample to `EXTRAPOLATION_FACTOR` times the largest."""

    points: FloatArray
    largest: float  # ln of the largest sample, which is one of the points

    @classmethod
    def from_sizes(cls, sizes: IntArray) -> Self:
        x = np.log(sizes)
        within = np.linspace(x[0], x[-1], _GRID_POINTS[0])
        beyond = np.linspace(x[-1], x[-1] + np.log(EXTRAPOLATION_FACTOR), _GRID_POINTS[1])
        is_distinct = ~np.isclose(within[:, None], x).any(axis=1)
        return cls(np.sort(np.concatenate([x, within[is_distinct], beyond[1:]])), x[-1])


@dataclass(frozen=True)
class LearningCurve:
    """One strategy's smoothed loss over the seeds. NaN where most seeds' draws were skipped."""

    median: FloatArray  # (grid, draws)
    spread: FloatArray  # the standard deviation between seeds: (grid, draws)
    band: FloatArray  # the 10th and 90th percentile between seeds: (2, grid)

    @classmethod
    def from_losses(cls, sizes: IntArray, losses: FloatArray, grid: SampleSizeGrid) -> Self:
        """`losses` is (seeds, sizes, draws), with NaN for a skipped sample."""
        seed_count, _, draw_count = losses.shape
        smooth = np.full((seed_count, len(grid.points), draw_count), np.nan)
        for seed_losses, smoothed in zip(losses, smooth, strict=True):
            fitted = ~np.isnan(seed_losses[:, 0])
            defined = ~np.isnan(seed_losses[fitted]).any(axis=0)
            if fitted.sum() >= 2:
                points = seed_losses[np.ix_(fitted, defined)]
                smoothed[:, defined] = fit_monotone_spline(np.log(sizes[fitted]), points, grid.points)
        smooth[:, np.isnan(smooth[..., 0]).mean(axis=0) > 0.5] = np.nan
        # The same resamples for every strategy, since a seed's samples are the same for all.
        seed_indices = np.random.default_rng(0).integers(seed_count, size=(seed_count, 1, draw_count))
        seed_indices[:, 0, 0] = np.arange(seed_count)
        resampled = np.take_along_axis(smooth, seed_indices, axis=0)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # about all-NaN slices
            band = np.nanpercentile(smooth[..., 0], [10, 90], axis=0)
            return cls(np.nanmedian(resampled, axis=0), np.nanstd(resampled, axis=0), band)

    @property
    def median_with_margin(self) -> FloatArray:
        """The median plus a small margin. A refit can equal its source model, and must not win by chance."""
        return self.median + _MARGIN_FRACTION * self.spread


@dataclass(frozen=True)
class Crossing:
    """The patient count from which one loss stays below another, with a 95% interval.

    A count is 0 if it lies below the `smallest` usable sample, and infinite if it lies beyond `limit`.
    """

    patients: float
    low: float
    high: float
    state: str
    smallest: float
    limit: float

    @classmethod
    def from_losses(cls, loss: FloatArray, reference: FloatArray, grid: SampleSizeGrid) -> Self | None:
        """`loss` is (grid, draws); `reference` is that or (draws,). None if never both are defined."""
        advantage = reference - loss - _ROUNDING_TOLERANCE * np.abs(reference)
        usable = ~np.isnan(advantage[:, 0])
        if not usable.any():
            return None
        x, advantage = grid.points[usable], advantage[usable]
        counts = np.exp(
            [
                _find_zero_crossing(x, column, grid.largest)
                for column in advantage.T
                if not np.isnan(column).all()
            ]
        )
        low = np.percentile(counts, 2.5, method="lower")
        high = np.percentile(counts, 97.5, method="higher")
        state = OBSERVED if counts[0] <= np.exp(grid.largest) else EXTRAPOLATED
        state = {0.0: BELOW_RANGE, np.inf: NOT_REACHED}.get(counts[0], state)
        return cls(counts[0], min(low, counts[0]), max(high, counts[0]), state, *np.exp(x[[0, -1]]))


def _find_zero_crossing(x: FloatArray, advantage: FloatArray, largest: float) -> float:
    """The x from which `advantage` stays positive up to `largest`; else its first crossing beyond."""
    is_positive = advantage > 0
    late_positive_indices = np.flatnonzero(is_positive & (x >= largest))
    if not len(late_positive_indices):
        return np.inf
    nonpositive_indices = np.flatnonzero(~is_positive[: late_positive_indices[0]])
    if not len(nonpositive_indices):
        return -np.inf
    pair = slice(nonpositive_indices[-1], nonpositive_indices[-1] + 2)
    return float(np.interp(0, np.nan_to_num(advantage[pair]), x[pair]))
