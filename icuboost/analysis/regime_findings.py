"""Regime tables, metrics and one conclusion per target, computed from learning curves."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd

from icuboost.analysis.strategy_spec import StrategySpecs
from icuboost.analysis.verdict import SOURCE_ONLY
from icuboost.arrays import FloatArray, IntArray
from icuboost.metrics.definitions import METRICS
from icuboost.metrics.regime_curves import (
    BELOW_RANGE,
    EXTRAPOLATED,
    NOT_REACHED,
    OBSERVED,
    Crossing,
    LearningCurve,
    SampleSizeGrid,
)
from icuboost.results import Findings, Table, build_slugs

CROSSING_FAMILIES = ("refit", "local")  # the strategy families whose curves define the regimes


@dataclass(frozen=True)
class CrossingLabels:
    """The display text of a crossing."""

    heading: str
    reached: str
    not_reached: str
    families: tuple[str, ...]  # the crossing needs a strategy of each


CROSSING_LABELS = {
    "refit_from": CrossingLabels(
        "refit from",
        "refitting beats the external model",
        "refitting has not beaten the external model",
        ("refit",),
    ),
    "patient_equivalent": CrossingLabels(
        "external data are worth",
        "a local model beats the unchanged external one",
        "a local model has not beaten the unchanged external one",
        ("local",),
    ),
    "local_from": CrossingLabels(
        "train locally from",
        "the external data add nothing",
        "the external data are still of use",
        ("refit", "local"),
    ),
}


@dataclass(frozen=True)
class TargetScores:
    """One target's scores on its test patients, as draws in one metric."""

    name: str
    sizes: IntArray  # patients per sample, ascending
    sources: Mapping[float, FloatArray]  # the external model for each γ: (draws,)
    gamma: float  # the γ of the source-only strategy
    strategies: Mapping[str, FloatArray]  # (seeds, sizes, draws); NaN where a sample was skipped
    specs: StrategySpecs  # of `strategies`, and of the source-only one
    too_few: str | None = None  # why the test patients cannot support a crossing

    @property
    def transitions(self) -> dict[str, CrossingLabels]:
        """The entries of `CROSSING_LABELS` whose strategy families are all in `specs`."""
        families = {spec.family for spec in self.specs.values()}
        return {
            name: transition
            for name, transition in CROSSING_LABELS.items()
            if families >= {*transition.families}
        }


def build_regime_findings(targets: Sequence[TargetScores], metric: str) -> Findings:
    findings, slugs = Findings(), build_slugs(target.name for target in targets)
    sign = METRICS[metric].to_loss(1.0)
    curves, crossings, equivalents, summary = [], [], [], []
    for target in targets:
        target_crossings: dict[str, Crossing] = {}
        if len(target.sizes) >= 2 and not np.isnan(target.sources[target.gamma][0]):
            grid = SampleSizeGrid.from_sizes(target.sizes)
            smoothed_curves = _smooth_curves(target, grid, sign)
            curves += [
                _build_curve_frame(target, name, curve, grid, metric)
                for name, curve in smoothed_curves.items()
            ]
            if not target.too_few:
                local_medians = [
                    curve.median
                    for name, curve in smoothed_curves.items()
                    if target.specs[name].family == "local"
                ]
                refits = [
                    curve for name, curve in smoothed_curves.items() if target.specs[name].family == "refit"
                ]
                best_local = np.fmin.reduce(local_medians) if local_medians else None
                target_crossings = _find_crossings(
                    refits, best_local, sign * target.sources[target.gamma], grid
                )
                if best_local is not None:
                    equivalents += _compute_patient_equivalents(target, best_local, grid, sign)
        crossings += [
            {"target": target.name, "crossing": name, **asdict(point)}
            for name, point in target_crossings.items()
        ]
        summary.append(
            {"target": target.name, "γ": f"{target.gamma:g}"}
            | _format_crossing_cells(target_crossings, target)
        )
        findings.conclusions.append(_describe_regimes(target, target_crossings))
        for name, crossing in target_crossings.items():
            if crossing.state in (OBSERVED, EXTRAPOLATED):
                suffix = "_extrapolated" if crossing.state == EXTRAPOLATED else ""
                findings.metrics[f"env/{slugs[target.name]}/{name}{suffix}"] = crossing.patients

    findings.tables = {
        "regimes": Table(
            "Regimes, in local patients [95% interval]", pd.DataFrame(summary), in_terminal=True
        ),
        "regime_crossings": Table(
            "Crossings in local patients; 0 is below the smallest sample, and inf beyond the limit",
            _build_crossing_frame(crossings, "crossing"),
        ),
        "patient_equivalents": Table(
            "The local patients that each γ's external model is worth",
            _build_crossing_frame(equivalents, "gamma", "chosen"),
        ),
    }
    if curves:
        title = "Smoothed learning curves: the median and the 80% band over seeds"
        findings.tables["regime_curves"] = Table(title, pd.concat(curves, ignore_index=True))
    return findings


def _smooth_curves(target: TargetScores, grid: SampleSizeGrid, sign: float) -> dict[str, LearningCurve]:
    """Smooth each strategy's losses. Bootstrap draws are kept only for `CROSSING_FAMILIES`."""
    families = () if target.too_few else CROSSING_FAMILIES
    source = np.full((len(grid.points), 1), sign * target.sources[target.gamma][0])
    return {SOURCE_ONLY: LearningCurve(source, np.zeros_like(source), np.hstack([source, source]).T)} | {
        name: LearningCurve.from_losses(
            target.sizes, sign * (scores if target.specs[name].family in families else scores[..., :1]), grid
        )
        for name, scores in target.strategies.items()
    }


def _find_crossings(
    refits: Sequence[LearningCurve], local: FloatArray | None, source: FloatArray, grid: SampleSizeGrid
) -> dict[str, Crossing]:
    """A family's loss is the minimum over its strategies per sample size; `local` is already reduced."""
    pairs = {}
    if refits:
        pairs["refit_from"] = np.fmin.reduce([curve.median_with_margin for curve in refits]), source
    if local is not None:
        pairs["patient_equivalent"] = local, source
        if refits:
            pairs["local_from"] = (
                local,
                np.minimum(np.fmin.reduce([curve.median for curve in refits]), source),
            )
    return {
        name: crossing
        for name in CROSSING_LABELS
        if name in pairs and (crossing := Crossing.from_losses(*pairs[name], grid))
    }


def _compute_patient_equivalents(
    target: TargetScores, local: FloatArray, grid: SampleSizeGrid, sign: float
) -> list[dict[str, object]]:
    return [
        {"target": target.name, "gamma": gamma, "chosen": gamma == target.gamma, **asdict(crossing)}
        for gamma, draws in target.sources.items()
        if (crossing := Crossing.from_losses(local, sign * draws, grid))
    ]


def _build_crossing_frame(records: list[dict[str, object]], *keys: str) -> pd.DataFrame:
    """Rename `patients` to `value`: redaction treats a `patients` column as a group size."""
    columns = ["target", *keys, *(field.name for field in fields(Crossing))]
    return pd.DataFrame(records, columns=columns).rename(columns={"patients": "value"})


def _build_curve_frame(
    target: TargetScores, strategy: str, curve: LearningCurve, grid: SampleSizeGrid, metric: str
) -> pd.DataFrame:
    sign = METRICS[metric].to_loss(1.0)
    low, high = np.sort(sign * curve.band, axis=0)
    columns = {"patients": np.exp(grid.points), "median": sign * curve.median[:, 0], "low": low, "high": high}
    labels = {"target": target.name, "strategy": strategy, "metric": metric}
    frame = pd.DataFrame(labels | columns | {"extrapolated": grid.points > grid.largest})
    return frame.assign(**target.specs[strategy].to_columns())


def _format_count(patients: float, crossing: Crossing) -> str:
    """Format `patients` to two significant digits, the precision of a crossing."""
    if patients in (0, np.inf):
        return f"under {crossing.smallest:,.0f}" if patients == 0 else f"over {crossing.limit:,.0f}"
    return f"{float(f'{patients:.2g}'):,.0f}"


def _format_interval(crossing: Crossing) -> str:
    if crossing.low == crossing.high:
        return ""
    return f" [{_format_count(crossing.low, crossing)} to {_format_count(crossing.high, crossing)}]"


def _format_crossing_cells(crossings: Mapping[str, Crossing], target: TargetScores) -> dict[str, str]:
    def format_cell(crossing: Crossing) -> str:
        count = _format_count(crossing.patients, crossing)
        text_by_state = {
            EXTRAPOLATED: f"{count}, extrapolated",
            NOT_REACHED: f"not reached by {crossing.limit:,.0f}",
        }
        return text_by_state.get(crossing.state, count) + _format_interval(crossing)

    return {
        transition.heading: format_cell(crossings[name]) if name in crossings else "none"
        for name, transition in target.transitions.items()
    }


def _describe_crossing(transition: CrossingLabels, crossing: Crossing) -> str:
    if (crossing.low, crossing.high) == (0, np.inf):
        return f"it is unclear whether {transition.reached}{_format_interval(crossing)}"
    count = _format_count(crossing.patients, crossing)
    text_by_state = {
        OBSERVED: f"{transition.reached} from about {count} patients",
        EXTRAPOLATED: f"{transition.reached} from about {count} patients (extrapolated)",
        BELOW_RANGE: f"{transition.reached} even at {crossing.smallest:,.0f} patients",
        NOT_REACHED: f"{transition.not_reached} at {crossing.limit:,.0f} patients (extrapolated)",
    }
    return text_by_state[crossing.state] + _format_interval(crossing)


def _describe_regimes(target: TargetScores, crossings: Mapping[str, Crossing]) -> str:
    if not crossings:
        reason = target.too_few or "fewer than two sample sizes could be learnt from"
        if not target.transitions:
            reason = "no strategy refits the model or trains a local one"
        return f"{target.name} gets no regimes: {reason}."
    clauses = [_describe_crossing(CROSSING_LABELS[name], crossing) for name, crossing in crossings.items()]
    return f"At {target.name}, " + ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]])) + "."
