"""The compiled steps one by one, against NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.estimators.boosting import binning, histogram
from tests.estimators.boosting.reference import create_booster, simulate_sample


def decode_bins(bins):
    """Each feature's bin in each row."""
    codes = bins.words.view(np.uint8).reshape(*bins.words.shape, 8)
    return [
        table[codes[byte // 8, :, byte % 8]]
        for byte, table in zip(bins.features["byte"], bins.bin_of_code, strict=True)
    ]


@given(
    seed=st.integers(0, 999),
    rows=st.integers(1, 700),
    max_bin=st.sampled_from([3, 16, 255]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_every_value_lies_in_its_bin(seed, rows, max_bin, dtype):
    rng = np.random.default_rng(seed)
    X = [np.round(rng.normal(size=rows) * spread).astype(dtype) / 7 for spread in [0.1, 0.5, 1, 3, 1e4] * 4]
    X.append(np.where(rng.random(rows) < 0.5, dtype(1), np.nextafter(dtype(1), dtype(2))))
    for column in X:
        column[rng.random(rows) < rng.choice([0, 0.3, 0.95])] = np.nan
    selection = np.flatnonzero(rng.random(rows) < 0.8) if seed % 2 and rows > 20 else slice(None)
    bins = binning.bin_columns(X, [], selection, max_bin, threads=1)
    for feature, edges, actual in zip(bins.features, bins.edges, decode_bins(bins), strict=True):
        values = X[feature["column"]][selection].astype(float)
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges[1:], values))
        np.testing.assert_array_equal(actual, expected)
        assert actual.max() < feature["bins"] <= max_bin
        assert feature["has_missing"] == np.isnan(values).any()


def test_bins_are_of_about_equal_size_and_a_frequent_value_takes_only_one():
    values = np.random.default_rng(0).normal(size=30_000)
    values[:20_000] = 0.3
    [actual] = decode_bins(binning.bin_columns([values], [], slice(None), 51, threads=2))
    sizes = np.sort(np.bincount(actual)[1:])
    assert len(sizes) == 50
    assert 20_000 <= sizes[-1] < 20_100
    assert 100 < sizes[0] <= sizes[-2] < 310


def test_a_value_that_the_sample_for_the_edges_misses_is_still_binned(monkeypatch):
    monkeypatch.setattr(binning, "_SAMPLE_ROWS", 50)
    values = np.append(np.arange(5000.0), [np.nan, -1e30, 1e30])
    bins = binning.bin_columns([values], [], slice(None), 255, threads=1)
    assert decode_bins(bins)[0][-3:].tolist() == [0, 1, bins.features["bins"][0] - 1]


@numba.njit
def build_leaf_histogram(words, leaf, leaf_index, gradient, curvature, scales, row_indices, cells, sums):
    rows = row_indices[: histogram.list_rows(leaf, leaf_index, row_indices)]
    histogram.pack_rows(gradient, curvature, scales, rows, cells)
    histogram.add_rows(words, 8, rows, cells, 0, sums)


@pytest.mark.parametrize(("rows", "leaves"), [(1, 1), (63, 2), (64, 1), (1000, 256)])
def test_a_histogram_holds_the_rounded_sums_of_one_leaf(rows, leaves):
    rng = np.random.default_rng(0)
    codes, leaf = (
        rng.integers(256, size=(rows, 8), dtype=np.uint8),
        rng.integers(leaves, size=rows, dtype=np.uint8),
    )
    values = np.array([rng.normal(size=rows), rng.random(rows)])
    scales = np.array([histogram.compute_scale(np.abs(row_values).sum(), rows) for row_values in values])
    buffers, sums = (np.empty(rows + 1, np.uint16), np.empty(rows, np.int64)), np.zeros(2048, np.int64)
    build_leaf_histogram(codes.view(np.uint64)[:, 0], leaf, int(leaf.max()), *values, scales, *buffers, sums)
    rounded = np.rint(values * scales[:, None])
    assert (np.abs(rounded).sum(axis=1) > 2**29).all()
    for actual, row_values in zip(
        (sums >> 32, sums & 2**32 - 1), rounded * (leaf == leaf.max()), strict=True
    ):
        np.testing.assert_array_equal(
            actual.reshape(8, 256), [np.bincount(code, row_values, 256) for code in codes.T]
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_predictions_follow_the_splits_row_by_row(dtype):
    X, y, _ = simulate_sample(4700, coarse=False)
    model = create_booster(False, max_depth=4, n_estimators=4).fit(X, y)
    forest = model.forest_
    X = X.astype(dict.fromkeys(X.select_dtypes("number"), dtype))
    # Values on and beside a threshold, where rounding would show.
    for row, (column, threshold) in enumerate(zip(forest.column.flat, forest.threshold.flat, strict=True)):
        if np.isfinite(threshold) and threshold:
            X.iloc[3 * row : 3 * row + 3, column] = np.nextafter(
                dtype(threshold), dtype([-np.inf, threshold, np.inf])
            )
    values = np.array(model.columns_.read_columns(model, X), np.float64).T

    def traverse_tree(row, tree):
        leaf = 0
        for split in range(forest.n_splits[tree]):
            value, threshold = row[forest.column[tree, split]], forest.threshold[tree, split]
            if np.isnan(value):
                left = forest.missing_left[tree, split]
            elif np.isnan(threshold):
                left = forest.left_levels[tree, split, 0] >> int(value) & 1
            else:
                left = value <= threshold
            leaf = split + 1 if forest.leaf[tree, split] == leaf and not left else leaf
        return leaf

    rows = np.r_[:200, 200:4700:17]
    expected = np.array([[traverse_tree(row, tree) for tree in range(4)] for row in values[rows]])
    np.testing.assert_array_equal(model.apply(X)[rows], expected)
    np.testing.assert_allclose(
        model.predict(X)[rows], y.mean() + forest.value[range(4), expected].sum(axis=1)
    )


@numba.njit
def add_listed_rows(words, used, rows, cells, sums):
    histogram.add_rows(words, used, rows, cells, 0, sums)


@pytest.mark.parametrize("used", [1, 4, 5, 8])
@pytest.mark.parametrize("count", range(7))
def test_each_listed_row_is_added_once_however_short_the_list(count, used):
    rng = np.random.default_rng(count)
    codes, sums = rng.integers(256, size=(20, 8), dtype=np.uint8), np.zeros((8, 256), np.int64)
    rows, cells = rng.permutation(20)[:count].astype(np.uint16), 10 ** np.arange(count)
    add_listed_rows(codes.view(np.uint64)[:, 0], used, rows, cells, sums.reshape(-1))
    for byte in range(used):
        np.testing.assert_array_equal(sums[byte], np.bincount(codes[rows, byte], cells, 256))
