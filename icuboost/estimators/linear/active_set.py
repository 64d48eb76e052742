"""The exact minimum of a convex quadratic plus an L1 penalty.

Window features (last, mean, min, max) are nearly collinear, and coordinate descent needs thousands of sweeps
on them. This active-set method keeps a Cholesky factor of the nonzero coefficients' block instead. Adding or
dropping a coefficient costs O(p²), and a warm start needs few of either.
"""

import math

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.jit import compile_kernel

_TOLERANCE = 1e-12  # of a gradient beyond its L1 weight, relative to the largest gradient at zero
_MIN_PIVOT = 1e-14  # relative to the diagonal

_compile_fastmath = compile_kernel(error_model="numpy", fastmath={"reassoc", "contract"})


def minimize_quadratic(
    hessian: FloatArray, linear: FloatArray, l1: FloatArray, start: FloatArray
) -> FloatArray:
    """argmin ½·βᵀHβ − linearᵀβ + Σ l1ⱼ·|βⱼ|. A coefficient with a zero on the diagonal stays zero."""
    coef = np.where(np.diag(hessian) > 0, start, 0.0)
    if not _run_active_set(np.ascontiguousarray(hessian), np.ascontiguousarray(linear), l1, coef):
        raise ArithmeticError("The active-set solver did not converge. Increase alpha, or decrease l1_ratio.")
    return coef


@_compile_fastmath
def _run_active_set(hessian: FloatArray, linear: FloatArray, l1: FloatArray, coef: FloatArray) -> bool:
    column_count = len(coef)
    factor = np.zeros((column_count, column_count))  # lower triangle, in the order of `active`
    active = np.zeros(column_count, np.int64)
    sign, target = np.zeros(column_count), np.zeros(column_count)
    size, entering, tolerance = np.int64(0), -1, 0.0
    for column in range(column_count):
        if hessian[column, column] > 0:
            tolerance = max(tolerance, _TOLERANCE * abs(linear[column]) / math.sqrt(hessian[column, column]))
            if coef[column] != 0 or l1[column] == 0:
                sign[column] = math.copysign(1.0, coef[column])
                _append_column(hessian, factor, active, size, column)
                size += 1

    for _ in range(1_000 + 100 * column_count):
        for k in range(size):
            target[k] = linear[active[k]] - l1[active[k]] * sign[active[k]]
        _solve_cholesky(factor, target, size)

        # Step towards the minimum for these signs, until a coefficient reaches zero.
        step, leaving = 1.0, -1
        for k in range(size):
            column = active[k]
            if l1[column] > 0 and target[k] * sign[column] < 0:
                zero_crossing = coef[column] / (coef[column] - target[k])
                if zero_crossing <= step:
                    step, leaving = zero_crossing, k
        for k in range(size):
            coef[active[k]] += step * (target[k] - coef[active[k]])

        if leaving >= 0:
            column = active[leaving]
            coef[column] = sign[column] = 0.0
            if column == entering and step == 0:  # it entered only through rounding error
                return True
            _remove_column(factor, active, size, leaving)
            size -= 1
        else:
            entering = _select_entering_column(hessian, linear, l1, coef, sign, tolerance)
            if entering < 0:
                return True
            _append_column(hessian, factor, active, size, entering)
            size += 1
    return False


@_compile_fastmath
def _select_entering_column(
    hessian: FloatArray,
    linear: FloatArray,
    l1: FloatArray,
    coef: FloatArray,
    sign: FloatArray,
    min_excess: float,
) -> int:
    """Set the sign of the inactive column whose gradient most exceeds its L1 weight. Returns it, or −1."""
    steepest, direction = -1, 0.0
    for column in range(len(coef)):
        if sign[column] == 0 and hessian[column, column] > 0:
            descent = linear[column] - _compute_dot_product(hessian[column], coef, np.int64(len(coef)))
            excess = (abs(descent) - l1[column]) / math.sqrt(hessian[column, column])
            if excess > min_excess:
                steepest, min_excess, direction = column, excess, descent
    if steepest >= 0:
        sign[steepest] = math.copysign(1.0, direction)
    return steepest


@_compile_fastmath
def _compute_dot_product(left: FloatArray, right: FloatArray, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += left[k] * right[k]
    return total


@_compile_fastmath
def _append_column(hessian: FloatArray, factor: FloatArray, active: IntArray, size: int, column: int) -> None:
    row = factor[size]
    for k in range(size):
        row[k] = (hessian[column, active[k]] - _compute_dot_product(factor[k], row, k)) / factor[k, k]
    diagonal = hessian[column, column]
    row[size] = math.sqrt(max(diagonal - _compute_dot_product(row, row, size), _MIN_PIVOT * diagonal))
    active[size] = column


@_compile_fastmath
def _remove_column(factor: FloatArray, active: IntArray, size: int, index: int) -> None:
    """Delete a row of the factor, and restore the triangle by Givens rotations."""
    for k in range(index, size - 1):
        active[k] = active[k + 1]
        for j in range(k + 2):
            factor[k, j] = factor[k + 1, j]
    for k in range(index, size - 1):
        radius = math.hypot(factor[k, k], factor[k, k + 1])
        cos, sin = factor[k, k] / radius, factor[k, k + 1] / radius
        for row in range(k, size - 1):
            left, right = factor[row, k], factor[row, k + 1]
            factor[row, k], factor[row, k + 1] = cos * left + sin * right, cos * right - sin * left


@_compile_fastmath
def _solve_cholesky(factor: FloatArray, values: FloatArray, size: int) -> None:
    """Replace `values` by (LLᵀ)⁻¹·values."""
    for k in range(size):
        values[k] = (values[k] - _compute_dot_product(factor[k], values, k)) / factor[k, k]
    for k in range(size - 1, -1, -1):
        solved = values[k] / factor[k, k]
        values[k] = solved
        for j in range(k):
            values[j] -= factor[k, j] * solved
