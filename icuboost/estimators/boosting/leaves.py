"""The joint Newton step for all leaves of a tree.

With the leaves' indicator matrix M and the coordinates C of diag(r')·M, the step solves

    [diag(Mᵀw·(r' + p·r") + l2) + Cᵀ·diag(strength)·C] · step = −Mᵀ·gradient

where p = P(κ·Pr) is the penalty gradient.
"""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.estimators.boosting.lanes import LANE_COUNT, get_lane_index, reduce_lanes
from icuboost.estimators.boosting.losses import LossInputs
from icuboost.estimators.boosting.penalty import AnchorPenalty
from icuboost.estimators.compiled import compile_reduction, compile_routine

_GRADIENT, _CURVATURE, _THIRD_DERIVATIVE = range(3)
_MIN_PIVOT = 1e-10  # relative to a leaf's curvature; below it the Hessian counts as singular
_RIDGE = 1e-8  # relative too; it selects the minimum-norm step where γ = 0 or CVaR leaves a direction free
_TILE_SIZE = 512  # coordinates at a time, so that those of all leaves stay in the cache


class LeafSystem(NamedTuple):
    l2: float
    sums: FloatArray  # (slabs, 3, leaves): gradient, curvature and third derivative
    coupling: FloatArray  # (leaves, leaves), lower triangle
    factor: FloatArray  # the Hessian's Cholesky factor


def create_leaf_system(leaf_count: int, slab_count: int, l2: float) -> LeafSystem:
    sums = np.empty((slab_count, 3, (leaf_count + 1) * LANE_COUNT))  # padding prevents false sharing
    return LeafSystem(float(l2), sums, np.empty((leaf_count, leaf_count)), np.empty((leaf_count, leaf_count)))


@compile_routine
def sum_leaf_derivatives(rows: LossInputs, leaf: IntArray, start: int, stop: int, sums: FloatArray) -> None:
    for term in range(3):
        for index in range(sums.shape[1]):
            sums[term, index] = 0.0
    gradient, curvature, third_derivative = (
        rows.gradient[start:stop],
        rows.curvature[start:stop],
        rows.third_derivative[start:stop],
    )
    leaf = leaf[start:stop]
    for row in range(len(leaf)):
        lane_index = get_lane_index(leaf[row], row)
        sums[_GRADIENT, lane_index] += gradient[row]
        sums[_CURVATURE, lane_index] += curvature[row]
        if len(third_derivative):
            sums[_THIRD_DERIVATIVE, lane_index] += third_derivative[row]
    for term in range(3):
        reduce_lanes(sums[term], sums.shape[1] // LANE_COUNT)


@compile_routine
def solve_newton_step(system: LeafSystem, penalty: AnchorPenalty, leaf_count: int, step: FloatArray) -> bool:
    """Solve for `step`. Returns False if no positive definite Hessian was found.

    The probit anchor loss is not convex. Where its Hessian is indefinite, each leaf's sum of w·p·r" is
    floored at zero, which makes it definite.
    """
    total, factor = system.sums[0], system.factor
    for slab in range(1, len(system.sums)):
        for term in range(3):
            for leaf in range(leaf_count):
                total[term, leaf] += system.sums[slab, term, leaf]
    _compute_coupling(penalty, leaf_count, system.coupling)
    for attempt in range(2):
        if _factorise_hessian(system, leaf_count, attempt == 1):
            for leaf in range(leaf_count):
                remainder = -total[_GRADIENT, leaf]
                for other in range(leaf):
                    remainder -= factor[leaf, other] * step[other]
                step[leaf] = remainder / factor[leaf, leaf]
            for leaf in range(leaf_count - 1, -1, -1):
                for other in range(leaf + 1, leaf_count):
                    step[leaf] -= factor[other, leaf] * step[other]
                step[leaf] /= factor[leaf, leaf]
            return True
    return False


@compile_reduction
def _compute_coupling(penalty: AnchorPenalty, leaf_count: int, coupling: FloatArray) -> None:
    for leaf in range(leaf_count):
        for other in range(leaf + 1):
            coupling[leaf, other] = 0.0
    for start in range(0, len(penalty.strength), _TILE_SIZE):
        strength = penalty.strength[start : start + _TILE_SIZE]
        for leaf in range(leaf_count):
            for other in range(leaf + 1):
                first, second = penalty.coordinates[leaf][start:], penalty.coordinates[other][start:]
                product = 0.0
                for direction in range(len(strength)):
                    product += strength[direction] * first[direction] * second[direction]
                coupling[leaf, other] += product


@compile_routine
def _factorise_hessian(system: LeafSystem, leaf_count: int, regularize: bool) -> bool:
    """Cholesky's method. Returns whether the Hessian is positive definite."""
    total, factor = system.sums[0], system.factor
    for leaf in range(leaf_count):
        curvature, third_derivative = total[_CURVATURE, leaf], total[_THIRD_DERIVATIVE, leaf]
        for other in range(leaf + 1):
            remainder = system.coupling[leaf, other]
            for earlier in range(other):
                remainder -= factor[leaf, earlier] * factor[other, earlier]
            if other < leaf:
                factor[leaf, other] = remainder / factor[other, other]
                continue
            pivot = (
                remainder
                + curvature
                + system.l2
                + (max(third_derivative, 0.0) + _RIDGE * curvature if regularize else third_derivative)
            )
            if not pivot > _MIN_PIVOT * curvature:
                return False
            factor[leaf, leaf] = np.sqrt(pivot)
    return True
