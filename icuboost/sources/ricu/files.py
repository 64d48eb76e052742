"""The Parquet files of an export."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from icuboost.arrays import FloatArray
from icuboost.cohort.stays import as_ids
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.errors import InputError, format_list
from icuboost.sources.directories import list_entries

DYNAMIC_FILE, STATIC_FILE, OUTCOMES_FILE = "dyn.parquet", "sta.parquet", "outc.parquet"
_MIN_MATCHED_FRACTION = 0.25  # of the static table's stays


def find_export_directories(path: Path) -> list[Path]:
    if not path.is_dir():
        raise InputError(f"dataset.path must be a directory, and {path} is not.")
    if (
        directories := [path.resolve()]
        if _is_export_directory(path)
        else list(filter(_is_export_directory, list_entries(path)))
    ):
        return directories
    nested_names = sorted({file.parents[1].name for file in path.glob(f"*/*/{DYNAMIC_FILE}")})
    raise InputError(
        f"{path} holds no {DYNAMIC_FILE} and {STATIC_FILE}. Set dataset.path to their directory, "
        "or to a directory with "
        "one such directory for each site"
        f"{f', here one of: {format_list(nested_names)}' if nested_names else ''}."
    )


class TimeSeriesFile:
    """A file with a row for each hour of a stay. `stay` and `hour` have one value for each row."""

    def __init__(self, path: Path, stay_ids: pd.Index) -> None:
        self.path = path
        read_column_names(path, required=["stay_id", "time"])
        index = _read_parquet(path, ["stay_id", "time"])
        codes, distinct = pd.factorize(index["stay_id"], use_na_sentinel=False)
        indexes = stay_ids.get_indexer(as_ids(pd.Series(distinct, name=f"stay_id in {path}")))
        self.stay = indexes.astype(np.int32)[codes]
        self.hour = to_hours(index["time"], path)
        unusable_count = int((index["stay_id"].isna() | ~np.isfinite(self.hour)).sum())
        check_unusable_count(
            unusable_count, len(index), f"rows of {path} have no stay_id or time", "Export them again."
        )
        # Either file may be a subset of the other, so only a mismatch in both directions is an error.
        if np.count_nonzero(indexes >= 0) < _MIN_MATCHED_FRACTION * len(stay_ids):
            description = f"stays of {path} are not in {STATIC_FILE}"
            check_unusable_count(
                int((indexes < 0).sum()), len(indexes), description, "Use the files of one export."
            )

    def read_column(self, name: str) -> pd.Series:
        """The values that are not missing, indexed by row."""
        return _read_parquet(self.path, [name])[name].dropna()


def read_stay_table(file: Path, dropped: Counter[tuple[str, str]]) -> pd.DataFrame:
    read_column_names(file, required=["stay_id"])
    return index_by_stay(_read_parquet(file, None), file, dropped)


def index_by_stay(table: pd.DataFrame, file: Path, dropped: Counter[tuple[str, str]]) -> pd.DataFrame:
    """Drops rows without a stay_id, exact copies and rows that contradict each other, and counts them."""
    table = table.assign(stay_id=as_ids(table["stay_id"].rename(f"stay_id in {file}")).replace("", np.nan))
    is_missing = table["stay_id"].isna()
    is_repeated = table["stay_id"].duplicated(keep=False) & ~is_missing
    # As text, since lists of diagnoses cannot be hashed.
    is_copy = table[is_repeated].map(str).duplicated().reindex(table.index, fill_value=False).astype(bool)
    is_conflict = table["stay_id"].mask(is_copy).duplicated(keep=False) & is_repeated & ~is_copy
    repeats = format_list(table["stay_id"][is_conflict].unique(), max_count=5)
    check_unusable_count(
        int((is_missing | is_conflict).sum()),
        int((~is_copy).sum()),
        f"rows of {file} have a missing or duplicate stay_id",
        f"It must have one row for each stay{f', but repeats {repeats}' if repeats else ''}.",
    )
    for reason, rows in (
        ("no stay_id", is_missing),
        ("exact copy", is_copy),
        ("conflicting stay_id", is_conflict),
    ):
        dropped[f"{reason} in a static table", "rows"] += int(rows.sum())
    return table[~(is_missing | is_copy | is_conflict)].set_index("stay_id")


def read_column_names(file: Path, required: Sequence[str] = ()) -> list[str]:
    with _translate_read_errors(file):
        names = parquet.read_schema(file).names
    if missing := [name for name in required if name not in names]:
        raise InputError(f"{file} has no column {format_list(missing)}, so it is not a ricu export.")
    return names


def _is_export_directory(directory: Path) -> bool:
    return (directory / DYNAMIC_FILE).exists(follow_symlinks=False) or (directory / STATIC_FILE).exists(
        follow_symlinks=False
    )


def _read_parquet(file: Path, columns: list[str] | None) -> pd.DataFrame:
    with _translate_read_errors(file):
        return parquet.ParquetFile(file).read(columns).to_pandas(ignore_metadata=True)


@contextmanager
def _translate_read_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(
            f"{file} is missing. Each site needs both {DYNAMIC_FILE} and {STATIC_FILE}."
        ) from error
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file} cannot be read as Parquet: {error}") from error


def to_hours(time: pd.Series, file: Path) -> FloatArray:
    if time.dtype.kind == "m":
        return (time / pd.Timedelta(hours=1)).to_numpy()
    if time.dtype.kind in "iuf":
        return time.to_numpy(np.float64)
    raise InputError(f"The column {time.name} in {file} must be a duration or hours, not {time.dtype}.")
