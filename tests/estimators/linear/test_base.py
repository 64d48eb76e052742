import tracemalloc

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from icuboost.errors import InputError
from icuboost.estimators.linear import AnchorProbit, AnchorRegression, LogisticElasticNet, StandardEncoder

ANCHORED = [AnchorRegression(), AnchorProbit()]
MODELS = [*ANCHORED, LogisticElasticNet()]


def simulate_sample(model, rows=300):
    rng = np.random.default_rng(0)
    site = rng.integers(4, size=rows)
    X = rng.normal(size=(rows, 5)) + rng.normal(size=(4, 5))[site]
    y = X[:, 0] - X[:, 1] + site - 1.5 + rng.normal(size=rows)
    return X, (y > 0).astype(int) if is_classifier(model) else y, site


@parametrize_with_checks([*MODELS, AnchorRegression(alpha=0.01), StandardEncoder()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", ANCHORED)
def test_the_anchor_is_routed_through_a_pipeline_and_a_search(model):
    X, y, site = simulate_sample(model)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = Pipeline([("encode", StandardEncoder()), ("model", model)])
        search = GridSearchCV(pipeline, {"model__gamma": [2, 8]}, cv=3, error_score="raise").fit(
            X, y, anchor=site
        )
    direct = clone(model).set_params(gamma=search.best_params_["model__gamma"])
    direct.fit(StandardEncoder().fit_transform(X), y, anchor=site)
    np.testing.assert_array_equal(search.best_estimator_["model"].coef_, direct.coef_)


@pytest.mark.parametrize("model", ANCHORED)
def test_a_path_equals_separate_fits_even_with_a_repeated_column(model):
    X, y, site = simulate_sample(model)
    X = np.column_stack([X, X[:, 0]])
    grid = ParameterGrid({"gamma": [1, 4, 64], "alpha": [0.1, 0.001], "l1_ratio": [0.01, 1]})
    for parameters, fitted in zip(grid, model.fit_path(X, y, grid, anchor=site), strict=True):
        separate = clone(model).set_params(**parameters).fit(X, y, anchor=site)
        assert fitted.get_params() == separate.get_params()
        # A ridge of 1e-9 determines the duplicate columns' difference, so it has only five digits.
        np.testing.assert_allclose(fitted.coef_, separate.coef_, atol=1e-4)
        np.testing.assert_allclose(X @ fitted.coef_, X @ separate.coef_, atol=1e-8)
    with pytest.raises(InputError, match="Did you mean gamma"):
        model.fit_path(X, y, [{"gama": 2}], anchor=site)


@pytest.mark.parametrize("model", ANCHORED)
@pytest.mark.parametrize("as_matrix", [False, True])
def test_integer_weights_equal_repeated_rows(model, as_matrix):
    X, y, site = simulate_sample(model, rows=9000)  # more than one block of rows
    anchor = sparse.csr_array(np.column_stack([site == 1, X[:, 4]])) if as_matrix else site
    weight = np.random.default_rng(1).integers(3, size=9000)
    rows = np.repeat(np.arange(9000), weight)
    model = clone(model).set_params(gamma=8, alpha=0.01)
    repeated = clone(model).fit(X[rows], y[rows], anchor=anchor[rows])
    model.fit(X, y, anchor=anchor, sample_weight=weight)
    np.testing.assert_allclose(
        [*model.coef_, model.intercept_], [*repeated.coef_, repeated.intercept_], atol=1e-9
    )


@pytest.mark.parametrize("model", MODELS)
def test_alpha_max_is_where_the_last_coefficient_vanishes(model):
    X, y, _ = simulate_sample(model)
    alpha = model.alpha_max(X, y)
    above, below = model.fit_path(
        X, y, [{"alpha": alpha * factor, "l1_ratio": 1} for factor in (1.001, 0.999)]
    )
    assert not above.coef_.any()
    assert below.coef_.any()


@pytest.mark.parametrize("model", ANCHORED)
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_fit_and_a_refit_copy_no_table(model, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.standard_normal((40_000, 120), np.float32), order=order)
    y, site = (X[:, 0] + rng.normal(size=40_000) > 0).astype(float), rng.integers(5, size=40_000)
    model = clone(model).set_params(gamma=4, alpha=0.01)
    clone(model).fit(X[:500].copy(order), y[:500], anchor=site[:500])  # loads the compiled code
    tracemalloc.start()
    model.fit(X, y, anchor=site).refit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.9 * X.nbytes
