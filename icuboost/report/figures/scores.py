"""Score against γ, and scores beside their baselines."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from icuboost.analysis.subgroups import list_group_metrics
from icuboost.metrics.definitions import METRICS
from icuboost.report.figures import FigureSpec
from icuboost.report.figures.style import (
    COLOURS,
    GREY,
    LEGEND_OPTIONS,
    MAX_PANELS,
    create_panels,
    get_predictor_style,
    set_decimal_ticks,
    truncate_label,
)
from icuboost.results import OVERALL

_LINE_STYLES = ("-", "--", ":", "-.")
_MAX_LABELLED_GROUPS = 30


def draw_gamma_curve(curve: pd.DataFrame) -> Figure:
    curve = curve[curve["headline"]].dropna(subset="value")
    groups = [group for group in curve["group"].unique() if group != OVERALL]
    panel_groups = [OVERALL, *(groups if len(groups) < MAX_PANELS else [])]
    panel_count = len(panel_groups) + (len(groups) >= MAX_PANELS)
    figure, axes = create_panels(
        panel_count, size=(2.1, 1.7) if panel_count > 4 else (7 / max(panel_count, 2), 2.4)
    )
    names = list(curve["series"].unique())
    styles: dict[str, dict] = {
        name: {"color": COLOURS[i % len(COLOURS)], "linestyle": _LINE_STYLES[i // len(COLOURS) % 4]}
        for i, name in enumerate(names)
    }
    for group, ax in zip(panel_groups, axes, strict=False):
        for name, path in curve[curve["group"] == group].groupby("series"):
            _draw_path(ax, path, styles[name], has_band=len(names) <= 3)
        ax.set_title("overall" if group == OVERALL else truncate_label(f"{group} left out", 26))
    if len(axes) > len(panel_groups):
        for (name, _), path in curve[curve["group"] != OVERALL].groupby(["series", "group"]):
            axes[-1].plot(path["gamma"], path["difference"], linewidth=0.6, alpha=0.3, **styles[name])
        axes[-1].set_title(f"change in each of {len(groups)} targets")
    for ax in axes:
        if len(curve) and curve["gamma"].min() > 0:
            ax.set_xscale("log", base=2)
            set_decimal_ticks(ax.xaxis)
    handles = [Line2D([], [], label=name, **style) for name, style in styles.items() if name]
    handles.append(Line2D([], [], **_ORACLE_MARKER, color=GREY, label="oracle: best on the scored data"))
    if curve["nested_choice"].any():
        handles.append(Line2D([], [], **_NESTED_MARKER, color=GREY, label="chosen on the sources"))
    figure.legend(handles=handles, loc="outside upper center", ncols=min(len(axes) + 1, 3))
    figure.supxlabel("γ", fontsize="medium")
    figure.supylabel("".join(METRICS[metric].title for metric in curve["metric"][:1]), fontsize="medium")
    return figure


_ORACLE_MARKER: dict = {"marker": "o", "markersize": 8, "markerfacecolor": "none", "linestyle": ""}
_NESTED_MARKER: dict = {"marker": "*", "markersize": 11, "linestyle": ""}


def _draw_path(ax: Axes, path: pd.DataFrame, style: dict, has_band: bool) -> None:
    ax.plot(path["gamma"], path["value"], marker=".", **style)
    reference_value = path["value"][path["reference"]].iloc[0]
    if has_band:
        bounds = reference_value + path["difference_low"], reference_value + path["difference_high"]
        ax.fill_between(path["gamma"], *bounds, color=style["color"], alpha=0.15, linewidth=0)
        ax.axhline(reference_value, color=style["color"], linewidth=0.5, linestyle=":")
    for choice, marker in (("oracle_choice", _ORACLE_MARKER), ("nested_choice", _NESTED_MARKER)):
        ax.plot(path["gamma"][path[choice]], path["value"][path[choice]], color=style["color"], **marker)


def draw_scores_by_group(scores: pd.DataFrame) -> Figure | None:
    """Best group first. Above `_MAX_LABELLED_GROUPS`, plot by rank, with the overall score as a line."""
    scores = _select_first_metric(scores)
    model = scores[(scores["predictor"] == "model") & (scores["group"] != OVERALL)]
    if model.empty:
        return None
    metric = METRICS[scores["metric"].iloc[0]]
    order = model.sort_values("value", ascending=not metric.larger_is_better)["group"].tolist()
    if len(order) <= _MAX_LABELLED_GROUPS:
        return _draw_labelled_groups(scores, [*order, *{OVERALL} & set(scores["group"])])
    figure, (ax,) = create_panels(1, size=(7.4, 3.2))
    ranks = {group: rank for rank, group in enumerate(order, 1)}
    for i, (predictor, rows) in enumerate(scores.groupby("predictor", sort=False)):
        style, rank = get_predictor_style(predictor, i), rows["group"].map(ranks)
        if predictor == "model":
            ax.vlines(rank, rows["low"], rows["high"], color=style["color"], linewidth=0.8, alpha=0.3)
        ax.plot(rank, rows["value"], **style, markersize=2.5, zorder=3 if predictor == "model" else 2)
        for overall in rows["value"][rows["group"] == OVERALL]:
            ax.axhline(overall, color=style["color"], linewidth=0.8, linestyle="--")
    dashed = "; dashed: overall" * (OVERALL in set(scores["group"]))
    ax.set(xlabel=f"{len(order)} groups, from the model's best to its worst{dashed}", xmargin=0.01)
    _set_score_axis(ax, "y", scores)
    figure.legend(**LEGEND_OPTIONS, markerscale=2)
    return figure


def draw_scores_by_subgroup(scores: pd.DataFrame) -> Figure | None:
    scores = _select_first_metric(scores.assign(group=scores["by"] + " " + scores["group"]))
    return _draw_labelled_groups(scores, list(scores["group"].unique())) if len(scores) else None


def _select_first_metric(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[scores["metric"] == list_group_metrics(scores)[0]].dropna(subset="value")


def _draw_labelled_groups(scores: pd.DataFrame, order: list[str]) -> Figure:
    figure, (ax,) = create_panels(1, size=(6.0, 0.3 + 0.27 * len(order)))
    positions = {group: position for position, group in enumerate(order)}
    predictors = scores.groupby("predictor", sort=False)
    for i, (predictor, rows) in enumerate(predictors):
        position = rows["group"].map(positions) + 0.22 * (i - (len(predictors) - 1) / 2)
        style = get_predictor_style(predictor, i)
        ax.hlines(position, rows["low"], rows["high"], color=style["color"], linewidth=1.1)
        ax.plot(rows["value"], position, **style, markersize=3.5)
    ax.barh(range(0, len(order), 2), 1, 1, color="whitesmoke", zorder=0, transform=ax.get_yaxis_transform())
    ax.set_yticks(
        range(len(order)), ["overall" if group == OVERALL else truncate_label(group) for group in order]
    )
    ax.set_ylim(len(order) - 0.5, -0.5)
    _set_score_axis(ax, "x", scores)
    figure.legend(**LEGEND_OPTIONS)
    return figure


def _set_score_axis(ax: Axes, axis_name: str, scores: pd.DataFrame) -> None:
    """Use a log scale if the losses span more than a factor of 8, as with a poor baseline."""
    metric, axis = METRICS[scores["metric"].iloc[0]], ax.xaxis if axis_name == "x" else ax.yaxis
    axis.set_label_text(f"{metric.title} with 95% interval")
    bounds = scores[["low", "value", "high"]].stack().dropna()
    if not metric.larger_is_better and 0 < 8 * bounds.min() < bounds.max():
        ax.set(**{f"{axis_name}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if bounds.max() < 500 * bounds.min() else (1,)))
        set_decimal_ticks(axis)


def draw_differences(comparison: pd.DataFrame) -> Figure | None:
    rows = comparison[comparison["headline"] & (comparison["group"] == OVERALL)]
    if not 2 < len(rows) <= 2 * _MAX_LABELLED_GROUPS:
        return None
    figure, (ax,) = create_panels(1, size=(6.0, 0.4 + 0.3 * len(rows)))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(range(len(rows)), rows["difference_low"], rows["difference_high"], linewidth=1.1)
    ax.plot(rows["difference"], range(len(rows)), "o", markersize=4)
    ax.set_yticks(range(len(rows)), [truncate_label(name, 40) for name in rows["run"]])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    metric = METRICS[rows["metric"].iloc[0]]
    ax.set_xlabel(
        f"difference in {metric.title} ({'right' if metric.larger_is_better else 'left'} is better)"
    )
    return figure


FIGURE_SPECS = (
    FigureSpec(
        "gamma_curve",
        "Score against γ. A band is the paired 95% interval of the change from the reference γ.",
        ("gamma_curve",),
        draw_gamma_curve,
    ),
    FigureSpec(
        "comparison", "Each setting minus the first, with 95% intervals.", ("comparison",), draw_differences
    ),
    FigureSpec(
        "scores", "The model beside its baselines.", ("scores",), draw_scores_by_group, stored="alone"
    ),
    FigureSpec(
        "environments",
        "The model and its baselines in each environment.",
        ("environments",),
        draw_scores_by_group,
    ),
    FigureSpec(
        "subgroups", "The model and its baselines by sex and age.", ("subgroups",), draw_scores_by_subgroup
    ),
)
