"""The trees, against an exhaustive search and against LightGBM."""

import numpy as np
import pandas as pd
import pytest

from icuboost.estimators.boosting import binning, root_histogram
from tests.estimators.boosting.reference import (
    build_projector,
    compute_loss_terms,
    create_booster,
    find_best_partition,
    normalize_leaf_indices,
    predict_raw_scores,
    simulate_sample,
)


def assert_same_trees(first, second, X):
    assert first.n_estimators_ == second.n_estimators_ > 0
    for ours, reference in zip(first.apply(X).T, second.apply(X).T, strict=True):
        np.testing.assert_array_equal(normalize_leaf_indices(ours), normalize_leaf_indices(reference))
    np.testing.assert_allclose(predict_raw_scores(first, X), predict_raw_scores(second, X), atol=1e-9)


@pytest.mark.parametrize(
    ("binary", "rows", "anchor", "weighted"),
    [
        (False, 600, "groups", True),
        (False, 5000, "groups", False),
        (True, 600, "dense", True),
        (True, 5000, "sparse", False),
    ],
)
def test_each_tree_is_the_greedy_one_for_the_anchor_gradient(binary, rows, anchor, weighted):
    X, y, anchor = simulate_sample(rows, binary, anchor, categories=False)
    weight = np.random.default_rng(1).uniform(0.2, 3, rows) if weighted else np.ones(rows)
    model = create_booster(binary, gamma=3, n_estimators=4).fit(X, y, anchor, weight)
    project = build_projector(anchor, weight)
    for score, leaf in zip(model.scores_at(X, range(4)), model.apply(X).T, strict=True):
        _, residual, slope = compute_loss_terms(score, y, binary)
        gradient = weight * (residual + 2 * project(residual) * slope)
        expected = find_best_partition(X.to_numpy(), gradient, weight * slope, depth=3, min_rows=20)
        np.testing.assert_array_equal(normalize_leaf_indices(leaf), normalize_leaf_indices(expected))


# Both growers estimate a probit child's rows from its curvature. LightGBM rounds that estimate bin by bin, so
# the two can disagree about a child that is within a row or two of the limit.
@pytest.mark.parametrize(
    ("binary", "rows", "anchor", "settings"),
    [
        (False, 600, "groups", {}),
        (False, 6000, "groups", {"min_split_gain": 0.1, "n_estimators": 30}),
        (False, 2500, "patients", {"max_depth": 5, "l2": 5.0}),
        (False, 2500, "dense", {"max_depth": 1}),
        (False, 2500, "sparse", {"min_child_samples": 200, "min_split_gain": 5.0}),
        (False, 6000, "groups", {"tail_fraction": 0.4}),
        (True, 600, "groups", {}),
        (True, 6000, "groups", {"min_split_gain": 0.1, "n_estimators": 30}),
        (True, 2500, "patients", {"l2": 5.0}),
        (True, 2500, "sparse", {"min_split_gain": 5.0}),
        (True, 6000, "groups", {"tail_fraction": 0.4}),
    ],
)
def test_both_growers_grow_the_same_trees_on_few_distinct_values(binary, rows, anchor, settings):
    X, y, anchor = simulate_sample(rows, binary, anchor)
    ours, reference = (
        create_booster(binary, gamma=4, grower=grower, **settings).fit(X, y, anchor)
        for grower in ("shallow", "lightgbm")
    )
    assert_same_trees(ours, reference, X)
    np.testing.assert_array_equal(np.sort(ours.forest_.count), np.sort(reference.forest_.count))


@pytest.mark.parametrize(("gamma", "depth"), [(1, 3), (8, 2)])
def test_incremental_and_summed_root_histograms_give_the_same_trees(gamma, depth, monkeypatch):
    X, y, anchor = simulate_sample(5000, coarse=False)
    model = create_booster(False, gamma=gamma, max_depth=depth, n_estimators=150, min_split_gain=1.0)
    [incremental] = model.fit_path(X, y, [gamma], anchor)
    monkeypatch.setattr(root_histogram, "_MIN_ROWS_PER_LEAF", len(y))
    assert_same_trees(incremental, model.fit(X, y, anchor), X)


@pytest.mark.parametrize("binary", [False, True])
def test_summing_only_the_non_mode_values_of_mostly_constant_columns_changes_nothing(binary, monkeypatch):
    X, y, anchor = simulate_sample(4500, binary, coarse=False)
    rng = np.random.default_rng(0)
    mode_values = rng.choice([np.nan, 0.0], 300)
    labs = np.where(
        rng.random((len(y), 300)) < 0.1, y[:, None] + 0.5 * rng.normal(size=(len(y), 300)), mode_values
    )
    X = X.join(pd.DataFrame(np.column_stack([labs, labs[:, :30] > 1])).add_prefix("lab"))
    bins = binning.bin_columns(list(X.select_dtypes("number").to_numpy().T), [], slice(None), 255, threads=1)
    assert (bins.sparse_cells.first_word, len(bins.sparse_cells.row_start)) == (1, 2)
    sparse_model = create_booster(binary, gamma=4, n_estimators=30, n_jobs=2).fit(X, y, anchor)
    monkeypatch.setattr(binning, "_MIN_MODE_FRACTION", 2)
    assert_same_trees(sparse_model, create_booster(binary, gamma=4, n_estimators=30).fit(X, y, anchor), X)
    assert sparse_model.forest_.column.max() > 290


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("anchor", "grower"),
    [("groups", "shallow"), ("patients", "shallow"), ("sparse", "shallow"), ("groups", "lightgbm")],
)
def test_the_model_is_the_same_on_any_number_of_threads(binary, anchor, grower):
    X, y, anchor = simulate_sample(20_001, binary, anchor, coarse=False)
    one, *others = (
        create_booster(binary, grower=grower, n_estimators=5, n_jobs=threads).fit_path(X, y, gammas, anchor)[
            0
        ]
        for threads, gammas in ((1, [4]), (2, [4, 1, 2]), (5, [4]))
    )
    for other in others:
        for ours, reference in zip(one.forest_, other.forest_, strict=True):
            np.testing.assert_array_equal(ours, reference)
        np.testing.assert_array_equal(predict_raw_scores(one, X), predict_raw_scores(other, X))


def test_the_deepest_trees_count_their_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(140_000, 8)).astype(np.float32)
    y = X @ 2.0 ** np.arange(8)
    model = create_booster(False, max_depth=8, n_estimators=2, learning_rate=0.5).fit(X, y)
    assert (model.forest_.n_splits == 255).all()
    np.testing.assert_array_equal(np.bincount(model.apply(X)[:, 1]), model.forest_.count[1])
    np.testing.assert_allclose(model.predict(X), y + (y.mean() - y) / 4, atol=1e-9)


@pytest.mark.parametrize("grower", ["shallow", "lightgbm"])
class TestUnusualColumns:
    def fit_stump(self, X, y, grower):
        return create_booster(False, n_estimators=1, max_depth=1, learning_rate=1.0, grower=grower).fit(X, y)

    @pytest.mark.parametrize("missing_label", [0.0, 1.0])
    def test_missing_values_go_to_the_child_with_the_same_label(self, grower, missing_label):
        X, y = np.repeat([1.0, 2.0, np.nan], 30)[:, None], np.repeat([0.0, 1.0, missing_label], 30)
        assert self.fit_stump(X, y, grower).predict(X) == pytest.approx(y)

    def test_a_split_can_use_missingness_alone(self, grower):
        X, y = np.repeat([1.0, 2.0, np.nan], 30)[:, None], np.repeat([0.0, 0.0, 1.0], 30)
        assert self.fit_stump(X, y, grower).predict([[np.nan], [0.5], [1e300]]) == pytest.approx([1, 0, 0])

    @pytest.mark.parametrize("majority", [0, 1])
    def test_missing_values_absent_from_training_go_to_the_larger_child(self, grower, majority):
        y = np.repeat([majority, 1 - majority], [60, 30])
        assert self.fit_stump(y[:, None] + 5.0, y, grower).predict([[np.nan]]) == pytest.approx([majority])

    def test_levels_are_matched_by_name_and_unseen_ones_count_as_missing(self, grower):
        X = pd.DataFrame({"airway": np.repeat(["mask", "tube", "none"], 30)})
        model = self.fit_stump(X, X["airway"] == "tube", grower)
        new_rows = pd.DataFrame({"airway": pd.Categorical(["tube", "new", None], ["tube", "new"])})
        assert model.predict(new_rows) == pytest.approx([1, 0, 0])

    def test_without_a_split_the_model_is_the_mean(self, grower):
        X, y = np.column_stack([np.ones(50), np.full(50, np.nan)]), np.arange(50.0)
        model = self.fit_stump(X, y, grower)
        assert model.n_estimators_ == 0
        for predictor in (model, model.refit(X, y + 9), model.to_lightgbm()):
            assert predictor.predict(X) == pytest.approx(y.mean())


def test_a_column_may_have_more_levels_than_bins():
    codes = np.repeat(np.arange(600), np.where(np.arange(600) >= 590, 150, 2))
    X, y = pd.DataFrame({"code": [f"c{code:03}" for code in codes]}), np.isin(codes, [591, 599]) * 1.0
    assert create_booster(False, learning_rate=1.0).fit(X, y).predict(X) == pytest.approx(y, abs=1e-9)


@pytest.mark.parametrize("rows", [600, 5000])
@pytest.mark.parametrize(("factor", "shift"), [(2.0**-40, 0), (2.0**40, 0), (1, 1e6)])
def test_the_trees_do_not_depend_on_the_units_of_the_label(rows, factor, shift):
    X, y, anchor = simulate_sample(rows)
    plain, scaled = (
        create_booster(False, gamma=4).fit(X, label, anchor) for label in (y, factor * y + shift)
    )
    np.testing.assert_allclose((scaled.predict(X) - shift) / factor, plain.predict(X), atol=1e-7)


@pytest.mark.parametrize("rows", [600, 5000])
def test_a_perfect_fit_stays_perfect(rows):
    X, _, anchor = simulate_sample(rows)
    y = 0.1 * X["ventilated"].to_numpy()
    model = create_booster(False, gamma=4, learning_rate=1.0, n_estimators=30).fit(X, y, anchor)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)
