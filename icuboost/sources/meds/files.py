"""The files of a MEDS dataset: its shards, and its metadata."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from icuboost.errors import InputError, format_list
from icuboost.sources.directories import find_files

_REQUIRED_COLUMNS = ("subject_id", "time", "code")
_OPTIONAL_COLUMN_TYPES = {"numeric_value": pa.float32(), "text_value": pa.string(), "insurance": pa.string()}
_TIMESTAMP_TYPE = pa.timestamp("us")


def find_shards(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    directory = path / "data" if (path / "data").is_dir() else path
    if directory.is_dir() and (shards := find_files(directory, lambda name: name.endswith(".parquet"))):
        return shards
    raise InputError(
        f"{path} holds no Parquet files. Set dataset.path to the root of a MEDS dataset, which has "
        "the directories data and metadata."
    )


def read_site_columns(path: Path) -> list[str]:
    """`site_id_columns` of the dataset's metadata. `path` is its root, or lies within its directory data."""
    roots = [path, *(directory.parent for directory in (path, *path.parents) if directory.name == "data")][:2]
    for file in (root / "metadata" / "dataset.json" for root in roots):
        if file.exists(follow_symlinks=False):
            try:
                columns = json.loads(file.read_bytes()).get("site_id_columns") or []
            except (OSError, ValueError, AttributeError) as error:
                raise InputError(
                    f"{file} is not a JSON object ({error}). Repair it, or set dataset.site_columns."
                ) from error
            return [str(column) for column in (columns if isinstance(columns, list) else [columns])]
    return []


def read_column_names(shard: Path) -> list[str]:
    with _translate_read_errors(shard):
        return parquet.read_schema(shard).names


def read_shard(shard: Path, extension_columns: Sequence[str]) -> pa.Table:
    """The standard's columns in uniform types, and those of `extension_columns` that the shard has."""
    names = read_column_names(shard)
    if missing := [name for name in _REQUIRED_COLUMNS if name not in names]:
        raise InputError(f"{shard} has no column {format_list(missing)}, so it is not MEDS data.")
    with _translate_read_errors(shard):
        selected = {*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMN_TYPES, *extension_columns}
        table = parquet.ParquetFile(shard).read([name for name in names if name in selected])
        if not pa.types.is_timestamp(table["time"].type):
            raise InputError(f"The time in {shard} must be a timestamp, not {table['time'].type}.")
        columns = {name: pa.nulls(len(table), kind) for name, kind in _OPTIONAL_COLUMN_TYPES.items()}
        columns |= dict(zip(table.column_names, table.columns, strict=True))
        # Dropping a time zone leaves universal time, in which daylight saving distorts no gap.
        columns |= {
            "time": table["time"].cast(_TIMESTAMP_TYPE, safe=False),
            "code": table["code"].cast(pa.large_string()),
        }
        if not pa.types.is_floating(columns["numeric_value"].type):
            columns["numeric_value"] = columns["numeric_value"].cast(pa.float64())
    return pa.table(columns)


@contextmanager
def _translate_read_errors(shard: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{shard} cannot be read as MEDS data in Parquet: {error}") from error
