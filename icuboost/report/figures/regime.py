"""Figures of learning curves, regime crossings and patient equivalents."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from icuboost.analysis.regime_findings import CROSSING_FAMILIES, CROSSING_LABELS
from icuboost.metrics.definitions import METRICS
from icuboost.metrics.regime_curves import BELOW_RANGE, EXTRAPOLATED, NOT_REACHED, OBSERVED
from icuboost.report.figures import FigureSpec
from icuboost.report.figures.style import (
    COLOURS,
    GREY,
    assign_strategy_colours,
    create_panels,
    set_decimal_ticks,
    truncate_label,
)

_CROSSING_STYLES = {
    "refit_from": ("o", COLOURS[0]),
    "patient_equivalent": ("D", COLOURS[2]),
    "local_from": ("s", COLOURS[1]),
}


def draw_learning_curves(
    curves: pd.DataFrame, crossings: pd.DataFrame, samples: pd.DataFrame, skipped: pd.DataFrame
) -> Figure:
    targets, metric = curves["target"].unique(), curves["metric"].iloc[0]
    figure, axes = create_panels(len(targets), columns=3, size=(4.0, 3.0))
    colours = assign_strategy_colours(curves, "strategy")
    for target, ax in zip(targets, axes, strict=True):
        target_curves = curves[curves["target"] == target]
        medians = samples[samples["target"] == target].groupby(["strategy", "patients"])[metric].median()
        for strategy, curve in target_curves.groupby("strategy"):
            has_band = curve["strategy_family"].iloc[0] in CROSSING_FAMILIES
            _draw_curve(ax, curve, colours[str(strategy)], medians[strategy] if has_band else None)
        _set_y_limits(ax, target_curves["median"])
        _label_regimes(ax, crossings[crossings["target"] == target])
        for crossing in crossings[crossings["target"] == target].itertuples():
            if crossing.state in (OBSERVED, EXTRAPOLATED):
                family = "local" if crossing.crossing == "local_from" else "reference"
                by_size = target_curves[target_curves["strategy_family"] == family].groupby("patients")
                best = by_size["median"].agg("max" if METRICS[metric].larger_is_better else "min")
                level = np.interp(np.log(crossing.value), np.log(best.index), best)
                _draw_marker(ax, crossing.value, level, crossing.state, *_CROSSING_STYLES[crossing.crossing])
        skipped_count = skipped.loc[skipped["target"] == target, "seeds"].sum()
        ax.set_title(
            truncate_label(target, 40) + f" (samples skipped: {skipped_count})" * bool(skipped_count)
        )
        _set_patient_axis(ax, "x")
    handles = [
        Line2D([], [], label=row.strategy_label, color=colours[row.strategy])
        for row in curves.drop_duplicates("strategy").itertuples()
    ]
    handles += [
        Line2D([], [], label="extrapolated", color=GREY, linestyle=":"),
        *_build_crossing_handles(crossings),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=min(2 * len(axes), 5))
    figure.supxlabel("local patients", fontsize="medium")
    figure.supylabel(f"{METRICS[metric].title} on the test patients", fontsize="medium")
    return figure


def draw_transitions(crossings: pd.DataFrame) -> Figure | None:
    if crossings.empty:
        return None
    targets = list(crossings["target"].unique())
    figure, (ax,) = create_panels(1, size=(6.5, 0.8 + 0.55 * len(targets)))
    for crossing in _clip_crossings(crossings).itertuples():
        position = targets.index(crossing.target) + 0.22 * (
            list(_CROSSING_STYLES).index(crossing.crossing) - 1
        )
        marker, colour = _CROSSING_STYLES[crossing.crossing]
        ax.hlines(position, crossing.low, crossing.high, color=colour, linewidth=1)
        for end, edge, arrow in (
            (crossing.low, crossing.smallest, "3"),
            (crossing.high, crossing.limit, "4"),
        ):
            if end == edge:
                ax.plot(end, position, arrow, color=colour)
        marker = {BELOW_RANGE: "<", NOT_REACHED: ">"}.get(crossing.state, marker)
        _draw_marker(ax, crossing.value, position, crossing.state, marker, colour)
    for position in range(1, len(targets)):
        ax.axhline(position - 0.5, color="gainsboro", linewidth=0.5)
    ax.set_yticks(range(len(targets)), list(map(truncate_label, targets)))
    ax.set_ylim(len(targets) - 0.5, -0.5)
    ax.set_xlabel("local patients, with 95% interval")
    _set_patient_axis(ax, "x")
    figure.legend(
        handles=_build_crossing_handles(crossings) + _build_state_handles(crossings, "<>"),
        loc="outside upper center",
        ncols=3,
    )
    return figure


def draw_patient_equivalents(equivalents: pd.DataFrame) -> Figure | None:
    if equivalents["gamma"].nunique() < 2:
        return None
    by_target = _clip_crossings(equivalents).groupby("target", sort=False)
    figure, axes = create_panels(len(by_target), columns=3, size=(3.4, 2.4))
    colour = _CROSSING_STYLES["patient_equivalent"][1]
    for (target, curve), ax in zip(by_target, axes, strict=True):
        ax.fill_between(curve["gamma"], curve["low"], curve["high"], color=colour, alpha=0.15, linewidth=0)
        ax.plot(curve["gamma"], curve["value"], color=colour)
        for point in curve.itertuples():
            marker = {BELOW_RANGE: "v", NOT_REACHED: "^"}.get(point.state, "o")
            _draw_marker(ax, point.gamma, point.value, point.state, marker, colour)
            if point.chosen:
                ax.axvline(point.gamma, color=GREY, linestyle="--", linewidth=0.8)
        ax.set_title(truncate_label(target, 40))
        ax.set_xscale("log", base=2)
        set_decimal_ticks(ax.xaxis)
        _set_patient_axis(ax, "y")
    handles = [
        *_build_state_handles(equivalents, "v^"),
        Line2D([], [], color=GREY, linestyle="--", label="source-only γ"),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=min(2 * len(axes), 4))
    figure.supxlabel("γ", fontsize="medium")
    figure.supylabel("local patients, with 95% interval", fontsize="medium")
    return figure


def _draw_curve(ax: Axes, curve: pd.DataFrame, colour: str, medians: pd.Series | None) -> None:
    observed = curve[~curve["extrapolated"]]
    extrapolated = curve[curve["patients"] >= observed["patients"].max()]
    width = 1.0 if medians is None else 1.6
    ax.plot(observed["patients"], observed["median"], color=colour, linewidth=width)
    ax.plot(extrapolated["patients"], extrapolated["median"], color=colour, linewidth=width, linestyle=":")
    if medians is not None:
        ax.plot(medians.index, medians, ".", color=colour, markersize=3)
        ax.fill_between(
            observed["patients"], observed["low"], observed["high"], color=colour, alpha=0.15, linewidth=0
        )


def _set_y_limits(ax: Axes, medians: pd.Series) -> None:
    """Limit the y axis to `medians`: outliers at the smallest sizes would flatten every curve.

    The top margin holds the regime labels.
    """
    margin = 0.2 * (medians.max() - medians.min())
    if margin > 0:
        ax.set_ylim(max(ax.get_ylim()[0], medians.min() - margin), medians.max() + margin)


def _label_regimes(ax: Axes, crossings: pd.DataFrame) -> None:
    by_name = _clip_crossings(crossings).set_index("crossing")
    if not {"refit_from", "local_from"} <= set(by_name.index):
        return
    refit, local = by_name["value"][["refit_from", "local_from"]]
    edges = [by_name["smallest"].min(), min(refit, local), local, by_name["limit"].max()]
    ax.axvspan(edges[1], edges[2], color="whitesmoke", linewidth=0, zorder=0)
    for name, (left, right) in zip(("use", "refit", "ignore"), pairwise(edges), strict=True):
        if np.log(right / left) > 0.1 * np.log(edges[-1] / edges[0]):
            position = np.sqrt(left * right), 0.99
            ax.text(*position, name, transform=ax.get_xaxis_transform(), ha="center", va="top", color=GREY)


def _draw_marker(ax: Axes, x: float, y: float, state: str, marker: str, colour: str) -> None:
    fill = colour if state == OBSERVED else "white"
    ax.plot(x, y, marker, color=colour, markerfacecolor=fill, markersize=6, zorder=5)


def _clip_crossings(crossings: pd.DataFrame) -> pd.DataFrame:
    """Clip `value`, `low` and `high` to the range from `smallest` to `limit`."""
    counts = crossings[["value", "low", "high"]].clip(crossings["smallest"], crossings["limit"], axis=0)
    return crossings.assign(**counts)


def _set_patient_axis(ax: Axes, axis_name: str) -> None:
    ax.set(**{f"{axis_name}scale": "log"})
    axis = ax.xaxis if axis_name == "x" else ax.yaxis
    low, high = sorted(axis.get_view_interval())
    steps = (1,) if high / low > 2_000 else (1, 3) if high / low > 30 else (1, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps))
    set_decimal_ticks(axis)


def _build_crossing_handles(crossings: pd.DataFrame) -> list[Line2D]:
    return [
        Line2D([], [], marker=marker, color=colour, linestyle="", label=CROSSING_LABELS[name].heading)
        for name, (marker, colour) in _CROSSING_STYLES.items()
        if name in set(crossings["crossing"])
    ]


def _build_state_handles(crossings: pd.DataFrame, arrows: str) -> list[Line2D]:
    return [
        Line2D([], [], marker=marker, color=GREY, markerfacecolor="white", linestyle="", label=state)
        for marker, state in zip("o" + arrows, (EXTRAPOLATED, BELOW_RANGE, NOT_REACHED), strict=True)
        if state in set(crossings["state"])
    ]


FIGURE_SPECS = (
    FigureSpec(
        "regime_curves",
        "Test score against local patients. Lines are medians over seeds of the smoothed curves, bands hold "
        "80% of the seeds, and dots are the medians before smoothing.",
        ("regime_curves", "regime_crossings", "regime_samples", "regime_skipped"),
        draw_learning_curves,
    ),
    FigureSpec(
        "regime_transitions",
        "When to refit the external model, what it is worth in local patients, and when to ignore it.",
        ("regime_crossings",),
        draw_transitions,
    ),
    FigureSpec(
        "patient_equivalents",
        "The local patients needed to match the external model, for each γ.",
        ("patient_equivalents",),
        draw_patient_equivalents,
    ),
)
