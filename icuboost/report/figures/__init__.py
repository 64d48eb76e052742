"""Figures drawn from result tables. Each submodule declares its figures in `FIGURE_SPECS`."""

import importlib
import pkgutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Literal
from warnings import catch_warnings, filterwarnings

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from icuboost.report.figures.fonts import resolve_fonts
from icuboost.report.figures.style import RC_PARAMS
from icuboost.results import Table

_FOOTER_LINE_INCHES = 0.16


@dataclass(frozen=True)
class FigureSpec:
    """`draw` takes the frames of `tables`, and is called if they all exist. It may return None."""

    name: str
    caption: str
    tables: tuple[str, ...]
    draw: Callable[..., Figure | None]
    # The report shows every figure. Drawing is slow, so a run stores only some: "alone" is outside sweeps.
    stored: Literal["always", "alone", "never"] = "always"


@dataclass(frozen=True)
class RenderedFigure:
    name: str  # includes its tables' `section/` prefix, if any
    caption: str
    png: bytes
    row_level: bool


def list_figure_specs(tables: Collection[str], prefix: str = "") -> list[FigureSpec]:
    modules = [
        importlib.import_module(f"{__name__}.{module_info.name}")
        for module_info in pkgutil.iter_modules(__path__)
    ]
    specs = [spec for module in modules for spec in getattr(module, "FIGURE_SPECS", ())]
    return [spec for spec in specs if all(prefix + name in tables for name in spec.tables)]


def render_stored_figures(
    tables: Mapping[str, Table],
    warnings: tuple[str, ...] = (),
    in_sweep: bool = False,
    using: Collection[str] | None = None,
) -> Iterator[RenderedFigure]:
    """Render the figures stored with a run; if `using` is given, only those that read its tables."""
    storage_modes = ("always",) if in_sweep else ("always", "alone")
    for prefix, spec, input_tables in _iterate_figure_inputs(tables):
        if using is not None and not any(prefix + name in using for name in spec.tables):
            continue
        if spec.stored in storage_modes and (png := render_figure(spec, input_tables, warnings, "png")):
            yield RenderedFigure(
                prefix + spec.name, spec.caption, png, any(table.row_level for table in input_tables)
            )


def draw_figures(tables: Mapping[str, Table], warnings: tuple[str, ...]) -> dict[str, Figure]:
    """Draw every figure whose input tables are in `tables`, keyed by name."""
    figures = {}
    for prefix, spec, input_tables in _iterate_figure_inputs(tables):
        with _draw_figure(spec, input_tables, warnings, embeds_glyphs=True) as figure:
            if figure is not None:
                if warnings:
                    _fit_footer(figure, len(warnings))
                figure.draw_without_rendering()  # creates the ticks while the style applies
                figures[prefix + spec.name] = figure
    return figures


def _fit_footer(figure: Figure, line_count: int) -> None:
    """Move the warnings from below the canvas onto it, where a plain `savefig` keeps them."""
    footer_inches = _FOOTER_LINE_INCHES * line_count
    figure.set_figheight(figure.get_figheight() + footer_inches)
    footer_fraction = footer_inches / figure.get_figheight()
    figure.texts[-1].set_y(footer_fraction)
    figure.set_layout_engine("constrained", rect=(0, footer_fraction, 1, 1 - footer_fraction))


def _iterate_figure_inputs(tables: Mapping[str, Table]) -> Iterator[tuple[str, FigureSpec, list[Table]]]:
    for prefix in dict.fromkeys("".join(name.rpartition("/")[:2]) for name in tables):
        for spec in list_figure_specs(tables, prefix):
            input_tables = [tables[prefix + name] for name in spec.tables]
            if not input_tables[0].frame.empty:
                yield prefix, spec, input_tables


def render_figure(
    spec: FigureSpec, tables: Sequence[Table], warnings: tuple[str, ...], image_format: str
) -> bytes | None:
    """`image_format` is "png" or "svg". An SVG keeps text as text, which the browser renders."""
    with _draw_figure(spec, tables, warnings, embeds_glyphs=image_format != "svg") as figure:
        if figure is None:
            return None
        buffer = BytesIO()
        figure.savefig(buffer, format=image_format, bbox_inches="tight", metadata={"Date": None})
        return buffer.getvalue()


@contextmanager
def _draw_figure(
    spec: FigureSpec, tables: Sequence[Table], warnings: tuple[str, ...], embeds_glyphs: bool
) -> Iterator[Figure | None]:
    """The style applies inside the block. Warnings are printed on the figure, as it may be shared alone."""
    frames = [table.frame for table in tables]
    with matplotlib.rc_context(RC_PARAMS), catch_warnings():
        if not embeds_glyphs:
            filterwarnings("ignore", "Glyph .* missing from font")
        else:
            # The warnings need fonts too, since they may contain a site name.
            (*frames, footer), families = resolve_fonts([*frames, pd.DataFrame({"text": warnings})])
            matplotlib.rcParams["font.family"], warnings = families, tuple(footer["text"])
        figure = spec.draw(*frames)
        if figure is not None and warnings:
            figure.text(0, 0, "\n".join(warnings), va="top", fontsize="small", color="dimgrey")
        yield figure
