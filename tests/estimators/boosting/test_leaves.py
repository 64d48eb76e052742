"""The joint leaf step, against finite differences of the loss as the paper defines it."""

import numpy as np
import pytest

from icuboost.estimators.boosting.cvar import compute_tail_weights
from tests.estimators.boosting.reference import (
    build_projector,
    compute_anchor_loss,
    compute_loss_terms,
    compute_newton_step,
    create_booster,
    simulate_sample,
)


def assert_newton_steps(model, X, y, binary, weight, project, compute_strength):
    for tree, score in enumerate(model.scores_at(X, range(model.n_estimators))):
        leaf, strength = model.apply(X)[:, tree], compute_strength(score)

        def compute_loss(step, score=score, leaf=leaf, strength=strength):
            return (
                compute_anchor_loss(score + step[leaf], y, binary, weight, project, strength)
                + model.l2 * step @ step / 2
            )

        expected = model.learning_rate * compute_newton_step(compute_loss, leaf.max() + 1)
        # Central differences of step 0.001 err by about its square.
        np.testing.assert_allclose(model.forest_.value[tree, : len(expected)], expected, atol=1e-5)


@pytest.mark.parametrize("anchor", ["groups", "patients", "dense", "sparse"])
@pytest.mark.parametrize(("binary", "gamma", "l2"), [(False, 9, 0.0), (False, 0.5, 20.0), (True, 2, 3.0)])
def test_leaf_values_are_the_newton_step_of_the_anchor_loss(binary, gamma, l2, anchor):
    X, y, anchor = simulate_sample(450, binary, anchor)
    weight = np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = create_booster(binary, gamma=gamma, l2=l2, n_estimators=2, max_depth=2).fit(X, y, anchor, weight)
    project = build_projector(anchor, weight)
    assert_newton_steps(model, X, y, binary, weight, project, lambda _: gamma - 1)
    losses = [
        compute_anchor_loss(score, y, binary, weight, project, gamma - 1)
        for score in model.scores_at(X, range(3))
    ]
    np.testing.assert_allclose(model.training_loss_, losses / weight.sum(), rtol=1e-10)


@pytest.mark.parametrize("anchor", ["groups", "patients", "dense"])
def test_a_full_step_is_the_anchor_regression_on_the_leaves(anchor):
    X, y, anchor = simulate_sample(4500, anchor=anchor)
    model = create_booster(False, gamma=16, n_estimators=1, learning_rate=1.0).fit(X, y, anchor)
    leaves = np.eye(8)[model.apply(X)[:, 0]]
    if anchor.ndim == 1:
        sizes = np.bincount(anchor)

        def project(values):
            return (np.bincount(anchor, values) / sizes)[anchor]
    else:
        project = build_projector(anchor, np.ones(len(y)))
    *columns, target = (values + (4 - 1) * project(values) for values in (*leaves.T, y))
    np.testing.assert_allclose(model.predict(X), leaves @ np.linalg.lstsq(np.transpose(columns), target)[0])


@pytest.mark.parametrize("anchor", ["groups", "dense"])
@pytest.mark.parametrize("binary", [False, True])
def test_cvar_penalises_the_rows_with_the_largest_projected_residuals(binary, anchor):
    X, y, anchor = simulate_sample(400, binary, anchor)
    model = create_booster(binary, gamma=3, tail_fraction=0.3, n_estimators=3, max_depth=2).fit(X, y, anchor)
    weight = np.ones(len(y))
    project = build_projector(anchor, weight)

    def compute_strength(score):
        size = np.round(project(compute_loss_terms(score, y, binary)[1]) ** 2, 12)
        larger, tied = (size > size[:, None]).sum(axis=1), (size == size[:, None]).sum(axis=1)
        tail = np.clip((0.3 * len(y) - larger) / tied, 0, 1) / 0.3
        return 2 * tail if binary else 3 * tail - 1

    assert_newton_steps(model, X, y, binary, weight, project, compute_strength)


def test_ties_split_the_remaining_tail_mass():
    weights = compute_tail_weights(np.array([9.0, 4, 4, 1, 20]), np.array([1.0, 2, 2, 3, 0]), fraction=0.25)
    assert weights[:4] == pytest.approx([4, 1, 1, 0])


@pytest.mark.parametrize("anchor", ["groups", "patients", "dense"])
@pytest.mark.parametrize(("gamma", "learning_rate"), [(64, 0.1), (1000, 0.1), (1000, 1.0)])
def test_the_probit_loss_never_rises(gamma, learning_rate, anchor):
    X, y, anchor = simulate_sample(900, True, anchor, coarse=False)
    model = create_booster(True, gamma=gamma, n_estimators=100, learning_rate=learning_rate).fit(X, y, anchor)
    weight = np.ones(len(y))
    project = build_projector(anchor, weight)
    losses = [
        compute_anchor_loss(score, y, True, weight, project, gamma - 1)
        for score in model.scores_at(X, range(101))
    ]
    assert model.n_estimators_ == 100
    assert (np.diff(losses) <= 1e-9).all()
    assert losses[-1] < losses[10] < losses[0]


def test_probit_is_finite_with_separable_classes_and_extreme_initial_scores():
    X, _, anchor = simulate_sample()
    y = X["ventilated"].to_numpy()
    start = np.where(np.arange(len(y)) < 5, 300 * (1 - 2 * y), 0)
    model = create_booster(True, gamma=2, n_estimators=200, learning_rate=1.0).fit(
        X, y, anchor, init_score=start
    )
    assert np.isfinite(model.decision_function(X, start)).all()
    assert model.training_loss_[-1] < model.training_loss_[0]
    certain = create_booster(True, gamma=2, n_estimators=200, learning_rate=1.0).fit(X, y, anchor)
    assert certain.predict_proba(X)[:, 1] == pytest.approx(y, abs=1e-4)


def test_gamma_zero_ignores_the_levels_of_the_groups():
    X, y, site = simulate_sample()
    plain, shifted = (
        create_booster(False, gamma=0).fit(X, label, site).predict(X) for label in (y, y + 5 * site)
    )
    assert np.ptp(shifted - plain) < 1e-6


def test_a_large_gamma_equalises_the_groups_mean_residuals():
    X, y, site = simulate_sample(2000)
    unanchored, anchored = create_booster(False, n_estimators=60).fit_path(X, y, [1, 100], site)
    spread = [np.abs(np.bincount(site, y - model.predict(X))).max() for model in (unanchored, anchored)]
    assert spread[1] < spread[0] / 4
