"""A dictionary-encoded column, so that each distinct text is parsed once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from icuboost.arrays import BoolArray, IntArray
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.errors import InputError
from icuboost.sources.table.grid import MAX_EXACT_NUMBER, NULL_TOKENS, SHEET_STRIDE
from icuboost.sources.table.notes import ReaderNotes
from icuboost.sources.table.read_options import ReadOptions

_MISSING_TOKENS = (
    *NULL_TOKENS,
    *("n.a.", "nat", "nil", "nd", "n.d.", "missing", "unknown", "not available", "--", "---", "–", "—"),
    *("#value!", "#div/0!", "#null!", "#num!", "#ref!", "#nv"),
)


@dataclass(frozen=True)
class FileContext:
    """State shared by the columns of one file."""

    file: str
    options: ReadOptions
    notes: ReaderNotes  # records dropped and replaced cells
    get_decimal_mark: Callable[[], str | None]  # inferred from all columns of the file
    sheets: Sequence[str] = ()

    def describe_row(self, row: int) -> str:
        sheet, row_number = divmod(row, SHEET_STRIDE)
        return f"sheet {self.sheets[sheet]}, row {row_number}" if self.sheets else f"row {row}"


@dataclass(frozen=True)
class Column:
    context: FileContext
    name: str
    rows: IntArray  # each cell's row number in the file
    codes: IntArray  # each cell's index in `texts`
    texts: pd.Series  # distinct and stripped; "" for an empty cell
    typed: BoolArray  # per text: stored as a number or date, so in canonical format
    float_type: str | None = None  # the NumPy dtype name of a float column

    @cached_property
    def lowercase(self) -> pd.Series:
        return self.texts.str.lower()

    @cached_property
    def missing_mask(self) -> BoolArray:
        """A mask over `texts`: the missing-value tokens, including dataset.missing."""
        return self.match_tokens(
            *_MISSING_TOKENS, *(text.strip().lower() for text in self.context.options.missing)
        )

    def match_tokens(self, *tokens: str) -> BoolArray:
        return self.lowercase.isin(tokens).to_numpy()

    def match_pattern(self, pattern: str) -> BoolArray:
        return self.texts.str.fullmatch(pattern).to_numpy(bool)

    def select_rows(self, indexes: IntArray | slice) -> Column:
        """The cells at `indexes`, with unused texts removed."""
        codes, used_codes = pd.factorize(self.codes[indexes])
        texts = self.texts.take(used_codes).reset_index(drop=True)
        return replace(self, rows=self.rows[indexes], codes=codes, texts=texts, typed=self.typed[used_codes])

    def recode_values(self, replacements: Mapping[str, str]) -> Column:
        """A copy with `replacements` applied to the texts, case-insensitively."""
        if not replacements:
            return self
        replaced = self.lowercase.map(
            {text.strip().lower(): replacement for text, replacement in replacements.items()}
        )
        return replace(self, texts=self.texts.where(replaced.isna(), replaced.astype("str")), float_type=None)

    def clear_missing_codes(self) -> Column:
        """A copy that ignores dataset.missing: −1 may be a missing-value code, but is a valid hour."""
        return replace(self, context=replace(self.context, options=replace(self.context.options, missing=())))

    def describe_location(self, index: int) -> str:
        return f"{self.context.file}, {self.describe_row(index)}, column {self.name}"

    def describe_row(self, index: int) -> str:
        return self.context.describe_row(self.rows[index])

    def quote_cell(self, index: int) -> str:
        text = self.texts[self.codes[index]]
        return repr(text[:60]) if text else "an empty cell"

    def format_error(self, index: int, detail: str) -> str:
        return f"{self.describe_location(index)}: {self.quote_cell(index)} {detail}"

    def raise_error(self, index: int, detail: str) -> NoReturn:
        raise InputError(self.format_error(index, detail))

    def reject_cells(self, is_invalid: BoolArray, detail: str) -> None:
        """Raise InputError for the first cell in `is_invalid`."""
        if is_invalid.any():
            self.raise_error(int(np.argmax(is_invalid)), detail)

    def to_cell_mask(self, text_mask: BoolArray) -> BoolArray:
        """Expand a mask over `texts` to a mask over cells."""
        return text_mask[self.codes]

    def report_cells(self, mask: BoolArray, outcome: str) -> None:
        """Record `outcome` in the notes for the cells in `mask`."""
        if count := int(mask.sum()):
            self.context.notes.add_count(count, "cell", outcome, self.describe_location(int(np.argmax(mask))))

    def drop_or_reject_cells(self, is_invalid: BoolArray, detail: str) -> None:
        if self.context.options.unreadable != "drop":
            self.reject_cells(
                is_invalid, f"{detail} To leave all such cells out, set dataset.unreadable=drop."
            )
        self.report_cells(is_invalid, "left out as unreadable")

    def drop_untimed_rows(self, is_invalid: BoolArray, row_count: int, detail: str) -> None:
        """Raise if too many of `row_count` rows lack a time, unless dataset.unreadable=drop.

        The builder counts their measurements, so the note gives only the first row.
        """
        if not is_invalid.any():
            return
        message = self.format_error(int(np.argmax(is_invalid)), detail)
        if self.context.options.unreadable != "drop":
            remedy = f"{message} To leave all such rows out, set dataset.unreadable=drop."
            check_unusable_count(int(is_invalid.sum()), row_count, "rows have no usable time", remedy)
        if (note := f"First exclusion (without a time): {message}") not in self.context.notes.private:
            self.context.notes.private.append(note)


def build_column(
    context: FileContext, name: str, rows: IntArray, cells: pa.ChunkedArray, typed: BoolArray | None
) -> Column:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        cells = pc.binary_join(cells.cast(pa.list_(pa.string())), ";")
    is_text = cells.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.null())
    encoded = pc.dictionary_encode(cells.cast(pa.large_string()) if is_text else cells, "encode")
    encoded = encoded.combine_chunks()
    codes, texts = encoded.indices.to_numpy(), _to_strings(encoded.dictionary)
    is_typed = np.full(len(texts), not is_text)
    if typed is not None:
        is_typed[codes[typed]] = True
    float_type = f"float{cells.type.bit_width}" if pa.types.is_floating(cells.type) else None
    return Column(context, name, rows, codes, texts, is_typed, float_type)


def _to_strings(values: pa.Array) -> pd.Series:
    if pa.types.is_duration(values.type):
        return values.to_pandas().astype("str").fillna("")
    texts = values.cast(pa.large_string())
    if pa.types.is_floating(values.type):
        # Exactly representable integers are formatted without an exponent, since they may be ids.
        numbers = values.to_numpy(zero_copy_only=False)
        max_exact_integer = min(MAX_EXACT_NUMBER, 2.0 ** (np.finfo(numbers.dtype).nmant + 1))
        is_integer = (np.abs(numbers) < max_exact_integer) & (np.rint(numbers) == numbers)
        digits = pa.array(np.where(is_integer, numbers, 0).astype(np.int64)).cast(pa.large_string())
        texts = pc.if_else(is_integer, digits, texts)
    return pd.Series(pc.utf8_trim_whitespace(texts.fill_null("")), dtype="str")
