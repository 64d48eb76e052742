"""Parsing of text columns: identifiers, categories, and columns without a declared type."""

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray
from icuboost.cohort.stays import as_ids
from icuboost.errors import InputError
from icuboost.sources.table.column import Column
from icuboost.sources.table.grid import NULL_TOKENS
from icuboost.sources.table.numbers import is_numeric, parse_numbers

SEX_MAPPING_HINT = (
    "To use the codes, declare them in dataset.mapping, as in `values: {sex: {1: male, 2: female}}`."
)

_SCIENTIFIC_ID_PATTERN = r"[0-9][.,][0-9]+[eE]\+?[0-9]+|[0-9][eE]\+[0-9]+"
_SEX_BY_TOKEN = {
    **dict.fromkeys(("f", "w", "female", "woman", "weiblich", "femme", "féminin"), "female"),
    **dict.fromkeys(("m", "male", "man", "männlich", "homme", "masculin"), "male"),
    **dict.fromkeys(("o", "x", "d", "other", "divers", "diverse", "non-binary", "intersex"), "other"),
}


def parse_identifiers(column: Column) -> pd.Categorical:
    """Ids as text, so that 007 is not 7; missing where a cell has none."""
    return _to_categorical(column, _normalise_ids(column, column.match_tokens(*NULL_TOKENS)))


def _normalise_ids(column: Column, is_missing: BoolArray) -> pd.Series:
    texts = column.texts.mask(is_missing).rename(f"{column.context.file}, column {column.name}")
    if column.float_type:
        return as_ids(texts.astype(column.float_type))
    is_scientific = column.match_pattern(_SCIENTIFIC_ID_PATTERN)
    detail = "is an id that was stored as a number and has lost digits. Export the column as text."
    # A workbook's number is in this notation if it has more digits than a spreadsheet keeps.
    column.reject_cells(
        column.to_cell_mask(is_scientific & (column.typed | ~column.match_pattern(r".*\+.*"))), detail
    )
    try:
        return as_ids(texts.str.replace(r"^([0-9]+),(0{1,2})$", r"\1.\2", regex=True))
    except InputError:
        column.reject_cells(
            column.to_cell_mask(is_scientific & ~column.match_pattern(r"[1-9]e\+0[0-9]")), detail
        )
        raise


def parse_group_names(column: Column, *, is_id: bool = False) -> pd.Categorical:
    """Site or ward names. Case variants (`Bern`, `BERN`) are merged under the most frequent spelling."""
    is_missing = column.match_tokens("", "null", "nan")
    texts = _normalise_ids(column, is_missing).fillna("") if is_id else column.texts
    texts = texts.str.normalize("NFC").str.replace(r"\s+", " ", regex=True)
    counts = pd.Series(np.bincount(column.codes, minlength=len(texts))).groupby(texts).transform("sum")
    ranked = pd.DataFrame({"uses": -counts, "text": texts}).sort_values(["uses", "text"])["text"]
    keys = texts.str.normalize("NFKC").str.lower()
    return _to_categorical(column, ranked.groupby(keys).transform("first").sort_index().mask(is_missing))


def parse_categories(column: Column) -> pd.Categorical:
    return _to_categorical(column, column.lowercase.mask(column.missing_mask & ~column.match_tokens("none")))


def parse_sex(column: Column) -> pd.Categorical:
    sexes = column.lowercase.str.normalize("NFC").map(_SEX_BY_TOKEN)
    column.reject_cells(
        column.to_cell_mask(
            sexes.isna().to_numpy() & ~column.missing_mask & ~column.match_tokens("u", "unk")
        ),
        f"is not a known value of sex. {SEX_MAPPING_HINT}",
    )
    return _to_categorical(column, sexes.astype("str"))


def parse_untyped_column(column: Column) -> pd.Series:
    """Numbers if every cell is unambiguously numeric or boolean (as 1 and 0); otherwise text."""
    if is_numeric(column, allow_boolean=True) and not column.match_pattern("0[0-9]+").any():
        try:
            return pd.Series(parse_numbers(column, allow_boolean=True))
        except InputError:  # an ambiguous column must not fail a run that may never use it
            pass
    return pd.Series(_to_categorical(column, column.texts.mask(column.missing_mask)))


def _to_categorical(column: Column, texts: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(texts, sort=True)
    return pd.Categorical.from_codes(codes.astype(np.int32)[column.codes], distinct, validate=False)
