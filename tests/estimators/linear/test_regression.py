import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet

from benchmarks.linear import fit_ivmodels
from benchmarks.peer_environment import SKIP_REASON, call_in_peer_environment, has_peer_environment
from icuboost.errors import InputError
from icuboost.estimators.linear import AnchorRegression


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    site = rng.integers(4, size=400)
    hidden = rng.normal(size=400) + site
    X = rng.normal(size=(400, 6)) + rng.normal(size=(4, 6))[site] + hidden[:, None] + 3
    return X, X @ [1, -1, 0.5, 0, 0, 0] + hidden + rng.normal(size=400), site


@pytest.mark.parametrize("gamma", [0, 1, 5, 1e6])
def test_slope_of_the_known_example(gamma):
    """Rothenhäusler et al. (2021), Example 2. The tolerance is about three standard errors."""
    rng = np.random.default_rng(0)
    anchor = rng.choice([-1.0, 1.0], size=200_000)
    hidden, noise, other_noise = rng.normal(size=(3, 200_000))
    x = anchor + hidden + noise
    model = AnchorRegression(gamma=gamma).fit(x[:, None], x + 2 * hidden + other_noise, anchor=anchor)
    assert model.coef_[0] == pytest.approx((gamma + 4) / (gamma + 2), abs=0.015)


@pytest.mark.slow
@pytest.mark.skipif(not has_peer_environment(), reason=SKIP_REASON)
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    ("gamma", "alpha", "l1_ratio"), [(4, 0, 0), (16, 0.3, 0), (4, 0.2, 0.5), (64, 0.5, 1)]
)
def test_matches_ivmodels(data, gamma, alpha, l1_ratio, continuous):
    X, y, site = data
    matrix = np.column_stack([site + 5.0, X[:, 5]]) if continuous else np.eye(4)[site][:, 1:]
    ours = AnchorRegression(gamma, alpha, l1_ratio).fit(X, y, anchor=matrix if continuous else site)
    settings = {"gamma": gamma, "alpha": alpha / gamma, "l1_ratio": l1_ratio}  # its loss is ours / γ
    peer_coefficients, peer_predictions = call_in_peer_environment(fit_ivmodels, X, y, matrix, settings)
    # With an L1 penalty the peer's solver stops short of the minimum, so ours must be the lower one.
    np.testing.assert_allclose(ours.coef_, peer_coefficients, atol=5e-3 if l1_ratio else 1e-8)
    span = np.column_stack([matrix, np.ones(400)])

    def compute_objective(coefficients, predictions):
        error = y - predictions
        projected = span @ np.linalg.lstsq(span, error)[0]
        penalty = l1_ratio * np.abs(coefficients).sum() + (1 - l1_ratio) / 2 * coefficients @ coefficients
        return np.mean(error**2 + (gamma - 1) * projected**2) / 2 + alpha * penalty

    excess = compute_objective(peer_coefficients, peer_predictions) - compute_objective(
        ours.coef_, ours.predict(X)
    )
    assert -1e-12 < excess < 1e-4


def test_is_an_elastic_net_on_transformed_rows(data):
    X, y, site = data
    columns = np.column_stack([X, y]) - np.column_stack([X, y]).mean(axis=0)
    columns += (np.sqrt(9) - 1) * np.array([columns[site == k].mean(axis=0) for k in range(4)])[site]
    expected = ElasticNet(0.2, l1_ratio=0.7, tol=1e-14, max_iter=100_000).fit(columns[:, :-1], columns[:, -1])
    model = AnchorRegression(9, 0.2, 0.7).fit(X, y, anchor=sparse.csr_array(np.eye(4)[site]))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)


def test_redundant_and_constant_columns_leave_least_squares_unchanged(data):
    X, y, site = data
    padded = np.column_stack([X * [1e-6, 1, 1, 1, 1, 1e6], X[:, 1], np.full(400, 0.1)])
    model = AnchorRegression(4).fit(padded, y, anchor=site)
    np.testing.assert_allclose(
        model.predict(padded), AnchorRegression(4).fit(X, y, site).predict(X), atol=1e-8
    )
    assert model.coef_[-1] == 0


def test_refit_matches_its_closed_form(data):
    X, y, site = data
    source = AnchorRegression(4, 0.01).fit(X[:300], y[:300], anchor=site[:300])
    before = source.coef_.copy()
    local_X, local_y = X[300:], y[300:] + 2 - X[300:, 3]
    refitted = source.refit(local_X, local_y, alpha=0.7)

    centred = local_X - local_X.mean(axis=0)
    coef = np.linalg.solve(
        centred.T @ centred / 100 + 0.7 * np.eye(6), centred.T @ local_y / 100 + 0.7 * before
    )
    np.testing.assert_allclose(refitted.coef_, coef, atol=1e-10)
    assert refitted.intercept_ == pytest.approx(local_y.mean() - local_X.mean(axis=0) @ coef)
    np.testing.assert_array_equal(source.coef_, before)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"gamma": 2}, {}, "without an anchor"),
        ({"gamma": -1}, {}, "gamma must be"),
        ({"gamma": np.nan}, {}, "gamma must be"),
        ({"alpha": -1}, {}, "alpha must be"),
        ({"l1_ratio": 2}, {}, "l1_ratio must be"),
        ({}, {"anchor": [1, 2]}, "shape"),
        ({}, {"sample_weight": -np.ones(400)}, "negative"),
    ],
)
def test_invalid_inputs_are_refused(data, settings, arguments, message):
    with pytest.raises(InputError, match=message):
        AnchorRegression(**settings).fit(*data[:2], **arguments)
