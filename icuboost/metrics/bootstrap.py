"""The patient bootstrap.

*Draws* are a score followed by its value in each resample. The resamples depend only on the patients and
the stream, so draws on the same rows are paired: subtracting them gives the draws of a difference.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.metrics.definitions import METRICS, ResampleCounts, build_joint_scorer

RESAMPLE_COUNT = 2000
MIN_INTERVAL_PATIENTS = 5  # in a group, and in each class for a ranking metric
BLOCK_BYTES = 2**24  # of counts at a time
_DRAWS_PER_BATCH = 2**15  # so that their counts stay in the processor's cache
_ROUNDING_TOLERANCE = 1e-6  # relative; labels and features may be float32


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which contains it. The bounds are NaN if there is no interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_draws(cls, draws: FloatArray) -> Estimate:
        """The percentile interval."""
        resampled = draws[1:][~np.isnan(draws[1:])]
        if np.isnan(draws[0]) or not len(resampled):
            return cls(float(draws[0]), np.nan, np.nan)
        low, high = np.percentile(resampled, [2.5, 97.5])
        return cls(float(draws[0]), float(min(low, draws[0])), float(max(high, draws[0])))

    @classmethod
    def from_difference(cls, draws: FloatArray, reference: FloatArray, alpha: float = 0.05) -> Estimate:
        """The difference, with its symmetric 1 − `alpha` interval.

        One outlier both shifts a difference and skews its draws away from zero, so a percentile interval
        would give too many false positives.
        """
        differences = draws - reference
        # A rounding error keeps its sign in every resample, and must not count as a gain.
        if not (np.abs(differences) > _ROUNDING_TOLERANCE * np.abs(reference)).any():
            differences = np.abs(differences) * 0
        value, resampled = float(differences[0]), differences[1:][~np.isnan(differences[1:])]
        if np.isnan(value) or not len(resampled):
            return cls(value, np.nan, np.nan)
        radius = np.quantile(np.abs(resampled - value), 1 - alpha)
        # The draws lie within the range of the difference, so their extremes keep the bounds there.
        low, high = np.clip([value - radius, value + radius], np.nanmin(differences), np.nanmax(differences))
        return cls(value, float(low), float(high))

    def format_interval(self, sign: str = "") -> str:
        if np.isnan(self.value):
            return "undefined"
        interval = "" if np.isnan(self.low) else f" [{self.low:{sign}.4f}, {self.high:{sign}.4f}]"
        return f"{self.value:{sign}.4f}{interval}"

    def classify_difference(self, metric: str) -> str:
        """For a difference in this metric: "better", "worse" or "no gain"."""
        losses = [METRICS[metric].to_loss(bound) for bound in (self.low, self.high)]
        return "better" if max(losses) < 0 else "worse" if min(losses) > 0 else "no gain"


def generate_resample_counts(
    patient_count: int, resamples: int = RESAMPLE_COUNT, stream: int = 0
) -> Iterator[ResampleCounts]:
    """Blocks of counts. Column 0 of the first block counts every patient once.

    A resample draws n − 1 patients: n would understate a variance by the factor (n − 1) / n, which matters
    in a mean over many small hospitals.
    """
    generator, draw_count = np.random.default_rng(stream), max(patient_count - 1, 1)
    block_width, batch_size = max(64, BLOCK_BYTES // patient_count), max(1, _DRAWS_PER_BATCH // patient_count)
    for start in range(0, resamples + 1, block_width):
        block = np.ones((min(block_width, resamples + 1 - start), patient_count), dtype=np.uint8)
        for first in range(start == 0, len(block), batch_size):
            batch = block[first : first + batch_size]
            cells = generator.integers(patient_count, size=(len(batch), draw_count))
            cells += patient_count * np.arange(len(batch))[:, None]
            batch[:] = np.bincount(cells.ravel(), minlength=batch.size).reshape(batch.shape)
        yield np.ascontiguousarray(block.T)


def compute_score_draws(
    scored: Sequence[tuple[str, FloatArray]],
    label: FloatArray,
    patient: np.ndarray,
    resamples: int = RESAMPLE_COUNT,
    stream: int = 0,
) -> FloatArray:
    """Draws for each (metric, prediction) on the same rows: (len(scored), 1 + resamples)."""
    patients, patient_index = np.unique(patient, return_inverse=True)
    return score_resamples(
        scored, label, patient_index, generate_resample_counts(len(patients), resamples, stream)
    )


def score_resamples(
    scored: Sequence[tuple[str, FloatArray]],
    label: FloatArray,
    patient: IntArray,
    blocks: Iterable[ResampleCounts],
) -> FloatArray:
    """(len(scored), columns of all `blocks`). `patient` is numbered from 0 without gaps."""
    scorer = build_joint_scorer(scored, label, patient)
    return np.hstack([scorer(counts) for counts in blocks])


def count_patients_in_rarer_class(label: FloatArray, patient: np.ndarray) -> int:
    return min(len(np.unique(patient[label == value])) for value in (0, 1))
