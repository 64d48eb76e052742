"""The linear grid against `ivmodels`: 17 γ × 13 λ × 6 left-out environments, on 300,000 × 100 rows.

The peer would need far too long. Six of its fits are timed, one per fold and spread over both grids, and its
time is their mean times the grid's size. Both sides are scored on those six settings, by the geometric
mean of the held-out MSE, so that the large errors at a large λ hide no difference in the others.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean

from benchmarks.case import BenchmarkConfig, BenchmarkResult, Case, time_call

ROW_COUNT, COLUMN_COUNT, ENVIRONMENT_COUNT = 300_000, 100, 6
L1_RATIO = 0.5
GAMMAS = 2 ** (np.arange(17) / 2)
LAMBDA_RATIOS = 10 ** (-np.arange(13) / 2)
SAMPLED_GRID_INDEXES = (
    (0, 6),
    (3, 12),
    (6, 2),
    (10, 10),
    (13, 0),
    (16, 6),
)  # per fold: indices of γ and of λ


class RegressionData(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    environment: np.ndarray
    alphas: np.ndarray


def _simulate_data() -> RegressionData:
    """Correlated columns that shift between environments, and a hidden confounder."""
    rng = np.random.default_rng(0)
    environment = rng.integers(ENVIRONMENT_COUNT, size=ROW_COUNT)
    hidden = rng.normal(size=ROW_COUNT) + 0.5 * rng.normal(size=ENVIRONMENT_COUNT)[environment]
    X = rng.normal(size=(ROW_COUNT, COLUMN_COUNT))
    X += np.outer(hidden, rng.normal(0, 0.5, COLUMN_COUNT))
    X += rng.normal(0, 0.3, (ENVIRONMENT_COUNT, COLUMN_COUNT))[environment]
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    y = X[:, :20] @ rng.normal(size=20) + hidden + rng.normal(size=ROW_COUNT)
    return RegressionData(X, y, environment, np.abs(X.T @ y).max() / ROW_COUNT * LAMBDA_RATIOS)


def _compute_held_out_mse(model: object, data: RegressionData, fold: int) -> float:
    rows = data.environment == fold
    return float(np.mean((data.y[rows] - model.predict(data.X[rows])) ** 2))  # type: ignore[attr-defined]


def time_icuboost(config: BenchmarkConfig) -> BenchmarkResult:
    from icuboost import AnchorRegression

    data, model = _simulate_data(), AnchorRegression(l1_ratio=L1_RATIO)
    grid = [{"gamma": gamma, "alpha": alpha} for gamma in GAMMAS for alpha in data.alphas]

    def time_path(rows: np.ndarray) -> tuple[float, list[AnchorRegression]]:
        return time_call(
            partial(model.fit_path, data.X[rows], data.y[rows], grid, anchor=data.environment[rows])
        )

    time_path(np.arange(1000))
    times, paths = zip(
        *(time_path(data.environment != fold) for fold in range(ENVIRONMENT_COUNT)), strict=True
    )
    sampled = [
        path[gamma * len(data.alphas) + alpha]
        for path, (gamma, alpha) in zip(paths, SAMPLED_GRID_INDEXES, strict=True)
    ]
    return BenchmarkResult(
        sum(times), gmean([_compute_held_out_mse(fitted, data, fold) for fold, fitted in enumerate(sampled)])
    )


def fit_ivmodels(
    X: np.ndarray, y: np.ndarray, Z: np.ndarray, settings: dict
) -> tuple[np.ndarray, np.ndarray]:
    """The peer's coefficients and its predictions for X, for the parity tests."""
    from ivmodels.models.anchor_regression import AnchorRegression

    model = AnchorRegression(**settings).fit(X, y, Z=Z)
    return model.coef_, model.predict(X)


def time_ivmodels(config: BenchmarkConfig) -> BenchmarkResult:
    from ivmodels.models.anchor_regression import AnchorRegression

    data, times, scores = _simulate_data(), [], []
    for fold, (gamma, alpha) in enumerate(SAMPLED_GRID_INDEXES):
        rows = data.environment != fold
        dummies = np.delete(np.eye(ENVIRONMENT_COUNT), fold, axis=1)[data.environment[rows], 1:]
        # The peer divides its loss by γ.
        model = AnchorRegression(
            gamma=GAMMAS[gamma], alpha=data.alphas[alpha] / GAMMAS[gamma], l1_ratio=L1_RATIO
        )
        times.append(time_call(partial(model.fit, data.X[rows], data.y[rows], Z=dummies))[0])
        scores.append(_compute_held_out_mse(model, data, fold))
    return BenchmarkResult(
        np.mean(times) * len(GAMMAS) * len(LAMBDA_RATIOS) * ENVIRONMENT_COUNT, gmean(scores)
    )


CASES = [
    Case(
        name="linear_grid",
        title="Linear grid, 300k × 100: 17 γ × 13 λ × 6 folds (peer: scaled up from 6 of its 1,326 fits)",
        ours=time_icuboost,
        peer=time_ivmodels,
        peer_name="ivmodels",
        target=100,
        tolerance=0.001,
        needs_peer_environment=True,
    )
]
