"""The anchor penalty in compiled form.

With the anchor matrix A and a basis B of its span, the *coordinates* of the residuals are c = BᵀAᵀWr, and the
penalty is ½·Σ strength·c². Group labels need no basis: c holds the groups' sums, and strength is κ/n.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from icuboost.arrays import FloatArray, IntArray
from icuboost.estimators.boosting.lanes import LANE_COUNT, get_lane_index, reduce_lanes
from icuboost.estimators.boosting.losses import LossInputs
from icuboost.estimators.compiled import compile_reduction, compile_routine
from icuboost.estimators.projection import GroupProjection, MatrixProjection, Projection

_MAX_SUMS_WITH_LANES = 512


class AnchorRows(NamedTuple):
    """The training rows of A in CSR form. With group labels, only `column` is filled."""

    column: IntArray
    entry: FloatArray
    row_start: IntArray
    width: int  # the columns of A; 0 if there is no penalty


class AnchorPenalty(NamedTuple):
    anchor: AnchorRows
    basis: FloatArray  # Bᵀ: (coordinates, width); empty for groups
    strength: FloatArray  # per coordinate
    residual: FloatArray  # c
    coefficient: FloatArray  # (width,): A @ coefficient is the penalty gradient p = P(κ·Pr)
    sums: FloatArray  # (slabs, leaves × width): each slab of rows has its own sums
    coordinates: FloatArray  # (leaves, coordinates): the last output of `compute_coordinates`


def build_anchor_rows(projection: Projection | None, row_indices: IntArray | slice) -> AnchorRows:
    if isinstance(projection, MatrixProjection):
        matrix = sparse.csr_array(projection.matrix)
        matrix = matrix if isinstance(row_indices, slice) else matrix[row_indices]
        column, entry = (
            np.require(matrix.indices, np.uint32, ["C", "W"]),
            np.require(matrix.data, None, ["C", "W"]),
        )
        return AnchorRows(column, entry, matrix.indptr.astype(np.uint64), matrix.shape[1])
    empty = AnchorRows(np.empty(0, np.uint32), np.empty(0), np.empty(0, np.uint64), 0)
    if isinstance(projection, GroupProjection):
        return empty._replace(
            column=projection.codes[row_indices].astype(np.uint32), width=len(projection.group_weight)
        )
    return empty


def create_penalty(
    anchor: AnchorRows, projection: Projection | None, kappa: float, leaf_count: int, slab_count: int
) -> AnchorPenalty:
    """The penalty ½·κ·‖Pr‖²."""
    basis: FloatArray = np.empty((0, 0))
    strength: FloatArray = np.empty(0)
    if isinstance(projection, MatrixProjection):
        basis, strength = projection.basis.T.copy(), np.full(projection.rank, kappa)
    elif isinstance(projection, GroupProjection):
        strength = divide_by_group_weight(kappa, projection)
    return AnchorPenalty(
        anchor,
        basis,
        strength,
        residual=np.zeros(len(strength)),
        coefficient=np.zeros(anchor.width),
        sums=np.empty((slab_count, max(leaf_count * anchor.width, LANE_COUNT * _MAX_SUMS_WITH_LANES) + 16)),
        coordinates=np.empty((leaf_count, len(strength))),
    )


def divide_by_group_weight(values: FloatArray | float, groups: GroupProjection) -> FloatArray:
    weight = groups.group_weight
    return np.divide(values, weight, out=np.zeros(len(weight)), where=weight > 0)


@compile_routine
def accumulate_anchor_sums(
    anchor: AnchorRows,
    values: FloatArray,
    leaf: IntArray,
    leaf_count: int,
    start: int,
    stop: int,
    sums: FloatArray,
) -> None:
    """Aᵀ·values per leaf over rows `start:stop`: (leaves × width). `leaf_count`=1 ignores `leaf`."""
    if anchor.width == 0:
        return
    count = leaf_count * anchor.width
    use_lanes = len(anchor.row_start) == 0 and count <= _MAX_SUMS_WITH_LANES
    for cell in range(count * LANE_COUNT if use_lanes else count):
        sums[cell] = 0.0
    stride = np.uint64(anchor.width if leaf_count > 1 else 0)
    values, leaf = values[start:stop], leaf[start:stop]
    if len(anchor.row_start) == 0:
        group = anchor.column[start:stop]
        for row in range(len(values)):
            index = leaf[row] * stride + group[row]
            sums[get_lane_index(index, row) if use_lanes else index] += values[row]
        if use_lanes:
            reduce_lanes(sums, count)
    else:
        row_start = anchor.row_start[start : stop + 1]
        for row in range(len(values)):
            offset, value = leaf[row] * stride, values[row]
            for entry_index in range(row_start[row], row_start[row + 1]):
                sums[offset + anchor.column[entry_index]] += anchor.entry[entry_index] * value


@compile_reduction
def compute_coordinates(penalty: AnchorPenalty, leaf_count: int) -> None:
    """Add up the slabs' sums, in a fixed order, and turn them into coordinates."""
    width, total = penalty.anchor.width, penalty.sums[0]
    for slab in range(1, len(penalty.sums)):
        for cell in range(leaf_count * width):
            total[cell] += penalty.sums[slab, cell]
    for leaf in range(leaf_count):
        sums, coordinates = total[leaf * width :], penalty.coordinates[leaf]
        if len(penalty.basis) == 0:
            for group in range(len(coordinates)):
                coordinates[group] = sums[group]
        for direction in range(len(penalty.basis)):
            product = 0.0
            for column in range(width):
                product += penalty.basis[direction, column] * sums[column]
            coordinates[direction] = product


@compile_reduction
def evaluate_penalty(penalty: AnchorPenalty) -> float:
    """Set `residual` and `coefficient` from `coordinates[0]`, and return the penalty's value."""
    coefficient = penalty.coefficient
    for column in range(len(coefficient)):
        coefficient[column] = 0.0
    total = 0.0
    for direction in range(len(penalty.strength)):
        penalty.residual[direction] = residual = penalty.coordinates[0, direction]
        penalty_gradient = penalty.strength[direction] * residual
        total += penalty_gradient * residual / 2
        if len(penalty.basis) == 0:
            coefficient[direction] = penalty_gradient
        else:
            for column in range(len(coefficient)):
                coefficient[column] += penalty_gradient * penalty.basis[direction, column]
    return total


@compile_routine
def add_penalty_gradient(
    penalty: AnchorPenalty, rows: LossInputs, start: int, stop: int, scratch: FloatArray
) -> None:
    """Turn w·r into the anchor loss's gradient w·(r + p·r'), and w·r" into w·p·r"."""
    anchor, coefficient, penalty_gradient = penalty.anchor, penalty.coefficient, scratch
    gradient, curvature, third_derivative = (
        rows.gradient[start:stop],
        rows.curvature[start:stop],
        rows.third_derivative[start:stop],
    )
    if len(anchor.row_start):
        row_start = anchor.row_start[start : stop + 1]
        for row in range(len(gradient)):
            product = 0.0
            for entry_index in range(row_start[row], row_start[row + 1]):
                product += anchor.entry[entry_index] * coefficient[anchor.column[entry_index]]
            penalty_gradient[row] = product
    else:
        # Without a penalty there are no groups, and the penalty gradient stays zero.
        group = anchor.column[start:stop]
        for row in range(len(group)):
            penalty_gradient[row] = coefficient[group[row]]
    for row in range(len(gradient)):
        gradient[row] += penalty_gradient[row] * curvature[row]
    for row in range(len(third_derivative)):
        third_derivative[row] *= penalty_gradient[row]
