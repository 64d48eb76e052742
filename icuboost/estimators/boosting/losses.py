"""The losses without their anchor penalty: ½(f − y)², and the probit loss −log Φ(y·f)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from icuboost.arrays import FloatArray
from icuboost.estimators.compiled import compile_reduction
from icuboost.estimators.probit import compute_row_terms


class LossInputs(NamedTuple):
    """Scores f with their labels and weights w, and the loss's derivatives r, r' and r" there."""

    probit: bool
    label: FloatArray  # ±1 for the probit loss
    weight: FloatArray
    score: FloatArray
    gradient: FloatArray  # w·r
    curvature: FloatArray  # w·r'
    third_derivative: FloatArray  # w·r"; empty for the squared loss, where it is zero


class Loss(ABC):
    @abstractmethod
    def allocate_inputs(self, y: FloatArray, weight: FloatArray, score: FloatArray) -> LossInputs:
        """Allocate the derivatives. All arrays are writeable, so that kernels need one signature."""

    @abstractmethod
    def compute_initial_score(self, y: FloatArray, weight: FloatArray) -> float: ...

    @abstractmethod
    def apply_inverse_link(self, score: FloatArray) -> FloatArray:
        """The expected label at each score."""

    @abstractmethod
    def compute_strength(self, gamma: float, tail: FloatArray) -> FloatArray:
        """κ in the penalty ½·Σ w·κ·(Pr)², given the tail weights, which are 1 without CVaR."""


class SquaredLoss(Loss):
    def allocate_inputs(self, y: FloatArray, weight: FloatArray, score: FloatArray) -> LossInputs:
        y, weight = (np.require(values, requirements=["C", "W"]) for values in (y, weight))
        return LossInputs(False, y, weight, score, np.empty(len(y)), weight, np.empty(0))

    def compute_initial_score(self, y: FloatArray, weight: FloatArray) -> float:
        return float(np.average(y, weights=weight))

    def apply_inverse_link(self, score: FloatArray) -> FloatArray:
        return score

    def compute_strength(self, gamma: float, tail: FloatArray) -> FloatArray:
        return gamma * tail - 1


class ProbitLoss(Loss):
    def allocate_inputs(self, y: FloatArray, weight: FloatArray, score: FloatArray) -> LossInputs:
        weight = np.require(weight, requirements=["C", "W"])
        return LossInputs(True, np.where(y > 0, 1.0, -1.0), weight, score, *np.empty((3, len(y))))

    def compute_initial_score(self, y: FloatArray, weight: FloatArray) -> float:
        min_probability = 1 / max(len(y), 2)
        return float(ndtri(np.clip(np.average(y, weights=weight), min_probability, 1 - min_probability)))

    def apply_inverse_link(self, score: FloatArray) -> FloatArray:
        return ndtr(score)

    def compute_strength(self, gamma: float, tail: FloatArray) -> FloatArray:
        return (gamma - 1) * tail


@compile_reduction
def compute_derivatives(rows: LossInputs, start: int, stop: int) -> float:
    """Fill in the derivatives of rows `start:stop`, and return their summed loss."""
    label, weight, score = rows.label[start:stop], rows.weight[start:stop], rows.score[start:stop]
    gradient, curvature, third_derivative = (
        rows.gradient[start:stop],
        rows.curvature[start:stop],
        rows.third_derivative[start:stop],
    )
    total = 0.0
    if rows.probit:
        for row in range(len(score)):
            loss, residual, slope, third_order = compute_row_terms(score[row], label[row])
            w = weight[row]
            gradient[row], curvature[row], third_derivative[row] = w * residual, w * slope, w * third_order
            total += w * loss
    else:
        for row in range(len(score)):
            residual = score[row] - label[row]
            gradient[row] = weight[row] * residual
            total += gradient[row] * residual / 2
    return total
