"""A private cache of parsed cohorts. Each entry is one NumPy archive, without pickles."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort, Correction, Exclusion, Series
from icuboost.errors import InputError
from icuboost.files import get_cache_directory, write_atomically

_SERIES_ARRAY_NAMES = ("offsets", "second", "value")
_RECORD_TYPES = {"exclusions": Exclusion, "corrections": Correction}
_JSON_FIELDS = [
    field.name
    for field in fields(Cohort)
    if field.name not in ("stays", "series", "concepts", *_RECORD_TYPES)
]


def load_cached_cohort(
    source: str, files: Sequence[Path], concepts: Mapping[str, Concept], read: Callable[[], Cohort]
) -> Cohort:
    """The result of `read`, cached while the contents of `files`, `concepts` and the code are unchanged.

    `source` names the reader with its location and settings. The cache keeps one entry for field source.
    The concepts carry the cleaning settings.
    """
    prefix = _hash_parts([source.encode(errors="backslashreplace")])
    key = _hash_parts(
        [_hash_source_code().encode(), repr(list(concepts.values())).encode(), *map(_hash_file, files)]
    )
    try:
        entry = get_cache_directory("cohorts") / f"{prefix}-{key}.npz"
    except OSError:  # such as a read-only home directory on a cluster
        return read()
    # An entry may be missing or corrupt; the archive's checksums detect corruption.
    with suppress(OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
        return _load_entry(entry)
    cohort = read()
    with suppress(OSError):
        for outdated in entry.parent.glob(f"{prefix}-*.npz"):
            outdated.unlink()
        _save_entry(cohort, entry)
    return cohort


def _hash_parts(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def _hash_file(path: Path) -> bytes:
    """The hash includes the name, since readers derive stays and sites from them."""
    try:
        with path.open("rb") as file:
            contents = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
    return f"{path.parent.name}/{path.name}".encode(errors="backslashreplace") + contents


@cache
def _hash_source_code() -> str:
    package = Path(__file__).parents[1]
    paths = (path for directory in ("cohort", "sources") for path in (package / directory).rglob("*"))
    return _hash_parts(path.read_bytes() for path in sorted(paths) if path.suffix in (".py", ".yaml"))


def _save_entry(cohort: Cohort, entry: Path) -> None:
    description = {
        "plain": {name: getattr(cohort, name) for name in _JSON_FIELDS},
        "concepts": [asdict(concept) for concept in cohort.concepts.values()],
        **{name: [asdict(record) for record in getattr(cohort, name)] for name in _RECORD_TYPES},
        "categories": {name: series.categories for name, series in cohort.series.items()},
    }
    arrays: dict[str, Any] = {
        "description": np.frombuffer(json.dumps(description, default=np.generic.item).encode(), np.uint8),
        "stays": np.frombuffer(cohort.stays.to_parquet(), np.uint8),
    }
    for name, series in cohort.series.items():
        arrays |= {f"{name}.{part}": getattr(series, part) for part in _SERIES_ARRAY_NAMES}
    with write_atomically(entry) as partial:
        np.savez(partial, **arrays)


def _load_entry(entry: Path) -> Cohort:
    with entry.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        description = json.loads(arrays["description"].tobytes())
        stays = pd.read_parquet(io.BytesIO(arrays["stays"].tobytes()))
        series = {
            name: Series(
                **{part: arrays[f"{name}.{part}"] for part in _SERIES_ARRAY_NAMES},
                categories=tuple(categories),
            )
            for name, categories in description["categories"].items()
        }
    if "icd" in stays:
        stays["icd"] = stays["icd"].map(tuple, na_action="ignore")
    field_values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in description["plain"].items()
    }
    for name, record_type in _RECORD_TYPES.items():
        field_values[name] = tuple(record_type(**record) for record in description[name])
    return Cohort(
        stays=stays,
        series=series,
        concepts={concept["name"]: Concept(**concept) for concept in description["concepts"]},
        **field_values,
    )
