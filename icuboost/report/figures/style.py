"""The shared style of all figures."""

import math
import textwrap
import unicodedata
from itertools import cycle
from typing import Any

import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
MAX_PANELS = 12
LEGEND_OPTIONS: dict[str, Any] = {"loc": "outside upper center", "ncols": 4}
_PREDICTOR_STYLES = {"model": (COLOURS[0], "o"), "persistence": (COLOURS[4], "s"), "constant": (GREY, "D")}
_FAMILY_COLOURS = {
    "reference": ("black",),
    "recalibration": (COLOURS[5], COLOURS[3]),
    "refit": (COLOURS[0],),
    "local": (COLOURS[1],),
}

RC_PARAMS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.fonttype": "none",
    "svg.hashsalt": "icuboost",  # the same tables give the same file
    # A site named "$5" is text. Log axes therefore need plain tick labels: see `set_decimal_ticks`.
    "text.parse_math": False,
}


def create_panels(
    count: int, columns: int = 4, size: tuple[float, float] = (3.0, 2.4)
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, each of about `size` inches."""
    row_count = math.ceil(count / columns)
    columns = math.ceil(count / row_count)
    figure = Figure(figsize=(size[0] * columns + 0.6, size[1] * row_count + 0.6), layout="constrained")
    return figure, [figure.add_subplot(row_count, columns, index + 1) for index in range(count)]


def set_decimal_ticks(axis: Any) -> None:
    """Label a logarithmic axis with ordinary numbers."""
    axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 100 else f"{value:.3g}")
    axis.set_minor_formatter(lambda *_: "")


def truncate_label(name: object, width: int = 32) -> str:
    """Wrap `name` to at most two lines. The middle is elided, as long names often differ at one end."""
    text = " ".join(str(name).split())
    if any(unicodedata.east_asian_width(character) == "W" for character in text):
        width = width * 2 // 3
    lines = textwrap.wrap(text, width)
    return "\n".join(lines if len(lines) <= 2 else [text[: width - 1] + "…", text[-width:]])


def assign_strategy_colours(frame: pd.DataFrame, name_column: str) -> dict[str, str]:
    """Map each strategy to a colour of its family, or to a fallback colour once those are used up."""
    families = dict(zip(frame[name_column], frame["strategy_family"], strict=True))
    unused = {family: iter(colours) for family, colours in _FAMILY_COLOURS.items()}
    fallback_colours = cycle((COLOURS[2], COLOURS[4], GREY))
    return {name: next(unused[family], None) or next(fallback_colours) for name, family in families.items()}


def get_predictor_style(name: str, index: int) -> dict[str, Any]:
    """Return a predictor's marker style. Shapes differ as well as colours, for greyscale printing."""
    colour, marker = _PREDICTOR_STYLES.get(name, (COLOURS[1 + index % 3], "^v<>"[index % 4]))
    return {"color": colour, "marker": marker, "linestyle": "", "label": name}
