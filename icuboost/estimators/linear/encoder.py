"""The linear models' preprocessing: mean imputation, one-hot coding and standardisation."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from icuboost.arrays import FloatArray, State
from icuboost.errors import InputError
from icuboost.estimators.columns import ColumnSchema

MAX_LEVELS = 1_000  # per column; each level is a dense column of the design
_MISSING_LEVEL = -2  # in `level_`: the indicator of a missing category
_NUMERIC_LEVEL = -3  # in `level_`: the column itself


class StandardEncoder(TransformerMixin, BaseEstimator):
    """Turns numeric and categorical columns into float32 columns of mean 0 and variance 1.

    A missing number becomes the training mean. A missing category is a level, and an unseen one sets no
    indicator. Columns that do not vary in training are dropped: they have no unit to standardise by.
    Output column k is (value − mean_[k]) / scale_[k], for the input column `source_[k]` or for the indicator
    of its level `level_[k]`.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit_columns(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> FloatArray:
        return self._encode_columns(self._fit_columns(X))

    def transform(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        return self._encode_columns(self.columns_.read_columns(self, X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        input_names = self.columns_.names if input_features is None else input_features
        inputs = [f"x{index}" for index in range(self.n_features_in_)] if input_names is None else input_names
        names = []
        for source, level in zip(self.source_, self.level_, strict=True):
            levels = self.columns_.levels[source] or ()
            suffix = (
                ""
                if level == _NUMERIC_LEVEL
                else "=missing"
                if level == _MISSING_LEVEL
                else f"={levels[level]}"
            )
            names.append(f"{inputs[source]}{suffix}")
        return np.array(names, dtype=object)

    def to_state(self) -> State:
        arrays = {"source": self.source_, "level": self.level_, "mean": self.mean_, "scale": self.scale_}
        return {"columns": self.columns_.to_state(), **arrays}

    @classmethod
    def from_state(cls, state: State) -> Self:
        encoder = cls()
        encoder.columns_ = ColumnSchema.from_state(state["columns"])
        encoder.columns_.set_feature_attributes(encoder)
        encoder.source_, encoder.level_ = np.array(state["source"], int), np.array(state["level"], int)
        encoder.mean_, encoder.scale_ = np.array(state["mean"], float), np.array(state["scale"], float)
        return encoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit_columns(self, X: Any) -> list[FloatArray]:
        self.columns_ = ColumnSchema.infer_schema(self, X)
        columns = self.columns_.read_columns(self, X)
        outputs = [
            (source, level, *moments)
            for source, values in enumerate(columns)
            for level in self._iterate_levels(source)
            if (moments := _compute_mean_and_scale(_get_level_values(values, level)))
        ]
        # A model needs a column. If none varies, one of zeros leaves it with its intercept.
        source, level, mean, scale = np.array(outputs or [(0, _MISSING_LEVEL, 0.0, 0.0)]).T
        self.source_, self.level_, self.mean_, self.scale_ = (
            source.astype(int),
            level.astype(int),
            mean,
            scale,
        )
        return columns

    def _iterate_levels(self, source: int) -> Iterator[int]:
        levels = self.columns_.levels[source]
        if levels is not None and len(levels) > MAX_LEVELS:
            name = self.columns_.names[source] if self.columns_.names else source
            raise InputError(
                f"Column {name} has {len(levels):,} levels; a linear model's limit is {MAX_LEVELS:,}. "
                "Merge rare levels, or drop the column."
            )
        yield from [_NUMERIC_LEVEL] if levels is None else [*range(len(levels)), _MISSING_LEVEL]

    def _encode_columns(self, columns: list[FloatArray]) -> FloatArray:
        encoded = np.zeros((len(columns[0]), len(self.source_)), np.float32, order="F")
        for index in np.flatnonzero(self.scale_):
            values = _get_level_values(columns[self.source_[index]], self.level_[index])
            standardized = (values - self.mean_[index]) / self.scale_[index]
            encoded[:, index] = np.where(np.isnan(standardized), 0.0, standardized)
        return encoded


def _get_level_values(column: FloatArray, level: int) -> FloatArray:
    if level == _NUMERIC_LEVEL:
        return column
    return (np.isnan(column) if level == _MISSING_LEVEL else column == level).astype(np.float32)


def _compute_mean_and_scale(values: FloatArray) -> tuple[float, float] | None:
    """After mean imputation. None if the values differ by no more than their rounding."""
    observed = values[~np.isnan(values)].astype(np.float64)
    if not len(observed):
        return None
    mean = observed.sum() / len(observed)
    squares = np.square(observed - mean).sum()
    rounding_error = max(4 * float(np.finfo(values.dtype).eps), 1e-13) * abs(mean)
    return (mean, np.sqrt(squares / len(values))) if squares > len(observed) * rounding_error**2 else None
