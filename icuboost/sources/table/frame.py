"""Conversion of a DataFrame to a `TableFile` of Arrow arrays."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from icuboost.errors import InputError
from icuboost.sources.table.file import TableFile
from icuboost.sources.table.grid import CellGrid, check_column_count
from icuboost.sources.table.notes import ReaderNotes
from icuboost.sources.table.read_options import ReadOptions

FRAME_PLACEHOLDER = "<DataFrame>"  # the value of dataset.path or dataset.static in the config


def read_table_frame(
    frame: pd.DataFrame, name: str, options: ReadOptions, *, expected: Collection[str], notes: ReaderNotes
) -> TableFile:
    """Messages call the frame `name`, and number its rows by position, from 1."""
    if frame.columns.nlevels > 1:
        raise InputError(
            f"{name} has {frame.columns.nlevels} levels of column names. Keep one, with droplevel(axis=1)."
        )
    check_column_count(frame.shape[1], name)
    columns = [*_list_index_columns(frame), *frame.items()]
    names, cells = [str(label) for label, _ in columns], [_convert_column(values) for _, values in columns]
    if not columns:
        raise InputError(f"{name} has no columns. Pass a wide or long table of measurements.")
    return TableFile(CellGrid(names, cells, np.arange(1, len(frame) + 1)), name, options, notes, expected)


def _list_index_columns(frame: pd.DataFrame) -> Iterator[tuple[object, pd.Series]]:
    """The index levels that are named or hold times, unless a column repeats them."""
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex):
            name = "time"
        if name is not None and not (list(frame).count(name) == 1 and values.equals(pd.Index(frame[name]))):
            yield name, pd.Series(values)


def _convert_column(values: pd.Series) -> pa.ChunkedArray:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    # Arrow would give all date objects of a column the time zone and the resolution of the first.
    if values.dtype != object or pd.api.types.infer_dtype(values) not in ("date", "datetime"):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            cells = _create_array(values)
            if pa.types.is_dictionary(cells.type):
                cells = cells.cast(cells.type.value_type)
            if not isinstance(cells.type, pa.BaseExtensionType):
                return cells
    # Mixed objects, such as 1.2 and "<0.5", or periods and intervals, are read as their text.
    return _create_array(values.astype(object).astype("str"))


def _create_array(values: pd.Series) -> pa.ChunkedArray:
    cells = pa.array(values, from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
