"""Formatting of frames as HTML tables: rounded values, each with its interval."""

import math
from numbers import Integral, Real

import pandas as pd

from icuboost.metrics.definitions import METRICS
from icuboost.report.page.blocks import HtmlTable, TableCell
from icuboost.results import OVERALL

MAX_TABLE_ROWS = 400
_MAX_DECIMALS = 6
_DISPLAY_NAMES = {name: metric.title for name, metric in METRICS.items()} | {OVERALL: "overall"}
_NAME_COLUMNS = ("predictor", "part", "rows_scored")  # hold built-in identifiers, never user text
_PERCENT_COLUMNS = ("prevalence", "share", "caught", "true_share", "sensitivity", "specificity", "precision")


def format_number(value: float, sign: str = "", decimals: int | None = None) -> str:
    """Format `value` to three significant digits, or to `decimals` decimal places."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else str(value)
    if decimals is None and abs(value) < 10**-_MAX_DECIMALS / 2:
        return "0"
    return f"{value:{sign},.{_count_decimals(value, 3) if decimals is None else decimals}f}".replace("-", "−")


def format_percent(fraction: float) -> str:
    if math.isnan(fraction):
        return "–"
    decimals = max(_count_decimals(100 * fraction, 2), int(0.99 < fraction < 1))
    return f"{format_number(100 * fraction, decimals=decimals)}%"


def format_estimate(value: float, low: float, high: float, sign: str = "") -> TableCell:
    if not math.isfinite(low + high) or low == high == value:
        return TableCell(
            format_number(value, sign if value else "", 0 if abs(value) > 1 and value % 1 == 0 else None)
        )
    decimals = _count_decimals(max(abs(value), abs(low), abs(high)), 2 if sign else 3)
    decimals = max(decimals, _count_decimals(high - low, 1))
    value_text, low_text, high_text = (format_number(number, sign, decimals) for number in (value, low, high))
    return TableCell(value_text, f"{low_text} to {high_text}")


def format_percent_estimate(value: float, low: float, high: float) -> TableCell:
    return TableCell(
        format_percent(value), "" if math.isnan(low) else f"{format_percent(low)} to {format_percent(high)}"
    )


def build_html_table(title: str, frame: pd.DataFrame, footnote: str = "") -> HtmlTable:
    """Columns X, X_low and X_high become one, as do value, low and high. A frame may hold `TableCell`s."""
    if len(frame) > MAX_TABLE_ROWS:
        footnote += f" The first {MAX_TABLE_ROWS} of {len(frame):,} lines; the run's folder has them all."
        frame = frame.head(MAX_TABLE_ROWS)
    frame = frame.rename(columns=str)
    if {"option", "strategy_label"} <= set(frame):
        frame = frame.assign(option=frame["strategy_label"]).drop(
            columns=["strategy_label", "strategy_family"]
        )
    bounds = {name: bound_columns for name in frame if (bound_columns := _find_bound_columns(frame, name))}
    columns = {
        name: _format_cells(frame, name, bounds.get(name))
        for name in frame
        if not any(name in bound_columns for bound_columns in bounds.values())
    }
    headings = [_DISPLAY_NAMES.get(name) or name.replace("_", " ") for name in columns]
    numeric = [
        all(isinstance(value, Real | TableCell) or not value for value in frame[name]) for name in columns
    ]
    return HtmlTable(title, headings, numeric, list(zip(*columns.values(), strict=True)), footnote.strip())


def _find_bound_columns(frame: pd.DataFrame, name: str) -> tuple[str, str] | None:
    bound_columns = ("low", "high") if name == "value" else (f"{name}_low", f"{name}_high")
    return (
        bound_columns
        if all(column in frame and frame[column].dtype.kind in "fi" for column in (name, *bound_columns))
        else None
    )


def _format_cells(frame: pd.DataFrame, name: str, bounds: tuple[str, str] | None) -> list[TableCell]:
    if bounds:
        rows = frame[[name, *bounds]].to_numpy(float)
        if name in _PERCENT_COLUMNS:
            return [format_percent_estimate(*row) for row in rows]
        return [format_estimate(value, low, high, "+" * ("difference" in name)) for value, low, high in rows]
    return [
        value if isinstance(value, TableCell) else TableCell(_format_value(value, name))
        for value in frame[name]
    ]


def _format_value(value: object, column: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral) and column not in _PERCENT_COLUMNS:
        return f"{value:,}"
    if isinstance(value, Real):
        real = float(value)
        if column in _PERCENT_COLUMNS:
            return format_percent(real)
        return format_number(real, decimals=0 if real.is_integer() else None)
    if column in _NAME_COLUMNS:
        return str(value).replace("_", " ")
    return (
        _DISPLAY_NAMES.get(str(value), str(value)) if column == "metric" or value == OVERALL else str(value)
    )


def _count_decimals(magnitude: float, digits: int) -> int:
    if not magnitude:
        return 0
    return min(max(digits - 1 - math.floor(math.log10(abs(magnitude))), 0), _MAX_DECIMALS)
