"""Tables as files that a spreadsheet opens as text and numbers, never as formulas."""

import re
from pathlib import Path

import pandas as pd

from icuboost.errors import InputError
from icuboost.files import write_atomically

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER_PATTERN = r"-[0-9]+(?:\.[0-9]+)?"  # such as an id; a spreadsheet evaluates nothing in it


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    escaped = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype == "str":
            is_formula = column.str.lstrip(" ").str.startswith(_FORMULA_PREFIXES)
            escaped[name] = column.mask(
                is_formula & ~column.str.fullmatch(_NEGATIVE_NUMBER_PATTERN), "'" + column
            )
        elif column.dtype.kind not in "fiub":
            escaped[name] = column.map(_escape_formula)
    escaped.rename(columns=_escape_formula).to_csv(path, index=False)


def require_writable_path(path: Path, suffixes: tuple[str, ...] = (".parquet", ".csv")) -> None:
    """Validate the output `path` before its content is computed."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"The output path {path} must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"The output path {path} is a directory. Pass a file path.")
    if not path.parent.is_dir():
        raise InputError(
            f"The output directory {path.parent} does not exist. Create it, or choose another path."
        )


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` as Parquet or CSV, by the suffix of `path`."""
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".csv":
            write_csv(frame, temporary_path)
        else:
            frame.to_parquet(temporary_path, index=False)


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula and not re.fullmatch(_NEGATIVE_NUMBER_PATTERN, str(value)) else value
