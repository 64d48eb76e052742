"""The weighted anchor projection P = A(AᵀWA)⁺AᵀW, which is never built.

Each projection has a basis Q of the anchor's span with QᵀWQ = I, so P = QQᵀW. The *coordinates* of v are
QᵀWv. Penalties and their Hessians follow from them: uᵀWPv = coordinates(u)ᵀ coordinates(v).
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from icuboost.arrays import FloatArray, IntArray
from icuboost.errors import InputError

MAX_ANCHOR_COLUMNS = 5_000  # AᵀWA is dense, and its decomposition is cubic in the columns
_BLOCK_ROWS = 65_536
_MIN_STABLE_EIGENVALUE = 1e-7  # of the scaled AᵀWA; rounding error dominates smaller ones
_MIN_SINGULAR_VALUE = 1e-9  # of the scaled anchor; a weaker direction counts as redundant


class Projection(ABC):
    """`weight` is None for unit weights. `rank` is the dimension of the anchor's span."""

    weight: FloatArray | None
    rank: int

    @abstractmethod
    def compute_coordinates(self, values: FloatArray) -> FloatArray:
        """QᵀWv for one value per row."""

    @abstractmethod
    def compute_leaf_coordinates(
        self, leaf: IntArray, n_leaves: int, scale: FloatArray | None = None
    ) -> FloatArray:
        """C = QᵀW·diag(scale)·M for the leaves' indicator matrix M: (coordinates, leaves).

        CᵀC couples the leaves in a joint solve, and Cᵀ·coordinates(r) is the penalty's gradient.
        """

    @abstractmethod
    def expand_coordinates(self, coordinates: FloatArray) -> FloatArray:
        """Qc: one value per row."""

    @abstractmethod
    def add_intercept(self) -> Projection:
        """The projection onto the anchor and a constant."""

    def project_values(self, values: FloatArray) -> FloatArray:
        """Pv."""
        return self.expand_coordinates(self.compute_coordinates(values))

    def _apply_weights(self, values: FloatArray | None) -> FloatArray | None:
        if self.weight is None or values is None:
            return self.weight if values is None else values
        return values * self.weight


class GroupProjection(Projection):
    """Weighted group means. `codes` (int32, per row) index `group_weight` (float64, per group)."""

    def __init__(self, codes: IntArray, weight: FloatArray | None = None) -> None:
        self.codes = np.ascontiguousarray(codes, dtype=np.int32)
        self.weight = weight
        self.group_weight = np.bincount(self.codes, weight).astype(np.float64)
        self.rank = int(np.count_nonzero(self.group_weight))
        root = np.sqrt(self.group_weight)
        self._inverse_root = np.divide(1.0, root, out=np.zeros_like(root), where=root > 0)

    def compute_coordinates(self, values: FloatArray) -> FloatArray:
        return np.multiply(self._inverse_root, np.bincount(self.codes, self._apply_weights(values)))

    def compute_leaf_coordinates(
        self, leaf: IntArray, n_leaves: int, scale: FloatArray | None = None
    ) -> FloatArray:
        cell = self.codes.astype(np.intp) * n_leaves + leaf
        sums = np.bincount(cell, self._apply_weights(scale), len(self.group_weight) * n_leaves)
        return np.multiply(self._inverse_root[:, None], sums.reshape(-1, n_leaves))

    def expand_coordinates(self, coordinates: FloatArray) -> FloatArray:
        return (coordinates * self._inverse_root)[self.codes]

    def add_intercept(self) -> Projection:
        return self


class MatrixProjection(Projection):
    """Least squares on `matrix` (float64, dense or CSR). Q = matrix @ basis; `basis` is (columns, rank)."""

    def __init__(self, matrix: Any, weight: FloatArray | None = None, rounding: float = 0.0) -> None:
        # Columns that are redundant up to their own rounding must not add a direction of noise.
        self._rounding = float(np.finfo(matrix.dtype).eps) if matrix.dtype == np.float32 else rounding
        self.matrix = matrix.astype(np.float64, copy=False)
        self.weight = weight
        self.basis = self._compute_orthonormal_basis(max(_MIN_SINGULAR_VALUE, 10 * self._rounding))
        self.rank = self.basis.shape[1]

    def compute_coordinates(self, values: FloatArray) -> FloatArray:
        return self.basis.T @ (self.matrix.T @ self._apply_weights(values))

    def compute_leaf_coordinates(
        self, leaf: IntArray, n_leaves: int, scale: FloatArray | None = None
    ) -> FloatArray:
        entries, row_count = self._apply_weights(scale), len(leaf)
        indicator = sparse.csr_array(
            (np.ones(row_count) if entries is None else entries, leaf, np.arange(row_count + 1)),
            shape=(row_count, n_leaves),
        )
        return (indicator.T @ self.matrix @ self.basis).T

    def expand_coordinates(self, coordinates: FloatArray) -> FloatArray:
        return self.matrix @ (self.basis @ coordinates)

    def add_intercept(self) -> Projection:
        ones = np.ones((self.matrix.shape[0], 1))
        if np.allclose(self.project_values(ones[:, 0]), 1, rtol=0, atol=_MIN_SINGULAR_VALUE):
            return self
        if sparse.issparse(self.matrix):
            matrix = sparse.hstack([self.matrix, sparse.csr_array(ones)], format="csr")
        else:
            matrix = np.hstack([self.matrix, ones])
        return MatrixProjection(matrix, self.weight, self._rounding)

    def _compute_orthonormal_basis(self, tolerance: float) -> FloatArray:
        gram: Any = sum(_to_dense(block.T @ block) for block in self._iterate_weighted_blocks())
        norm = np.sqrt(np.diag(gram))
        used = norm > 0
        eigenvalues, vectors = np.linalg.eigh(gram[np.ix_(used, used)] / np.outer(norm[used], norm[used]))
        directions = np.zeros((len(norm), len(eigenvalues)))
        directions[used] = vectors / norm[used, None]
        is_stable = eigenvalues > max(_MIN_STABLE_EIGENVALUE, tolerance**2)
        strong = directions[:, is_stable] / np.sqrt(eigenvalues[is_stable])
        if is_stable.all():
            return strong
        return np.hstack(
            [strong, self._find_independent_directions(directions[:, ~is_stable], strong, tolerance)]
        )

    def _find_independent_directions(
        self, weak: FloatArray, strong: FloatArray, tolerance: float
    ) -> FloatArray:
        """Distinguish redundant columns from nearly parallel ones, such as a constant, a year and its square.

        AᵀWA squares the condition number, so its weak directions are measured again on the rows.
        """
        weak_gram, overlap = np.zeros((weak.shape[1],) * 2), np.zeros(weak.shape)
        for block in self._iterate_weighted_blocks():
            values = block @ weak
            weak_gram += values.T @ values
            overlap += block.T @ values
        overlap = strong.T @ overlap
        eigenvalues, vectors = np.linalg.eigh(weak_gram - overlap.T @ overlap)
        is_independent = eigenvalues > tolerance**2
        return (weak - strong @ overlap) @ (vectors[:, is_independent] / np.sqrt(eigenvalues[is_independent]))

    def _iterate_weighted_blocks(self) -> Any:
        """√W·A, in blocks of `_BLOCK_ROWS` rows."""
        for start in range(0, self.matrix.shape[0], _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = self.matrix[rows]
            yield block if self.weight is None else sparse.diags_array(np.sqrt(self.weight[rows])) @ block


def build_projection(anchor: Any, row_count: int, weight: FloatArray | None = None) -> Projection:
    """The projection for one group label per row, or for a dense or sparse (rows, columns) matrix."""
    if not sparse.issparse(anchor) and not isinstance(anchor, pd.Series | pd.Categorical | pd.DataFrame):
        # NumPy would turn a NaN in a list of text into the label "nan".
        flat_list = isinstance(anchor, list) and np.ndim(anchor) == 1
        anchor = pd.Series(anchor) if flat_list else np.asarray(anchor)
    if anchor.ndim not in (1, 2) or anchor.shape[0] != row_count:
        raise InputError(
            f"anchor has the shape {anchor.shape}, but X has {row_count:,} rows. "
            "Pass one group label per row, or a matrix with as many rows as X."
        )
    if anchor.ndim == 1:
        return GroupProjection(_encode_groups(_to_dense(anchor)), weight)
    matrix = _check_matrix(anchor)
    if sparse.issparse(matrix) and (np.diff(matrix.indptr) == 1).all() and (matrix.data == 1).all():
        return GroupProjection(_encode_groups(matrix.indices), weight)
    if matrix.shape[1] > MAX_ANCHOR_COLUMNS:
        raise InputError(
            f"anchor has {matrix.shape[1]:,} columns, and the limit is {MAX_ANCHOR_COLUMNS:,}. "
            "Merge rare levels, or give one group label per row, for which there is no limit."
        )
    return MatrixProjection(matrix, weight)


def _encode_groups(labels: Any) -> IntArray:
    codes, levels = pd.factorize(labels)
    if missing := int(np.count_nonzero(codes < 0)):
        raise InputError(
            f"anchor has no label in {missing:,} rows. Give those rows a label, such as 'unknown'."
        )
    if pd.api.types.is_float_dtype(levels.dtype) and not all(float(level).is_integer() for level in levels):
        raise InputError(
            "anchor has non-integer values, but a one-dimensional anchor is read as group labels. "
            "Pass a continuous anchor as a matrix: anchor.reshape(-1, 1)."
        )
    return codes


def _check_matrix(anchor: Any) -> Any:
    if isinstance(anchor, pd.DataFrame):
        numeric = all(pd.api.types.is_numeric_dtype(dtype) for dtype in anchor.dtypes)
        precision = np.float32 if (anchor.dtypes == np.float32).all() else np.float64
        anchor = anchor.to_numpy(precision if numeric else object, na_value=np.nan)
    matrix = sparse.csr_array(anchor) if sparse.issparse(anchor) else anchor
    if matrix.dtype.kind not in "biuf":
        raise InputError(
            f"anchor must be numeric if it is a matrix, got dtype {matrix.dtype}. "
            "One-hot encode it, or pass one label per row."
        )
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise InputError("The anchor matrix has missing or infinite values. Impute them first.")
    return matrix


def _to_dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
