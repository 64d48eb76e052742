"""Figures of concept importance, and of its change with γ."""

import math
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from icuboost.report.figures import FigureSpec
from icuboost.report.figures.style import COLOURS, MAX_PANELS, create_panels, truncate_label

_MAX_BARS, _MAX_HEATMAP_CONCEPTS = 15, 10


def draw_importance(importance: pd.DataFrame) -> Figure | None:
    nonzero = importance[importance["effect"] > 0]
    if nonzero.empty:
        return None
    names, share = (
        [truncate_label(name, 44) for name in nonzero["meaning"][:_MAX_BARS]],
        list(nonzero["share"][:_MAX_BARS]),
    )
    if len(nonzero) > _MAX_BARS:
        names.append(f"{len(nonzero) - _MAX_BARS} others together")
        share.append(nonzero["share"][_MAX_BARS:].sum())
    figure, (ax,) = create_panels(1, size=(6.0, 0.2 + 0.22 * len(names)))
    ax.bar_label(ax.barh(range(len(names)), share, color=COLOURS[0]), fmt="{:.1%}", padding=3)
    ax.set_yticks(range(len(names)), names)
    ax.set(ylim=(len(names) - 0.4, -0.6), xticks=[], xlabel="share of all effects on the score")
    ax.spines["bottom"].set_visible(False)
    return figure


def draw_importance_by_gamma(importance: pd.DataFrame) -> Figure:
    """Draw one annotated heat map of the top concepts' importance shares per γ path."""
    top_concepts = importance.groupby("concept").agg(share=("share", "max"), meaning=("meaning", "first"))
    top_concepts = top_concepts.nlargest(_MAX_HEATMAP_CONCEPTS, "share")
    paths = list(importance.groupby("series", sort=False))[:MAX_PANELS]
    gamma_count = importance["gamma"].nunique()
    column_count = max(min(len(paths), 14 // (gamma_count + 1)), 1)
    column_count = math.ceil(len(paths) / math.ceil(len(paths) / column_count))  # as in `create_panels`
    size = max(0.42 * gamma_count, 1.4) + 2.2 / column_count, 0.4 + 0.22 * len(top_concepts)
    figure, axes = create_panels(len(paths), column_count, size)
    for index, ((name, path), ax) in enumerate(zip(paths, axes, strict=True)):
        share = path.pivot_table("share", "concept", "gamma").reindex(top_concepts.index).fillna(0)
        intensity = (share / (top_concepts["share"].max() or 1)) ** 0.5
        ax.pcolormesh(intensity, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white", linewidth=0.5)
        for row, column in product(*map(range, share.shape)):
            colour = "white" if intensity.iloc[row, column] > 0.7 else "black"
            text = f"{100 * share.iloc[row, column]:.1f}"
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize="small")
        names = [
            truncate_label(meaning, 44) * (index % column_count == 0) for meaning in top_concepts["meaning"]
        ]
        ax.set_yticks(np.arange(len(share)) + 0.5, names)
        ax.set_xticks(np.arange(share.shape[1]) + 0.5, [f"{gamma:g}" for gamma in share])
        ax.set(xlabel="γ", title=truncate_label(name, 26), ylim=(len(share), 0), frame_on=False)
        ax.tick_params(length=0)
    return figure


FIGURE_SPECS = (
    FigureSpec(
        "drivers",
        "The concepts that move the model's score most.",
        ("drivers",),
        draw_importance,
        stored="never",
    ),
    FigureSpec(
        "driver_shift",
        "How the drivers shift with γ: each leading concept's share (%) of all effects on the model's score.",
        ("driver_shift",),
        draw_importance_by_gamma,
    ),
)
