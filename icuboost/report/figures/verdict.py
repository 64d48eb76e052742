"""A verdict's figures: strategy differences, learning curves and input compatibility."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from icuboost.metrics.definitions import METRICS
from icuboost.report.figures import FigureSpec
from icuboost.report.figures.style import (
    COLOURS,
    GREY,
    assign_strategy_colours,
    create_panels,
    set_decimal_ticks,
)


def draw_strategy_differences(rows: pd.DataFrame) -> Figure:
    rows, colours = rows[rows["decides"]], assign_strategy_colours(rows, "option")
    figure, (ax,) = create_panels(1, size=(5.5, 0.4 * len(rows)))
    ax.axvline(0, color="gainsboro", zorder=0)
    for position, row in enumerate(rows.itertuples()):
        ax.hlines(position, row.difference_low, row.difference_high, color=colours[row.option])
        ax.plot(row.difference, position, "o", color=colours[row.option])
    names = [row.strategy_label + " (recommended)" * row.recommended for row in rows.itertuples()]
    ax.set_yticks(range(len(rows)), names)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(
        f"{METRICS[rows['metric'].iloc[0]].title} minus that of the model as it is, with 95% interval"
    )
    return figure


def draw_local_curves(curves: pd.DataFrame) -> Figure:
    figure, (ax,) = create_panels(1, size=(6.0, 3.2))
    colours = assign_strategy_colours(curves, "option")
    for strategy, curve in curves.groupby("option", sort=False):
        observed = curve[~curve["extrapolated"]]
        extrapolated, colour = curve.iloc[len(observed) - 1 :], colours[str(strategy)]
        ax.plot(
            observed["local_patients"],
            observed["fitted"],
            color=colour,
            label=curve["strategy_label"].iloc[0],
        )
        ax.plot(extrapolated["local_patients"], extrapolated["fitted"], ":", color=colour)
        if curve["strategy_family"].iloc[0] != "reference":
            ax.plot(observed["local_patients"], observed["measured"], ".", color=colour)
    # The loss at the smallest sizes can be large enough to flatten all other curves.
    low, high = curves["fitted"].min(), curves["fitted"].max()
    final_scores = curves.loc[curves["local_patients"] == observed["local_patients"].max(), "fitted"]
    max_range = max(3 * (final_scores.max() - low), 0.15 * abs(final_scores.max()))
    if high - low > max_range and not METRICS[curves["metric"].iloc[0]].larger_is_better:
        ax.set_ylim(low - 0.05 * max_range, low + max_range)
    ax.set_xscale("log")
    set_decimal_ticks(ax.xaxis)
    ax.set_xticks(curves["local_patients"].unique())
    ax.set_xlabel("local patients, of whom four fifths are learnt from")
    ax.set_ylabel(METRICS[curves["metric"].iloc[0]].title)
    dotted = Line2D([], [], color=GREY, linestyle=":", label="extrapolation")
    figure.legend(handles=[*ax.get_legend_handles_labels()[0], dotted], loc="outside upper center", ncols=3)
    return figure


def draw_compatibility(rows: pd.DataFrame) -> Figure | None:
    rows = rows[rows["stays_measured_training"] > 0]
    if rows.empty:
        return None
    figure, (values, frequency) = create_panels(2, size=(3.2, 0.6 + 0.22 * len(rows)))
    position, centre = np.arange(len(rows)), rows["median_training"]
    width = (rows["p90_training"] - rows["p10_training"]).replace(0, np.nan)
    for origin, colour, offset in (("training", GREY, -0.15), ("here", COLOURS[0], 0.15)):
        low, median, high = ((rows[f"{name}_{origin}"] - centre) / width for name in ("p10", "median", "p90"))
        values.hlines(position + offset, low, high, color=colour)
        values.plot(median, position + offset, ".", color=colour, label=origin)
        frequency.barh(position + offset, rows[f"per_day_{origin}"].fillna(0), 0.3, color=colour)
    values.set_yticks(position, rows["concept"] + np.where(rows["finding"] == "absent", " (absent)", ""))
    frequency.set_yticks(position, [""] * len(position))
    for ax in (values, frequency):
        ax.set_ylim(len(rows) - 0.5, -0.5)
    values.set_xlabel("median and 10th to 90th percentile,\nin widths of the training range")
    frequency.set_xlabel("hours with a value per day")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


FIGURE_SPECS = (
    FigureSpec(
        "options",
        "Each option against the model as it is, on patients that it did not learn from.",
        ("options",),
        draw_strategy_differences,
    ),
    FigureSpec(
        "local_curve",
        "How each option improves with local patients. Points are measured; dotted lines are extrapolation.",
        ("local_curve",),
        draw_local_curves,
    ),
    FigureSpec(
        "compatibility",
        "The model's inputs in training and here. Values are the patients' medians.",
        ("compatibility",),
        draw_compatibility,
    ),
)
