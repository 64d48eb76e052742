"""An anchor from any stay columns or features, categorical or continuous."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require, require_choice
from icuboost.plugins.anchors.blocks import encode_one_hot, factorize_stays
from icuboost.plugins.contracts import AnchorValues


@dataclass(frozen=True, kw_only=True)
class ColumnsAnchor:
    columns: list[str]
    categorical: list[str]

    def __post_init__(self) -> None:
        require(len(self.columns) > 0, "anchor.columns", self.columns, "a list of at least one column")
        for name in self.categorical:
            require_choice("anchor.categorical", name, self.columns)

    def build(self, table: TaskTable) -> AnchorValues:
        """The columns act additively, with an intercept. One categorical column gives group indices."""
        stays, stay_of_row = factorize_stays(table)
        blocks = []
        for name in self.columns:
            require_choice("anchor.columns", name, [*stays, *table.features])
            blocks.append(
                self._encode_column(stays[name])[stay_of_row]
                if name in stays
                else self._encode_column(table.features[name])
            )
        matrix = sparse.hstack(blocks, format="csr")
        one_level_per_row = matrix.nnz == len(table)
        return matrix.indices if one_level_per_row else matrix

    def _encode_column(self, column: pd.Series) -> sparse.csr_array:
        if column.dtype == object and column.map(pd.api.types.is_list_like).any():
            raise InputError(
                f"anchor.columns needs one value per stay, but {column.name} holds lists. "
                "For diagnoses, use anchor=icd."
            )
        if pd.api.types.is_datetime64_any_dtype(column) and column.name not in self.categorical:
            column = (column - column.min()) / pd.Timedelta(days=1)
        if column.name in self.categorical or not pd.api.types.is_numeric_dtype(column):
            return encode_one_hot(column)
        values = column.to_numpy(np.float64, na_value=np.nan)
        is_finite = np.isfinite(values)
        # The two indicators span the intercept, and give missing values a separate level.
        centred = np.where(is_finite, values - (np.median(values[is_finite]) if is_finite.any() else 0), 0.0)
        return sparse.hstack([encode_one_hot(is_finite), sparse.csr_array(centred[:, None])], format="csr")
