"""Calibration, precision and recall, and the decision curve."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from icuboost.report.figures import FigureSpec
from icuboost.report.figures.style import COLOURS, GREY, LEGEND_OPTIONS, create_panels

_PANEL_SIZE = 3.4, 2.5
_MAX_GROUPS_DRAWN = 12


def draw_calibration(curve: pd.DataFrame) -> Figure:
    """A second panel magnifies the low risks, which hold most rows if the event is rare."""
    low_risk_bins = curve[curve["predicted"] < curve["predicted"].max() / 8]
    panels = {"all risks": curve} | (
        {"the low risks, enlarged": low_risk_bins} if len(low_risk_bins) > 3 else {}
    )
    figure, axes = create_panels(len(panels), size=(3.1, 2.5))
    for (title, bins), ax in zip(panels.items(), axes, strict=True):
        _draw_observed_vs_predicted(ax, bins)
        upper_limit = 1.05 * bins[["predicted", "observed", "observed_high"]].max(axis=None) or 1
        ax.set(
            xlim=(0, upper_limit), ylim=(0, upper_limit), xlabel="predicted risk", ylabel="observed frequency"
        )
        ax.set_title(title if len(panels) > 1 else "")
        _set_percent_ticks(ax.xaxis, ax.yaxis)
    figure.legend(*axes[0].get_legend_handles_labels(), **LEGEND_OPTIONS)
    return figure


def draw_agreement(curve: pd.DataFrame) -> Figure:
    figure, (ax,) = create_panels(1, size=_PANEL_SIZE)
    _draw_observed_vs_predicted(ax, curve)
    ax.set(xlabel="mean prediction", ylabel="mean measured value")
    figure.legend(**LEGEND_OPTIONS)
    return figure


def _draw_observed_vs_predicted(ax: Axes, curve: pd.DataFrame) -> None:
    start = curve["predicted"].iloc[0]
    ax.axline((start, start), slope=1, color=GREY, linewidth=0.8, linestyle="--", label="ideal")
    ax.vlines(curve["predicted"], curve["observed_low"], curve["observed_high"], linewidth=1)
    ax.plot(curve["predicted"], curve["observed"], "o-", markersize=3.5, linewidth=1, label="model")


def draw_precision_recall(curve: pd.DataFrame) -> Figure:
    figure, (ax,) = create_panels(1, size=_PANEL_SIZE)
    ax.plot(curve["recall"], curve["precision"], marker="o" * (len(curve) == 1), label="model")
    ax.axhline(curve["prevalence"].iloc[0], color=GREY, linestyle="--", linewidth=0.8, label="guessing")
    ax.set(xlim=(0, 1), ylim=(0, None))
    ax.set(xlabel="recall: true cases flagged", ylabel="precision: flags that are true")
    _set_percent_ticks(ax.xaxis, ax.yaxis)
    figure.legend(**LEGEND_OPTIONS)
    return figure


def draw_decision_curve(curve: pd.DataFrame) -> Figure:
    figure, (ax,) = create_panels(1, size=_PANEL_SIZE)
    threshold, benefit = curve["threshold"], 100 * curve[["model", "act_on_all"]]
    ax.plot(threshold, benefit["model"], label="the model")
    ax.plot(threshold, benefit["act_on_all"], color=COLOURS[1], linestyle="-.", label="act on all")
    ax.axhline(0, color=GREY, linestyle="--", linewidth=0.8, label="act on none")
    upper_limit = max(benefit.max(axis=None), 0.01)
    ax.set(
        xlim=(0, None),
        ylim=(max(min(benefit["model"].min(), 0), -upper_limit) - 0.15 * upper_limit, 1.1 * upper_limit),
    )
    ax.set(xlabel="risk at which one would act", ylabel="net benefit: true cases per 100")
    _set_percent_ticks(ax.xaxis)
    figure.legend(**LEGEND_OPTIONS)
    return figure


def draw_net_benefit_by_group(gains: pd.DataFrame) -> Figure:
    lowest = gains.dropna(subset="gain_low").nsmallest(_MAX_GROUPS_DRAWN, "gain")
    figure, (ax,) = create_panels(1, size=(4.4, 1 + 0.2 * len(lowest)))
    positions = range(len(lowest))
    ax.axvline(0, color=GREY, linestyle="--", linewidth=0.8)
    ax.hlines(positions, lowest["gain_low"], lowest["gain_high"], linewidth=1)
    ax.plot(lowest["gain"], positions, "o", markersize=3.5)
    ax.set_yticks(positions, lowest["group"])
    ax.set(ylim=(max(len(lowest), 1) - 0.5, -0.5), xlabel="gain in true cases per 100")
    return figure


def _set_percent_ticks(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda fraction, _: f"{100 * fraction:.3g}%")


FIGURE_SPECS = (
    FigureSpec(
        "calibration",
        "Observed against predicted risk in each tenth of the predictions, with 95% intervals. The highest "
        "tenth is split further.",
        ("calibration_curve",),
        draw_calibration,
    ),
    FigureSpec(
        "agreement",
        "Measured against predicted values in each tenth of the predictions, with 95% intervals.",
        ("agreement",),
        draw_agreement,
    ),
    FigureSpec("precision_recall", "Precision against recall.", ("precision_recall",), draw_precision_recall),
    FigureSpec("decision_curve", "The decision curve.", ("decision_curve",), draw_decision_curve),
    FigureSpec(
        "decision_curve_by_group",
        "Net benefit above acting on all or on none, with the overall prevalence as the threshold: the "
        f"lowest groups (at most {_MAX_GROUPS_DRAWN}), with 95% intervals.",
        ("net_benefit_by_group",),
        draw_net_benefit_by_group,
    ),
)
