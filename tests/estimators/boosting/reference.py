"""Simulated samples, and slow reference implementations of anchor boosting's steps."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import norm

from icuboost.estimators.boosting import AnchorBoostingClassifier, AnchorBoostingRegressor


class Sample(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    anchor: Any


def create_booster(binary, **settings):
    return (AnchorBoostingClassifier if binary else AnchorBoostingRegressor)(**{"n_estimators": 8} | settings)


def simulate_sample(rows=600, binary=False, anchor="groups", categories=True, coarse=True, seed=0):
    """`coarse` columns have so few distinct values that every way of binning them is the same."""
    rng = np.random.default_rng(seed)
    site = rng.integers(4, size=rows)
    values = rng.normal(size=(rows, 5)) + 0.5 * rng.normal(size=(4, 5))[site]
    if coarse:
        values = np.clip(np.round(values * [1, 2, 3, 2, 4]), -4, 4) + 10
    X = pd.DataFrame(values, columns=["hr", "map", "lact", "crea", "noise"])
    centred = (values - values.mean(axis=0)) / values.std(axis=0)
    score = centred[:, 0] + centred[:, 1] * centred[:, 2] + 0.4 * site - 0.6 + 0.7 * rng.normal(size=rows)
    unmeasured = rng.random(rows) < 0.3
    X["lact"] = X["lact"].mask(unmeasured)
    X["crea"] = X["crea"].mask(rng.random(rows) < 0.6)
    X["ventilated"] = (rng.random(rows) < 0.4).astype(float)
    score += 0.8 * unmeasured + 0.5 * X["ventilated"].to_numpy()
    if categories:
        for name, levels in (("ward", 9), ("airway", 3)):
            codes = rng.integers(-1, levels, size=rows)
            X[name] = pd.Categorical.from_codes(codes, [f"{name}{code}" for code in range(levels)])
            score += rng.normal(scale=0.7, size=levels + 1)[codes]
    anchors = {
        "groups": site,
        "patients": np.arange(rows) // 3,
        # Both matrices have a redundant column.
        "dense": np.column_stack([np.ones(rows), np.eye(4)[site], centred[:, 0] + rng.normal(size=rows)]),
        "sparse": sparse.csr_array((rng.random((rows, 5)) < 0.2)[:, [0, 1, 2, 3, 4, 4]], dtype=float),
    }
    return Sample(X, (score > np.median(score)).astype(float) if binary else score, anchors[anchor])


def predict_raw_scores(model, X, **start):
    return getattr(model, "decision_function", model.predict)(X, **start)


def compute_loss_terms(score, y, binary):
    """Each row's loss, and its first two derivatives."""
    if not binary:
        return (score - y) ** 2 / 2, score - y, np.ones(len(y))
    sign = 2 * y - 1
    residual = -sign * norm.pdf(score) / norm.cdf(sign * score)
    return -norm.logcdf(sign * score), residual, residual**2 - score * residual


def build_projector(anchor, weight):
    """The function v → Pv."""
    matrix = anchor.toarray() if sparse.issparse(anchor) else anchor
    matrix = np.eye(matrix.max() + 1)[matrix] if matrix.ndim == 1 else matrix
    solver = np.linalg.pinv(np.sqrt(weight)[:, None] * matrix, rcond=1e-10) * np.sqrt(weight)
    return lambda values: matrix @ (solver @ values)


def compute_anchor_loss(score, y, binary, weight, project, strength):
    """`strength` is γ − 1, or one value per row."""
    loss, residual, _ = compute_loss_terms(score, y, binary)
    return weight @ (loss + strength * project(residual) ** 2 / 2)


def compute_newton_step(function, size, step=1e-3):
    """From zero, with the gradient and Hessian by central differences."""
    perturbations = step * np.eye(size)
    gradient = [(function(a) - function(-a)) / (2 * step) for a in perturbations]
    hessian = [
        [
            (function(a + b) - function(a - b) - function(b - a) + function(-a - b)) / (2 * step) ** 2
            for b in perturbations
        ]
        for a in perturbations
    ]
    return -np.linalg.solve(hessian, gradient)


def find_best_partition(X, gradient, curvature, depth, min_rows):
    """Each row's leaf in the greedy tree on numeric columns, trying every threshold on the raw values."""
    leaf, best, best_mask = np.zeros(len(X), int), gradient.sum() ** 2 / curvature.sum(), None
    for column in X.T if depth else ():
        for threshold in np.unique(column[~np.isnan(column)]):
            for left in (column <= threshold, ~(column > threshold)):
                # The growers count a child's rows by its fraction of the curvature.
                fraction = curvature[left].sum() / curvature.sum()
                if min(fraction, 1 - fraction) * len(X) >= min_rows - 0.5:
                    score = sum(gradient[side].sum() ** 2 / curvature[side].sum() for side in (left, ~left))
                    if score > best:
                        best, best_mask = score, left
    for side_index, side in enumerate(() if best_mask is None else (best_mask, ~best_mask)):
        leaf[side] = (
            2 * find_best_partition(X[side], gradient[side], curvature[side], depth - 1, min_rows)
            + side_index
        )
    return leaf


def normalize_leaf_indices(leaf):
    """Leaves numbered by their first row, so that two numberings can be compared."""
    return pd.factorize(leaf)[0]
