"""Rates and means with patient-bootstrap intervals, from each patient's totals."""

import numpy as np

from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS, Estimate, generate_resample_counts


def estimate_ratios(numerators: np.ndarray, denominators: np.ndarray) -> list[Estimate]:
    """Σ numerator / Σ denominator for each row of two (ratios, patients) arrays."""
    totals = np.concatenate([numerators, denominators], dtype=np.float64)
    sums = np.hstack([totals @ counts for counts in generate_resample_counts(totals.shape[1])])
    numerator_sums, denominator_sums = np.split(sums, 2)
    draws = np.divide(
        numerator_sums,
        denominator_sums,
        out=np.full(numerator_sums.shape, np.nan),
        where=denominator_sums > 0,
    )
    draws[np.count_nonzero(denominators, axis=1) < MIN_INTERVAL_PATIENTS, 1:] = np.nan
    return [Estimate.from_draws(ratio_draws) for ratio_draws in draws]


def build_interval_columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
