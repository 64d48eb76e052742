"""Locale-aware number parsing. `1,234` is parsed only if the decimal mark is set or can be inferred."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from icuboost.arrays import BoolArray, FloatArray
from icuboost.errors import format_list
from icuboost.sources.table.column import Column

_FLOAT_PATTERN = r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_AMBIGUOUS_PATTERN = r"-?[1-9][0-9]{0,2}[.,][0-9]{3}"
# One number has one kind of thousands separator, so the comma in `1 000,125` is a decimal mark.
_GROUPS_PATTERN = r"(?:(?:[,][0-9]{3})+|(?:[ '][0-9]{3})+)"
_DECIMAL_POINT_PATTERN = rf"{_FLOAT_PATTERN}|-?[1-9][0-9]{{0,2}}{_GROUPS_PATTERN}(?:\.[0-9]*)?"
_DECIMAL_COMMA_PATTERN = _DECIMAL_POINT_PATTERN.replace(r"\.", ",").replace("[,]", "[.]")
_CENSORING_PATTERN = r"(?:[<>]=?|[≤≥]) *"
_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "0123456789.,-<>"}  # East Asian keyboards
_BOOLEAN_TOKENS = {
    **dict.fromkeys(("true", "t", "yes", "y", "ja", "oui", "wahr"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "nein", "non", "falsch"), 0.0),
}


def parse_numbers(column: Column, *, unit: str = "", allow_boolean: bool = False) -> FloatArray:
    """Each cell's value, or NaN. Cells may end in `unit`. With `allow_boolean`, yes is 1 and no is 0."""
    options, texts = column.context.options, _normalize_texts(column.texts, unit)
    is_censored = texts.str.match(_CENSORING_PATTERN).to_numpy(bool)
    values = parse_distinct_numbers(
        column, texts.str.replace(f"^{_CENSORING_PATTERN}", "", regex=True) if is_censored.any() else texts
    )
    if allow_boolean:
        values = np.where(
            np.isnan(values), column.lowercase.map(_BOOLEAN_TOKENS).to_numpy(np.float64), values
        )
    missing_codes = pd.to_numeric(pd.Series(options.missing, dtype=object), errors="coerce").dropna()
    missing = column.missing_mask | np.isin(values, missing_codes)
    if (unreadable := np.isnan(values) & ~missing).any():
        other_texts = format_list((repr(text[:30]) for text in column.texts[unreadable][1:]), max_count=4)
        column.drop_or_reject_cells(
            column.to_cell_mask(unreadable),
            f"is not a number{f', nor are {other_texts}' if other_texts else ''}. Correct it, or if it is a "
            "missing-value code, list it in dataset.missing.",
        )
    values[missing] = np.nan
    if (is_censored := is_censored & ~np.isnan(values)).any():
        _resolve_censored_values(column, values, is_censored)
    return values[column.codes]


def parse_distinct_numbers(column: Column, texts: pd.Series | None = None) -> FloatArray:
    """The value of each of the column's texts, or NaN."""
    texts = _normalize_texts(column.texts) if texts is None else texts
    matches_point, matches_comma, is_ambiguous = _match_number_formats(texts, column.typed)
    if is_ambiguous.any():
        mark = column.context.options.decimal or _infer_decimal_mark(
            matches_point, matches_comma, column.typed
        )
        mark = mark or column.context.get_decimal_mark()
        if mark not in ("point", "comma"):
            column.reject_cells(
                column.to_cell_mask(is_ambiguous),
                "may have a decimal mark or a thousands separator. Set the file's decimal mark: "
                "dataset.decimal=point or dataset.decimal=comma.",
            )
        matches_point = matches_point & ~is_ambiguous if mark == "comma" else matches_point
    values = np.full(len(texts), np.nan)
    values[matches_point] = _to_floats(texts[matches_point].str.replace("[, ']", "", regex=True))
    if (matches_comma := matches_comma & ~matches_point).any():
        values[matches_comma] = _to_floats(
            texts[matches_comma].str.replace("[. ']", "", regex=True).str.replace(",", ".")
        )
    return np.where(np.isinf(values), np.nan, values)


def detect_decimal_mark(column: Column) -> str | None:
    """The decimal mark of a column that is mostly numbers: point, comma, both or None."""
    matches_point, matches_comma, _ = _match_number_formats(_normalize_texts(column.texts), column.typed)
    is_mostly_numeric = (matches_point | matches_comma | column.missing_mask).mean() > 0.5
    return _infer_decimal_mark(matches_point, matches_comma, column.typed) if is_mostly_numeric else None


def is_numeric(column: Column, *, allow_boolean: bool = False) -> bool:
    matches_point, matches_comma, _ = _match_number_formats(_normalize_texts(column.texts), column.typed)
    return bool(
        (
            matches_point
            | matches_comma
            | column.missing_mask
            | (column.match_tokens(*_BOOLEAN_TOKENS) & allow_boolean)
        ).all()
    )


def _normalize_texts(texts: pd.Series, unit: str = "") -> pd.Series:
    if unit:
        texts = texts.str.replace(rf"(?i)([0-9]) *{re.escape(unit)}$", r"\1", regex=True)
    if texts.str.contains(r"^\+|[^ -~]").any():
        texts = texts.str.translate(_FULL_WIDTH)
        for pattern, replacement in ((r"^\+", ""), ("[−–]", "-"), ("[\u00a0\u202f\u2009’]", " ")):
            texts = texts.str.replace(pattern, replacement, regex=True)
    return texts


def _match_number_formats(texts: pd.Series, typed: BoolArray) -> tuple[BoolArray, BoolArray, BoolArray]:
    """Masks over `texts`: valid with a decimal point, valid with a decimal comma, and ambiguous."""
    matches_point, matches_comma, is_ambiguous = (
        texts.str.fullmatch(f"(?:{pattern})").to_numpy(bool)
        for pattern in (_DECIMAL_POINT_PATTERN, _DECIMAL_COMMA_PATTERN, _AMBIGUOUS_PATTERN)
    )
    return matches_point, matches_comma & ~typed, is_ambiguous & ~typed


def _infer_decimal_mark(matches_point: BoolArray, matches_comma: BoolArray, typed: BoolArray) -> str | None:
    has_point, has_comma = (
        (matches_point & ~matches_comma & ~typed).any(),
        (matches_comma & ~matches_point).any(),
    )
    return "both" if has_point and has_comma else "point" if has_point else "comma" if has_comma else None


def _to_floats(texts: pd.Series) -> FloatArray:
    return pa.array(texts).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _resolve_censored_values(column: Column, values: FloatArray, is_censored: BoolArray) -> None:
    policy = column.context.options.censored
    if policy is None:
        column.reject_cells(
            column.to_cell_mask(is_censored),
            "gives a limit, not a value. Set dataset.censored=limit to use the limit, half to use half of a "
            "lower limit, or drop to discard such cells.",
        )
    if policy == "half":
        values[is_censored & column.match_pattern("[<≤].*") & (values > 0)] /= 2
    elif policy == "drop":
        values[is_censored] = np.nan
    column.report_cells(
        column.to_cell_mask(is_censored), f"only a limit is given, and dataset.censored={policy} applies"
    )
