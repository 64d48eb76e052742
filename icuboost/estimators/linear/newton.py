"""Proximal quasi-Newton steps for the penalised logistic and probit losses, with or without an anchor.

A Hessian costs as much as many gradients, so BFGS updates it until progress slows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit
from sklearn.exceptions import ConvergenceWarning

from icuboost.arrays import FloatArray
from icuboost.estimators.linear.active_set import minimize_quadratic
from icuboost.estimators.linear.design import DesignMatrix
from icuboost.estimators.linear.penalty import ElasticNetPenalty
from icuboost.estimators.projection import Projection

# Per row: the loss and its first three derivatives in the score (loss, r, r', r").
type LossTerms = tuple[FloatArray, FloatArray, FloatArray, FloatArray]

_MAX_STEPS = 1_000
_MAX_HALVINGS = 60
# Steps are measured as sᵀHs, which is twice their predicted decrease of the mean loss.
# A smaller decrease is below the loss's rounding error, and an exact Newton step leaves only its square.
_NEWTON_TOLERANCE = 1e-11
_BFGS_TOLERANCE = 1e-17
_MAX_STEP_RATIO = 0.2  # the maximum ratio of a BFGS step's sᵀHs to that of the previous step


def compute_logistic_terms(score: FloatArray, event: FloatArray) -> LossTerms:
    sign = 2 * event - 1
    error_probability = expit(-sign * score)
    slope = error_probability * expit(sign * score)
    return (
        -log_expit(sign * score),
        -sign * error_probability,
        slope,
        sign * slope * (2 * error_probability - 1),
    )


@dataclass(frozen=True)
class BinaryLoss:
    """[Σ loss(offset + Dθ) + (γ − 1)/2·‖Pr‖²] / n, where r is the derivative of each row's loss."""

    design: DesignMatrix
    event: FloatArray
    offset: FloatArray | float
    row_terms: Callable[[FloatArray, FloatArray], LossTerms]
    projection: Projection | None = None
    gamma: float = 1.0

    def compute_loss(self, coef: FloatArray) -> tuple[float, LossTerms]:
        terms = self.row_terms(self.offset + self.design.compute_scores(coef), self.event)
        value = self.design.normalized_weight @ terms[0]
        if self.projection is not None:
            value += (
                (self.gamma - 1) / 2 * np.sum(self.design.compute_coordinates(self.projection, terms[1]) ** 2)
            )
        return float(value), terms

    def compute_gradient(self, terms: LossTerms) -> FloatArray:
        _, residual, slope, _ = terms
        return self.design.compute_moments(residual + self._compute_penalty_gradient(residual) * slope)

    def compute_hessian(self, terms: LossTerms) -> FloatArray:
        _, residual, slope, third_derivative = terms
        hessian = self.design.compute_gram(
            slope + self._compute_penalty_gradient(residual) * third_derivative
        )
        if self.projection is not None:
            coupling = self.design.compute_column_coordinates(self.projection, slope)
            hessian += (self.gamma - 1) * (coupling @ coupling.T)
        return hessian

    def _compute_penalty_gradient(self, residual: FloatArray) -> FloatArray | float:
        return 0.0 if self.projection is None else (self.gamma - 1) * self.projection.project_values(residual)


def minimize_loss(
    loss: BinaryLoss, penalty: ElasticNetPenalty, start: FloatArray, hessian: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Descend from `start`. No step raises the penalised loss, which need not be convex if γ ≠ 1.

    Returns the coefficients and an estimate of the loss's Hessian, which can start the next fit on a path.
    """
    l1, l2 = penalty.compute_weights(loss.design)

    def compute_objective(coef: FloatArray) -> tuple[float, LossTerms]:
        value, terms = loss.compute_loss(coef)
        return value + float(l1 @ np.abs(coef) + l2 @ coef**2 / 2), terms

    coef, ridge, previous_decrement = start, np.diag(l2), np.inf
    value, terms = compute_objective(coef)
    gradient = loss.compute_gradient(terms)
    for _ in range(_MAX_STEPS):
        exact = hessian is None
        if hessian is None:
            hessian = loss.compute_hessian(terms)
            hessian = hessian if loss.projection is None else _convexify_hessian(hessian + ridge) - ridge
        step = minimize_quadratic(hessian + ridge, hessian @ coef - gradient, l1, coef) - coef
        decrement = float(step @ (hessian @ step + l2 * step))
        if decrement < (_NEWTON_TOLERANCE if exact else _BFGS_TOLERANCE):
            return coef + step, hessian
        if not exact and decrement > _MAX_STEP_RATIO * previous_decrement:
            hessian = None
            continue
        for halvings in range(_MAX_HALVINGS):
            trial, trial_terms = compute_objective(coef + step)
            if decrement < _NEWTON_TOLERANCE or trial < value - 1e-4 * decrement / 2**halvings:
                break
            step = step / 2
        else:
            if exact:
                return coef, hessian  # the remaining decrease is below the rounding of the loss
            hessian = None
            continue
        coef, value, terms, previous_decrement = coef + step, trial, trial_terms, decrement
        previous_gradient, gradient = gradient, loss.compute_gradient(terms)
        hessian = None if halvings else _apply_bfgs_update(hessian, step, gradient - previous_gradient)
    warnings.warn(f"The fit did not converge in {_MAX_STEPS} steps. Raise alpha.", ConvergenceWarning, 2)
    return coef, loss.compute_hessian(terms)


def _apply_bfgs_update(hessian: FloatArray, step: FloatArray, change: FloatArray) -> FloatArray | None:
    """BFGS's update for a step and the gradient's change along it. None where the loss is not convex."""
    predicted_change = hessian @ step
    if min(change @ step, predicted_change @ step) <= 0:
        return None
    update_vectors = np.array([change, predicted_change])
    return hessian + update_vectors.T @ (update_vectors / [[change @ step], [-predicted_change @ step]])


def _convexify_hessian(hessian: FloatArray) -> FloatArray:
    """The same matrix with its negative eigenvalues mirrored, whatever the columns' units."""
    scale = np.sqrt(np.abs(np.diag(hessian)))
    used = np.ix_(scale > 0, scale > 0)
    units = np.outer(scale, scale)[used]
    eigenvalues, vectors = np.linalg.eigh(hessian[used] / units)
    mirrored = hessian.copy()
    mirrored[used] -= 2 * (vectors * np.minimum(eigenvalues, 0)) @ vectors.T * units
    return mirrored
