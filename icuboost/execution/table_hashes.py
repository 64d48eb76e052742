"""Two hashes of a task table: the fingerprint that a run stores, and the key of its cached jobs."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import joblib
import numpy as np
import pandas as pd

from icuboost.cohort.table import TaskTable

FINGERPRINT_PREFIX = "v2-"  # 0.1.0's fingerprints have none
# The builder computes these, and `rows` shows their effect.
_COMPUTED_STAY_COLUMNS = ["first_hour", "last_hour", "end_hour", "death_hour"]


def compute_fingerprint(table: TaskTable) -> str:
    """A hash of column names and data values only, so that it is the same in every release."""
    digest = hashlib.sha256()
    for name, values in _list_columns(table):
        digest.update(f"{name}\0{len(values)}\0".encode())
        digest.update(_encode_values(values))
    return FINGERPRINT_PREFIX + digest.hexdigest()[:32]


def compute_cache_key(table: TaskTable, fingerprint: str | None = None) -> str:
    """A hash of every field of `table`. Pass `fingerprint` if it is known, as it covers the features."""
    values: dict[str, Any] = {field.name: getattr(table, field.name) for field in fields(table)}
    values |= {
        "features": [(name, repr(dtype)) for name, dtype in table.features.dtypes.items()],
        "float64_features": table.features.select_dtypes(np.float64).to_numpy(),
        "stays": table.stays.to_csv(),
        "recipe": table.recipe and repr(table.recipe.to_state()),
        "warm_up": None if table.warm_up is None else compute_cache_key(table.warm_up),
    }
    return joblib.hash((fingerprint or compute_fingerprint(table), values))


def _list_columns(table: TaskTable) -> Iterator[tuple[str, pd.Series]]:
    row_columns = {"stay": table.rows.stay, "second": table.rows.second, "label": table.label}
    stays = table.stays.drop(columns=_COMPUTED_STAY_COLUMNS, errors="ignore")
    groups = {"rows": row_columns, "baselines": table.baselines, "features": table.features, "stays": stays}
    for group, columns in groups.items():
        for name in sorted(columns, key=str):
            yield f"{group}/{name}", pd.Series(columns[name], copy=False)
    if table.warm_up is not None:
        yield from ((f"warm_up/{name}", values) for name, values in _list_columns(table.warm_up))


def _encode_values(values: pd.Series) -> bytes:
    """Bytes that depend on neither the processor nor the version of pandas."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "f":
        # The last bit of a float64 logarithm, the sign of a zero and the bits of a NaN vary by processor.
        numbers = values.to_numpy("<f4") + np.float32(0)
        numbers[np.isnan(numbers)] = np.nan
        return numbers.tobytes()
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iub":
        return values.to_numpy("<i8").tobytes()
    if values.dtype == object:  # such as lists of diagnoses, which cannot be factorized
        values = values.map(lambda value: repr(np.asarray(value).tolist()), na_action="ignore")
    codes, levels = pd.factorize(values)
    return codes.astype("<i8").tobytes() + "\0".join(map(str, levels)).encode(errors="backslashreplace")
