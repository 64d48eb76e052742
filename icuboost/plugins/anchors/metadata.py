"""The anchor of admission details: per site, the ward, insurance, admission type and a spline in the year."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BSpline

from icuboost.arrays import FloatArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, format_list
from icuboost.plugins.anchors.blocks import encode_one_hot, factorize_stays

_CATEGORICAL_COLUMNS = ("ward", "insurance", "adm")
_YEAR_COLUMN = "year"
_SPLINE_DEGREE = 3
_SPLINE_COLUMN_COUNT = 5  # a constant and four degrees of freedom


@dataclass(frozen=True, kw_only=True)
class MetadataAnchor:
    def build(self, table: TaskTable) -> sparse.csr_array:
        supported = (*_CATEGORICAL_COLUMNS, _YEAR_COLUMN)
        present = [name for name in supported if name in table.stays and table.stays[name].notna().any()]
        if not present:
            raise InputError(
                f"anchor=metadata needs at least one of the stay columns {format_list(supported)}, and this "
                "dataset has none. Use anchor=environment, or name other columns with anchor=columns."
            )
        stays, stay_of_row = factorize_stays(table)
        sites = list(stays.groupby("site", observed=True).indices.values())
        by_site = sparse.block_diag(
            [_build_site_block(stays.take(members)[present]) for members in sites], "csr"
        )
        return sparse.csr_array(by_site)[np.argsort(np.concatenate(sites))[stay_of_row]]


def _build_site_block(stays: pd.DataFrame) -> sparse.csr_array:
    """Each part's columns sum to one, so the site's constant is in their span."""
    parts = [
        _build_year_block(stays[name]) if name == _YEAR_COLUMN else encode_one_hot(stays[name])
        for name in stays
    ]
    return sparse.hstack(parts, format="csr")


def _build_year_block(column: pd.Series) -> sparse.csr_array:
    """A cubic B-spline with a knot at the median year, and an indicator of an unknown year."""
    year = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_finite = np.isfinite(year)
    if len(non_numeric := column[column.notna() & ~is_finite]):
        raise InputError(
            f"anchor=metadata needs numbers in the stay column {_YEAR_COLUMN}, not {non_numeric.iloc[0]!r}. "
            "Convert it, or use anchor=columns, which takes text as categories."
        )
    if len(np.unique(year[is_finite])) <= _SPLINE_COLUMN_COUNT:
        return encode_one_hot(year)  # with so few distinct years the spline is saturated
    spline = BSpline.design_matrix(
        np.where(is_finite, year, year[is_finite][0]), _compute_knots(year[is_finite]), _SPLINE_DEGREE
    )
    return sparse.hstack([spline * is_finite[:, None], sparse.csr_array(~is_finite[:, None])], format="csr")


def _compute_knots(year: FloatArray) -> FloatArray:
    first, median, last = np.percentile(year, [0, 50, 100])
    inner = median if first < median < last else (first + last) / 2
    return np.repeat([first, inner, last], [_SPLINE_DEGREE + 1, 1, _SPLINE_DEGREE + 1])
