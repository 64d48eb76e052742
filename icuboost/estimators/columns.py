"""How estimators read X: arrays, or data frames with numeric and categorical columns."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, validate_data

from icuboost.arrays import FloatArray, State
from icuboost.errors import InputError

UNSEEN_CODE = -1.0  # the code of a level absent from the training data; a missing level is NaN
_MAX_COPIED_CELLS = 1_000_000


@dataclass(frozen=True)
class ColumnSchema:
    """The names and categorical levels of an estimator's training columns.

    `levels` has, per column, None for numbers or the sorted names of the levels that occurred.
    `names` is None if the columns had no names.
    """

    names: tuple[str, ...] | None
    levels: tuple[tuple[str, ...] | None, ...]

    @classmethod
    def infer_schema(cls, estimator: Any, X: Any) -> Self:
        """For `fit`. Also sets the estimator's `n_features_in_` and `feature_names_in_`."""
        X = _validate_table(estimator, X, reset=True)
        names = getattr(estimator, "feature_names_in_", None)
        levels = (_find_levels(column) for column in _split_columns(X))
        return cls(None if names is None else tuple(names), tuple(levels))

    def read_columns(self, estimator: Any, X: Any) -> list[FloatArray]:
        """One float32 or float64 array per column, in which NaN is missing.

        Float columns of a large X are views: they may be strided and read-only. A categorical column holds
        indices into its `levels`, or `UNSEEN_CODE`.
        """
        matches_schema = isinstance(X, pd.DataFrame) and len(X) and tuple(X.columns.tolist()) == self.names
        X = (
            X if matches_schema else _validate_table(estimator, X, reset=False)
        )  # the full check is slow relative to a small fit
        names = self.names or [f"number {index}" for index in range(len(self.levels))]
        values = [
            _to_float_array(column, name) if levels is None else _encode_levels(column, levels)
            for column, name, levels in zip(_split_columns(X), names, self.levels, strict=True)
        ]
        # One pass over a row-major array is much quicker than a strided pass for each column.
        if isinstance(X, pd.DataFrame) or np.isinf(X).any():
            for column, name in zip(values, names, strict=True):
                if np.isinf(column).any():
                    raise InputError(f"Column {name} of X has infinite values. Clip them, or make them NaN.")
        return values

    @property
    def categorical_indices(self) -> list[int]:
        """The indices of the categorical columns."""
        return [index for index, levels in enumerate(self.levels) if levels is not None]

    @property
    def portable_names(self) -> list[str]:
        """Names that LightGBM and XGBoost accept: they reject spaces and some punctuation."""
        names = [re.sub(r'[\s\x00-\x1f",:<\[\]{}=]', "_", name) for name in self.names or ()]
        are_unique = len(set(names) - {""}) == len(self.levels)
        return names if are_unique else [f"Column_{index}" for index in range(len(self.levels))]

    def set_feature_attributes(self, estimator: Any) -> None:
        """Set the attributes that `infer_schema` sets, on an estimator restored from a state."""
        estimator.n_features_in_ = len(self.levels)
        if self.names is not None:
            estimator.feature_names_in_ = np.array(self.names, dtype=object)

    def to_state(self) -> State:
        return {
            "names": None if self.names is None else list(self.names),
            "levels": [None if levels is None else list(levels) for levels in self.levels],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            None if state["names"] is None else tuple(state["names"]),
            tuple(None if levels is None else tuple(levels) for levels in state["levels"]),
        )


def stack_columns(columns: list[FloatArray], dtype: type = np.float32) -> FloatArray:
    """A column-major copy of the output of `read_columns`, for libraries that need one matrix."""
    return np.array(columns, dtype=dtype).T


def _validate_table(estimator: Any, X: Any, reset: bool) -> Any:
    if not isinstance(X, pd.DataFrame):
        X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, estimator=estimator)
    elif 0 in X.shape:
        raise InputError(f"X has the shape {X.shape}, but needs at least one row and one column.")
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def _split_columns(X: Any) -> list[Any]:
    if not isinstance(X, pd.DataFrame):
        return list(X.T)
    if X.size > _MAX_COPIED_CELLS:
        return [column for _, column in X.items()]
    # A Series per column costs more than a small fit does, so the float32 columns are extracted together.
    float32_mask = np.array([dtype == np.float32 for dtype in X.dtypes.tolist()])
    arrays = iter((X if float32_mask.all() else X.iloc[:, float32_mask]).to_numpy(np.float32).T)
    return [next(arrays) if is_float32 else X.iloc[:, index] for index, is_float32 in enumerate(float32_mask)]


def _is_categorical(column: Any) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return isinstance(column, pd.Series) and pd.api.types.infer_dtype(column) == "string"


def _format_level(level: Any) -> str:
    """A missing value turns a column of integers into floats, which must not rename its levels."""
    return str(int(level)) if isinstance(level, float | np.floating) and level.is_integer() else str(level)


def _find_levels(column: Any) -> tuple[str, ...] | None:
    if not _is_categorical(column):
        return None
    return tuple(sorted({_format_level(level) for level in column.dropna().unique()}))


def _encode_levels(column: Any, levels: tuple[str, ...]) -> FloatArray:
    categorical = pd.Categorical(column)
    code_by_level = {name: code for code, name in enumerate(levels)}
    codes = [code_by_level.get(_format_level(level), UNSEEN_CODE) for level in categorical.categories]
    return np.array([*codes, np.nan], dtype=np.float32)[
        categorical.codes
    ]  # pandas codes a missing value as −1


def _to_float_array(column: Any, name: str) -> FloatArray:
    if column.dtype in (np.float32, np.float64):
        return np.asarray(column)
    numeric = pd.api.types.infer_dtype(column) in ("floating", "integer", "mixed-integer-float", "boolean")
    if not numeric and column.notna().any():
        raise InputError(
            f"Column {name} of X must be numeric, not {column.dtype}. "
            "Convert it to numbers, or make it categorical both in training and afterwards."
        )
    return column.to_numpy(np.float64, na_value=np.nan)
