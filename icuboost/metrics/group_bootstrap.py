"""Draws of scores in each group, and of their unweighted mean over the groups.

The estimand is the expected score on as many new patients of the same groups. A group with fewer than
`MIN_INTERVAL_PATIENTS` cannot separate its patients' variation from its own level, so such groups are
sampling units themselves, and stand for other groups of their size.

A group adds only its *deviations* to the overall draws: its resampled scores minus their mean. The bootstrap
bias of a small group does not shrink in a mean over many groups, whereas the standard error does.

Arrays of draws are (scores, 1 + RESAMPLE_COUNT), and arrays of deviations are (scores, RESAMPLE_COUNT).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.metrics.bootstrap import (
    BLOCK_BYTES,
    MIN_INTERVAL_PATIENTS,
    RESAMPLE_COUNT,
    compute_score_draws,
    count_patients_in_rarer_class,
    generate_resample_counts,
    score_resamples,
)
from icuboost.metrics.definitions import METRICS, ResampleCounts

_GROUPS_PER_BATCH = 128  # a batch's counts are (its patients, its groups), so its cost is quadratic
_PRIOR_GROUPS = 8  # the weight of synthetic groups in the variance of the small groups
_MAX_GROUPS_WITH_PRIOR = 200  # beyond this, that weight is under 5%


@dataclass(frozen=True)
class ScoredRows:
    """Several (metric, prediction) pairs on the same rows. `patient` holds integer codes."""

    scored: Sequence[tuple[str, FloatArray]]
    label: FloatArray
    patient: IntArray

    def select_rows(self, rows: IntArray | BoolArray) -> Self:
        scored = [(metric, prediction[rows]) for metric, prediction in self.scored]
        return type(self)(scored, self.label[rows], self.patient[rows])

    @property
    def metrics(self) -> list[str]:
        return [metric for metric, _ in self.scored]

    @property
    def needs_both_classes(self) -> BoolArray:
        return np.array([METRICS[metric].needs_both_classes for metric in self.metrics])


@dataclass(frozen=True)
class _DeviationSum:
    """The sum of some groups' defined scores, with the terms of Satterthwaite's degrees of freedom.

    Those terms take variances as 1 / patients. They must not depend on the predictions, or the draws of two
    models would be scaled differently and lose their pairing.
    """

    deviations: FloatArray
    variance: FloatArray
    squared_variance_per_degree: FloatArray

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.deviations + other.deviations,
            self.variance + other.variance,
            self.squared_variance_per_degree + other.squared_variance_per_degree,
        )


def compute_pooled_draws(rows: ScoredRows, stream: int = 0) -> FloatArray:
    """The draws of all rows as one group. The resampled values are NaN where it has too few patients."""
    values, total = _resample_patients(rows, stream)
    return _build_draws(values, total, 1, rows.metrics)


def compute_group_draws(rows: ScoredRows, groups: Sequence[IntArray]) -> tuple[list[FloatArray], FloatArray]:
    """The draws of each group, given by its row indices, and the overall draws.

    The draws of a small group among others are (scores, 1): its scores alone.
    """
    if len(groups) == 1:
        draws = compute_pooled_draws(rows)
        return [draws], draws
    sizes = np.array([len(set(rows.patient[indices].tolist())) for indices in groups])
    is_small = sizes < MIN_INTERVAL_PATIENTS
    values = np.empty((len(groups), len(rows.scored)))
    draws_by_group: dict[int, FloatArray] = {}
    total = _DeviationSum(np.zeros((len(rows.scored), RESAMPLE_COUNT)), *np.zeros((2, len(rows.scored))))
    for index in np.flatnonzero(~is_small).tolist():
        values[index], term = _resample_patients(rows.select_rows(groups[index]), stream=index)
        # A ranking score of a few events is mostly chance, and would raise the mean over groups.
        values[index, rows.needs_both_classes & (term.variance == 0)] = np.nan
        draws_by_group[index] = _build_draws(values[index], term, 1, rows.metrics)
        total += term
    if is_small.any():
        values[is_small] = _score_small_groups(
            rows, [groups[index] for index in np.flatnonzero(is_small).tolist()]
        )
        total += _resample_small_groups(rows, values[is_small], sizes[is_small], stream=len(groups))
    group_counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    overall = _build_draws(np.nansum(values, axis=0) / group_counts, total, group_counts, rows.metrics)
    if (is_pooled := np.array([requires_pooling(column) for column in values.T])).any():
        scored = [pair for pair, pooled in zip(rows.scored, is_pooled, strict=True) if pooled]
        overall[is_pooled] = compute_pooled_draws(ScoredRows(scored, rows.label, rows.patient))
    if len(np.unique(rows.patient)) < MIN_INTERVAL_PATIENTS:
        overall[:, 1:] = np.nan
    return [draws_by_group.get(index, values[index, :, None]) for index in range(len(groups))], overall


def requires_pooling(group_scores: Sequence[float] | FloatArray) -> bool:
    """A mean of fewer than half of the groups would not describe them all."""
    return bool(np.isnan(group_scores).mean() > 0.5)


def _resample_patients(rows: ScoredRows, stream: int) -> tuple[FloatArray, _DeviationSum]:
    """One group's scores and its term of the sum, which is zero for a score without an interval."""
    draws = compute_score_draws(rows.scored, rows.label, rows.patient, RESAMPLE_COUNT, stream)
    row_counts = np.unique(rows.patient, return_counts=True)[1]
    has_interval = ~np.isnan(draws[:, 0]) & (len(row_counts) >= MIN_INTERVAL_PATIENTS)
    # Kish's effective size: a few long stays can hold most of the rows.
    sizes = np.full(len(draws), row_counts.sum() ** 2 / (row_counts @ row_counts))
    if any(scores_events := [METRICS[metric].scores_events for metric in rows.metrics]):
        rarer_count = count_patients_in_rarer_class(rows.label, rows.patient)
        has_interval &= ~rows.needs_both_classes | (rarer_count >= MIN_INTERVAL_PATIENTS)
        sizes[scores_events] = min(sizes[0], 2 * rarer_count)
    sizes = np.maximum(sizes, MIN_INTERVAL_PATIENTS)
    variance = has_interval / sizes
    deviations = np.where(has_interval[:, None], _center_rows(draws[:, 1:]), 0)
    return draws[:, 0], _DeviationSum(deviations, variance, variance**2 / (sizes - 1))


def _center_rows(values: FloatArray) -> FloatArray:
    """Each row minus its mean. An undefined value becomes 0, and the others keep the row's variance."""
    is_defined = ~np.isnan(values)
    counts = np.maximum(is_defined.sum(axis=1, keepdims=True), 1)
    means = np.where(is_defined, values, 0).sum(axis=1, keepdims=True) / counts
    return np.where(is_defined, values - means, 0) * np.sqrt(values.shape[1] / counts)


def _score_small_groups(rows: ScoredRows, groups: Sequence[IntArray]) -> FloatArray:
    """(groups, scores). Each column of a batch's counts selects the patients of one group."""
    batches = []
    for batch in batched(groups, _GROUPS_PER_BATCH, strict=False):
        selected = rows.select_rows(np.concatenate(batch))
        group = np.repeat(np.arange(len(batch)), [len(indices) for indices in batch])
        # A patient of two groups is two units.
        units, unit = np.unique(selected.patient.astype(np.int64) * len(batch) + group, return_inverse=True)
        counts = (units[:, None] % len(batch) == np.arange(len(batch))).astype(np.uint8)
        batches.append(score_resamples(selected.scored, selected.label, unit, [counts]).T)
    return np.where(rows.needs_both_classes, np.nan, np.concatenate(batches))


def _resample_small_groups(
    rows: ScoredRows, values: FloatArray, sizes: IntArray, stream: int
) -> _DeviationSum:
    """The small groups' term of the sum, from their scores (groups, scores) and their patient counts.

    Its variance is that between these groups. A few groups estimate it poorly, so it is shrunk towards the
    variance between synthetic groups of the same sizes, drawn from all patients.
    """
    group_count, is_defined = len(values), ~np.isnan(values)
    defined_counts = is_defined.sum(axis=0)
    residuals = _center_rows(values.T) * np.sqrt(defined_counts / group_count)[:, None]
    deviations = np.hstack(
        [residuals @ counts for counts in generate_resample_counts(group_count, RESAMPLE_COUNT, stream)]
    )
    deviations = _center_rows(deviations[:, 1:]) * group_count / max(group_count - 1, 1)
    degrees = float(group_count - 1)
    if group_count <= _MAX_GROUPS_WITH_PRIOR:
        means = np.nansum(values, axis=0) / np.maximum(defined_counts, 1)
        prior = _compute_prior_deviations(rows, means, sizes, stream + 1) * np.sqrt(defined_counts)[:, None]
        weight = degrees / (group_count + _PRIOR_GROUPS)
        deviations = np.sqrt(weight) * deviations + np.sqrt(1 - weight) * prior
        degrees = min(degrees / weight**2 if weight else np.inf, len(np.unique(rows.patient)) - 1)
    variance = (1 / sizes) @ is_defined
    return _DeviationSum(deviations, variance, variance**2 / max(degrees, 1))


def _compute_prior_deviations(
    rows: ScoredRows, means: FloatArray, sizes: IntArray, stream: int
) -> FloatArray:
    """The deviations of one small group, from synthetic groups.

    The distance of the real groups' `means` from the synthetic mean counts as one more observation, so a
    single group that is unlike the other patients widens the interval.
    """
    patients, patient = np.unique(rows.patient, return_inverse=True)
    blocks = _generate_synthetic_groups(len(patients), sizes, stream)
    synthetic = score_resamples(rows.scored, rows.label, patient, blocks)
    deviations = _center_rows(synthetic)
    synthetic_means = np.nansum(synthetic, axis=1) / np.maximum((~np.isnan(synthetic)).sum(axis=1), 1)
    # Symmetric, because the skew of a score's error points the opposite way from that of its interval.
    deviations[:, ::2] *= -1
    offsets = np.outer(
        means - synthetic_means, np.random.default_rng([stream, 1]).normal(size=RESAMPLE_COUNT)
    )
    return _center_rows(np.sqrt(_PRIOR_GROUPS) * deviations + offsets) / np.sqrt(_PRIOR_GROUPS + 1)


def _generate_synthetic_groups(patient_count: int, sizes: IntArray, stream: int) -> Iterator[ResampleCounts]:
    """Blocks of counts. Each column is a random group with one of the `sizes`."""
    generator = np.random.default_rng(stream)
    column_sizes = generator.choice(sizes, RESAMPLE_COUNT)
    members = generator.integers(patient_count, size=(RESAMPLE_COUNT, sizes.max()))
    width = max(64, BLOCK_BYTES // patient_count)
    for start in range(0, RESAMPLE_COUNT, width):
        block_sizes = column_sizes[start : start + width]
        column, index = np.nonzero(np.arange(sizes.max()) < block_sizes[:, None])
        counts = np.zeros((patient_count, len(block_sizes)), dtype=np.uint8)
        np.add.at(counts, (members[start + column, index], column), 1)
        yield counts


def _build_draws(
    values: FloatArray, total: _DeviationSum, group_counts: IntArray | int, metrics: Sequence[str]
) -> FloatArray:
    """Draws around `values`, widened from the normal to Student's quantile, within each metric's range."""
    draws = np.full((len(values), 1 + RESAMPLE_COUNT), np.nan)
    draws[:, 0] = values
    group_counts = np.broadcast_to(group_counts, len(values))
    for index in np.flatnonzero(total.variance).tolist():
        degrees = total.variance[index] ** 2 / total.squared_variance_per_degree[index]
        scale = stdtrit(degrees, 0.975) / ndtri(0.975) / group_counts[index]
        draws[index, 1:] = _add_within_bounds(
            values[index], scale * total.deviations[index], *METRICS[metrics[index]].bounds
        )
    return draws


def _add_within_bounds(value: float, deviations: FloatArray, lower: float, upper: float) -> FloatArray:
    """value + deviations, to first order, on the log scale or, with a finite `upper`, on the logit scale.

    This also gives a loss the longer upper tail that a percentile interval lacks. The steps are scaled as for
    a log-normal distribution with the deviations' variance, so that large deviations do not diverge.
    """
    if not lower < value < upper:
        return np.clip(value + deviations, lower, upper)
    fraction = (value - lower) / (upper - lower)  # 0 without an upper bound
    steps = deviations / ((value - lower) * (1 - fraction))
    if variance := steps @ steps / len(steps):
        steps *= np.sqrt(np.log1p(variance) / variance)
    if np.isinf(upper):
        return lower + (value - lower) * np.exp(steps)
    return lower + (upper - lower) * expit(logit(fraction) + steps)
