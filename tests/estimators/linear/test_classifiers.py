import numpy as np
import pytest
from scipy import optimize
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from icuboost.errors import InputError
from icuboost.estimators.linear import AnchorProbit, LogisticElasticNet
from icuboost.estimators.linear.design import DesignMatrix
from icuboost.estimators.linear.newton import BinaryLoss, compute_logistic_terms
from icuboost.estimators.probit import compute_probit_terms
from icuboost.estimators.projection import build_projection


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    site = rng.integers(5, size=500)
    X = rng.normal(size=(500, 3)) + rng.normal(size=(5, 3))[site]
    return X, (X @ [1, -0.5, 0] + rng.normal(size=5)[site] + rng.normal(size=500) > 0.5).astype(int), site


def compute_anchor_loss(score, y, site, gamma):
    sign = 2 * y - 1
    residual = np.exp(norm.logpdf(score) - norm.logcdf(sign * score)) * sign
    penalty = (np.bincount(site, residual) ** 2 / np.bincount(site)).sum()
    return (-norm.logcdf(sign * score).sum() + (gamma - 1) / 2 * penalty) / len(y)


@pytest.mark.parametrize("row_terms", [compute_probit_terms, compute_logistic_terms])
@pytest.mark.parametrize("gamma", [0.5, 1, 40])
def test_derivatives_match_finite_differences(data, row_terms, gamma):
    X, y, site = data
    weight = np.random.default_rng(0).uniform(size=500)
    loss = BinaryLoss(DesignMatrix(X, weight), y, 0.3, row_terms, build_projection(site, 500, weight), gamma)
    coef, steps = np.array([0.5, 1.0, -2.0, 1.5]), 1e-5 * np.eye(4)

    def compute_differences(function):
        return np.array([(function(coef + step) - function(coef - step)) / 2e-5 for step in steps])

    gradient, hessian = (
        loss.compute_gradient(loss.compute_loss(coef)[1]),
        loss.compute_hessian(loss.compute_loss(coef)[1]),
    )
    np.testing.assert_allclose(
        gradient, compute_differences(lambda point: loss.compute_loss(point)[0]), rtol=1e-6, atol=1e-8
    )
    np.testing.assert_allclose(
        hessian,
        compute_differences(lambda point: loss.compute_gradient(loss.compute_loss(point)[1])),
        rtol=1e-6,
        atol=1e-8,
    )


@pytest.mark.parametrize("gamma", [0.5, 1, 4, 64, 1000])
def test_probit_reaches_the_minimum_of_a_general_optimiser(data, gamma):
    X, y, site = data

    def compute_objective(coef):
        score = X @ coef[:3] + coef[3]
        return compute_anchor_loss(score, y, site, gamma) + 0.01 * (
            np.abs(coef[:3]).sum() + coef[:3] @ coef[:3] / 2
        )

    model = AnchorProbit(gamma, alpha=0.02, l1_ratio=0.5).fit(X, y, anchor=site)
    best = optimize.minimize(compute_objective, np.full(4, 0.1), method="Nelder-Mead", tol=1e-7)
    assert compute_objective(np.append(model.coef_, model.intercept_)) == pytest.approx(best.fun, abs=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_a_large_gamma_never_ends_above_its_start_on_rare_events(seed):
    rng = np.random.default_rng(seed)
    site, X = rng.integers(30, size=300), rng.standard_t(2, size=(300, 8))
    y = (X[:, 0] + 2 * rng.normal(size=30)[site] > 3).astype(int)
    start, end = AnchorProbit().fit_path(X, y, [{"gamma": 1}, {"gamma": 1000}], anchor=site)
    assert compute_anchor_loss(end.decision_function(X), y, site, 1000) < compute_anchor_loss(
        start.decision_function(X), y, site, 1000
    )


def test_logistic_matches_scikit_learn(data):
    X, y, _ = data
    expected = LogisticRegression(
        alpha=500 * 0.05, l1_ratio=0.6, solver="saga", tol=1e-10, max_iter=10_000
    ).fit(X, y)
    model = LogisticElasticNet(alpha=0.05, l1_ratio=0.6).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("model", [AnchorProbit(), LogisticElasticNet()])
def test_refit_minimises_the_loss_around_the_source(data, model):
    X, y, site = data
    source = model.fit(X[site > 1], y[site > 1])
    X, y = X[site <= 1], y[site <= 1]

    def compute_objective(coef):
        likelihood = source.apply_inverse_link((2 * y - 1) * (X @ coef[:3] + coef[3]))
        return -np.log(likelihood).mean() + 0.3 / 2 * np.sum((coef[:3] - source.coef_) ** 2)

    refitted = source.refit(X, y, alpha=0.3)
    best = optimize.minimize(compute_objective, np.zeros(4), tol=1e-9).x
    np.testing.assert_allclose(np.append(refitted.coef_, refitted.intercept_), best, atol=1e-5)
    with pytest.raises(InputError, match="one class"):
        source.refit(X, np.zeros(len(X), int))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [AnchorProbit(), LogisticElasticNet()])
def test_separable_classes_give_a_finite_model(data, model):
    X = data[0]
    y = np.where(X[:, 0] > 0, "died", "alive")
    np.testing.assert_array_equal(model.fit(X, y).predict(X), y)
    assert np.isfinite(model.coef_).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
def test_a_path_ends_at_stationary_points_on_few_rows_with_duplicate_columns(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(15, 200)
    X, site = rng.standard_t(3, size=(rows, 30)), rng.integers(4, size=rows)
    X = np.column_stack([X, X[:, :5]])
    noisy = X[:, 0] + site / 2 + rng.normal(size=rows)
    y = (noisy > np.quantile(noisy, 0.85)).astype(float)
    grid = [{"gamma": gamma, "alpha": 10.0**-k, "l1_ratio": 1} for gamma in (1, 64) for k in range(5)]
    design, projection = DesignMatrix(X), build_projection(site, rows)
    for model in AnchorProbit().fit_path(X, y, grid, anchor=site):
        loss = BinaryLoss(design, y, 0.0, compute_probit_terms, projection, model.gamma)
        gradient = loss.compute_gradient(compute_probit_terms(model.decision_function(X), y))
        violation = np.abs(gradient[:-1] + model.alpha * np.sign(model.coef_)) - model.alpha * (
            model.coef_ == 0
        )
        # A fit may end when its step gains 1e-11, which leaves a gradient of about the square root.
        assert max(violation.max(), abs(gradient[-1])) < 3e-5
