import numpy as np
import pytest
from scipy.special import ndtr

from icuboost.errors import InputError
from tests.estimators.boosting.reference import (
    compute_loss_terms,
    create_booster,
    predict_raw_scores,
    simulate_sample,
)


@pytest.fixture(scope="module", params=[False, True], ids=["squared", "probit"])
def source(request):
    return request.param, create_booster(request.param, gamma=4, n_estimators=20).fit(
        *simulate_sample(binary=request.param)
    )


def test_a_refit_follows_the_formula_and_does_not_mutate_the_source(source):
    binary, model = source
    X, y, _ = simulate_sample(60, binary, seed=1)
    weight, before = np.random.default_rng(0).choice([0, 0.3, 2], len(y)), predict_raw_scores(model, X)
    expected, score = model.forest_.value.copy(), np.full(len(y), model.initial_score_)
    for value, leaf in zip(expected, model.apply(X).T, strict=True):
        _, residual, slope = compute_loss_terms(score, y, binary)
        for leaf_index in np.unique(leaf[weight > 0]):
            step = -(weight * residual)[leaf == leaf_index].sum() / max(
                (weight * slope)[leaf == leaf_index].sum(), 1
            )
            value[leaf_index] = 0.3 * value[leaf_index] + 0.7 * 0.1 * step
        score += value[leaf]
    np.testing.assert_allclose(model.refit(X, y, 0.3, weight).forest_.value, expected, atol=1e-12)
    np.testing.assert_array_equal(predict_raw_scores(model, X), before)


def test_decay_one_returns_the_source_predictions(source):
    binary, model = source
    X, y, _ = simulate_sample(200, binary, seed=1)
    np.testing.assert_array_equal(predict_raw_scores(model.refit(X, y, 1), X), predict_raw_scores(model, X))


def test_refitting_plain_boosting_on_its_own_rows_changes_nothing():
    X, y, _ = simulate_sample(coarse=False)
    model = create_booster(False, n_estimators=50).fit(X, y)
    np.testing.assert_allclose(model.refit(X, y, 0).forest_.value, model.forest_.value, atol=1e-12)


def test_leaves_without_target_rows_keep_their_values(source):
    binary, model = source
    X, y, _ = simulate_sample(binary=binary, seed=1)
    changed = model.refit(X[:1], y[:1], 0).forest_.value != model.forest_.value
    np.testing.assert_array_equal(changed, np.eye(8, dtype=bool)[model.apply(X[:1])[0]])


@pytest.mark.parametrize("rates", [[0.5], [1, 0.8, 0.6, 0.4, 0.2, 0], np.linspace(0, 1, 11)])
def test_a_grid_of_refits_equals_single_ones_and_reads_no_test_label(source, rates):
    binary, model = source
    X, y, _ = simulate_sample(200, binary, seed=1)
    train, test = np.split(np.random.default_rng(0).permutation(200), [141])
    hidden = y.copy()
    hidden[test] = np.nan
    single = [predict_raw_scores(model.refit(X.iloc[train], y[train], rate), X.iloc[test]) for rate in rates]
    grid = model.refitter(X).predictions(hidden, train, test, rates)
    np.testing.assert_allclose(grid, ndtr(single) if binary else single, atol=1e-12)


@pytest.mark.parametrize("rate", [-0.1, 2, np.nan, "0.5"])
def test_an_invalid_decay_rate_is_refused(source, rate):
    binary, model = source
    with pytest.raises(InputError, match="decay_rate must be from 0 to 1"):
        model.refit(*simulate_sample(50, binary)[:2], rate)
