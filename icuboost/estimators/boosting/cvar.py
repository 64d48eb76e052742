"""The CVaR option: penalise only the fraction of the rows where (Pr)² is largest."""

import numpy as np
from scipy import sparse

from icuboost.arrays import FloatArray
from icuboost.estimators.boosting.losses import Loss
from icuboost.estimators.boosting.penalty import AnchorPenalty, divide_by_group_weight
from icuboost.estimators.projection import GroupProjection, MatrixProjection, Projection

_TIE_TOLERANCE = 1e-9  # values this close, relatively, differ by rounding only


def compute_tail_weights(values: FloatArray, mass: FloatArray, fraction: float) -> FloatArray:
    """1/fraction for the largest values that hold this fraction of the mass, else 0. Ties share the rest."""
    tail_mass = fraction * mass.sum()
    order = np.argsort(-values)
    order = order[mass[order] > 0]
    boundary = values[order[min(int(np.searchsorted(np.cumsum(mass[order]), tail_mass)), len(order) - 1)]]
    tied = np.abs(values - boundary) <= _TIE_TOLERANCE * boundary
    above = (values > boundary) & ~tied
    return (above + tied * (tail_mass - mass[above].sum()) / mass[tied].sum()) / fraction


def update_cvar_strengths(
    penalty: AnchorPenalty, projection: Projection | None, loss: Loss, gamma: float, fraction: float
) -> None:
    """Set the penalty's strengths from the tail of its current residuals."""
    if isinstance(projection, GroupProjection):
        mean = divide_by_group_weight(penalty.residual, projection)
        tail = compute_tail_weights(mean**2, projection.group_weight, fraction)
        penalty.strength[:] = divide_by_group_weight(loss.compute_strength(gamma, tail), projection)
    elif isinstance(projection, MatrixProjection):
        matrix, basis = projection.matrix, penalty.basis
        projected = matrix @ (penalty.residual @ basis)
        weight = np.ones(len(projected)) if projection.weight is None else projection.weight
        kappa = loss.compute_strength(gamma, compute_tail_weights(projected**2, weight, fraction))
        # In the eigenvectors of QᵀW·diag(κ)·Q, the penalty is again a weighted sum of squares.
        gram = matrix.T @ (sparse.diags_array(weight * kappa) @ matrix)
        penalty.strength[:], rotation = np.linalg.eigh(basis @ gram @ basis.T)
        basis[:] = rotation.T @ basis
