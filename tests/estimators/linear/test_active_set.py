import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from icuboost.estimators.linear.active_set import minimize_quadratic


@settings(max_examples=200)
@given(st.integers(0, 10_000), st.sampled_from([5, 200]), st.sampled_from([1e-6, 1e-2, 0.5]))
def test_optimality_conditions_hold_from_any_start(seed, rows, strength):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 20)) + 1e-3 * rng.normal(size=(rows, 20))
    X[:, 1], X[:, 2] = X[:, 0], 0
    X *= 10.0 ** rng.integers(-1, 2, size=20)
    gram = X.T @ X / rows
    hessian, linear = gram + 1e-9 * np.diag(np.diag(gram)), X.T @ rng.normal(size=rows) / rows
    l1 = np.append(np.full(19, strength), 0)

    cold = minimize_quadratic(hessian, linear, l1, np.zeros(20))
    warm = minimize_quadratic(hessian, linear, l1, rng.normal(size=20))
    for coef in (cold, warm):
        descent = linear - hessian @ coef
        np.testing.assert_allclose(descent[coef != 0], (l1 * np.sign(coef))[coef != 0], atol=1e-8)
        assert (np.abs(descent) <= l1 + 1e-8).all()
        assert coef[2] == 0
    np.testing.assert_allclose(X @ warm, X @ cold, atol=1e-6)
