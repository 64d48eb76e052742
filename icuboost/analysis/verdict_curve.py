"""The local learning curve, and how many more patients would change the verdict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from icuboost.analysis.verdict import INSUFFICIENT_DATA, MIN_RELATIVE_GAIN, StrategyComparison
from icuboost.arrays import FloatArray, IntArray
from icuboost.metrics.definitions import METRICS
from icuboost.metrics.regime_curves import EXTRAPOLATION_FACTOR, Crossing, SampleSizeGrid
from icuboost.results import Findings, Table

_MIN_SIZE_COUNT = 3  # one for each parameter
_EXPONENTS = np.linspace(0.25, 2, 36)
_GRID_POINTS = 25


@dataclass(frozen=True)
class PowerLaw:
    """loss = floor + excess × patients^(−exponent), for each draw.

    It has an asymptote, like a learning curve. A spline through five points would end on an arbitrary slope.
    """

    floor: FloatArray
    excess: FloatArray
    exponent: FloatArray

    @classmethod
    def fit(cls, sizes: IntArray, losses: FloatArray) -> Self:
        """`losses` is (sizes, draws). A point's noise is taken to fall as 1/patients, like the excess."""
        is_measured = ~np.isnan(losses[:, 0])
        sizes, losses = sizes[is_measured], losses[is_measured]
        weight = (sizes / sizes[-1]) ** 2
        weight /= weight.sum()
        basis = sizes.astype(np.float64) ** -_EXPONENTS[:, None]
        centred = basis - (basis @ weight)[:, None]
        variance = (centred**2 @ weight)[:, None]
        excess = np.maximum(centred * weight @ losses / variance, 0)  # (exponents, draws)
        best_index = (excess**2 * variance).argmax(axis=0)
        excess = excess[best_index, np.arange(len(best_index))]
        return cls(weight @ losses - excess * (basis @ weight)[best_index], excess, _EXPONENTS[best_index])

    def __call__(self, patients: FloatArray) -> FloatArray:
        """(patients, draws)"""
        return self.floor + self.excess * patients[:, None] ** -self.exponent


def build_curve_findings(
    comparison: StrategyComparison, sizes: IntArray, losses: Mapping[str, FloatArray]
) -> Findings:
    """`sizes` count a site's patients, up to all of them. `losses` are (sizes, draws), NaN where skipped."""
    if any(np.isfinite(strategy_losses[:, 0]).sum() < _MIN_SIZE_COUNT for strategy_losses in losses.values()):
        return Findings(notes=["There are too few patients or events for a learning curve."])
    curves, patient_count = (
        {name: PowerLaw.fit(sizes, strategy_losses) for name, strategy_losses in losses.items()},
        int(sizes[-1]),
    )
    frames = [
        _build_curve_frame(name, comparison.metric, sizes, losses[name][:, 0], curves[name]).assign(
            **comparison.specs[name].to_columns()
        )
        for name in curves
    ]
    findings = Findings(
        tables={"local_curve": Table("The local learning curves", pd.concat(frames, ignore_index=True))}
    )
    candidates = comparison.list_more_complex_strategies(comparison.selected_strategy)
    if not candidates:
        is_local = comparison.specs[comparison.selected_strategy].family == "local"
        reason = "they favour local training" if is_local else "no more complex strategy was compared"
        findings.conclusions.append(f"More patients are unlikely to change the answer: {reason}.")
        return findings
    required_patients = pd.DataFrame(
        _estimate_required_patients(comparison, candidate, curves, patient_count) for candidate in candidates
    )
    title = "Extrapolation: more patients that each option needs to win (empty: beyond the curves)"
    findings.tables["more_patients"] = Table(title, required_patients.replace(math.inf, math.nan))
    earliest = required_patients.sort_values(["more", "more_low"], kind="stable").iloc[0]
    findings.conclusions.append(
        _describe_extrapolation(earliest, patient_count, comparison.recommendation == INSUFFICIENT_DATA)
    )
    return findings


def _estimate_required_patients(
    comparison: StrategyComparison, candidate: str, curves: Mapping[str, PowerLaw], patient_count: int
) -> dict[str, object]:
    """Estimate the additional patients with which `candidate` would be selected.

    Its gain must exceed `MIN_RELATIVE_GAIN` and a half-width that shrinks as 1/√patients. `curves` give only
    the trend, which is offset to start at the observed differences.
    """
    current = comparison.selected_strategy
    gain, scale = comparison.estimate_gain(candidate, current), abs(comparison.get_losses(current)[0])
    counts = np.geomspace(patient_count, EXTRAPOLATION_FACTOR * patient_count, _GRID_POINTS)
    trend = curves[current](counts) - curves[candidate](counts)
    observed_gain = comparison.get_losses(current) - comparison.get_losses(candidate)
    required_gain = scale * np.maximum(
        (gain.value - gain.low) * np.sqrt(patient_count / counts), MIN_RELATIVE_GAIN
    )
    crossing = Crossing.from_losses(
        required_gain[:, None],
        observed_gain + trend - trend[0],
        SampleSizeGrid(np.log(counts), math.log(patient_count)),
    )
    assert crossing
    additional = np.ceil(
        np.maximum(np.array([crossing.patients, crossing.low, crossing.high]) - patient_count, 0)
    )
    columns = dict(zip(("more", "more_low", "more_high"), additional, strict=True))
    return {"option": candidate, **columns, **comparison.specs[candidate].to_columns()}


def _format_count(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _describe_extrapolation(earliest: pd.Series, patient_count: int, is_inconclusive: bool) -> str:
    max_additional, strategy = (
        _format_count((EXTRAPOLATION_FACTOR - 1) * patient_count),
        earliest["strategy_label"],
    )
    additional, low, high = (
        f"over {max_additional}" if math.isinf(count) else _format_count(count)
        for count in earliest[["more", "more_low", "more_high"]]
    )
    if math.isinf(earliest["more"]):
        caveat = "" if math.isinf(earliest["more_low"]) else f", but a change ({strategy}) is not ruled out"
        # The curves predict a candidate's selection, not whether the verdict would stay inconclusive.
        forecast = "no clear gain over the model as it is" if is_inconclusive else "the same answer"
        return (
            f"Extrapolation: the curves suggest {forecast} with up to {max_additional} more patients{caveat}."
        )
    verb = "might" if math.isinf(earliest["more_high"]) else "would"
    return (
        f"Extrapolation: about {additional} more patients (95% interval {low} to {high}) {verb} "
        f"change the answer to: {strategy}."
    )


def _build_curve_frame(
    strategy: str, metric: str, sizes: IntArray, measured: FloatArray, curve: PowerLaw
) -> pd.DataFrame:
    """The measured points, and the fitted curve at those and at doublings beyond them."""
    extrapolated_sizes = sizes[-1] * 2 ** np.arange(1, int(math.log2(EXTRAPOLATION_FACTOR)) + 1)
    counts, sign = np.append(sizes, extrapolated_sizes), METRICS[metric].to_loss(1)
    return pd.DataFrame(
        {
            "option": strategy,
            "metric": metric,
            "local_patients": counts,
            "measured": sign * np.append(measured, np.full(len(extrapolated_sizes), np.nan)),
            "fitted": sign * curve(counts)[:, 0],
            "extrapolated": counts > sizes[-1],
        }
    )
