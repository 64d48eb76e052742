import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from icuboost.errors import InputError
from icuboost.estimators.projection import MAX_ANCHOR_COLUMNS, GroupProjection, build_projection


def build_projection_matrix(matrix, weight):
    weight = np.ones(len(matrix)) if weight is None else weight
    return matrix @ np.linalg.pinv(matrix.T * weight @ matrix, rcond=1e-10) @ matrix.T * weight


@given(st.integers(0, 10_000), st.sampled_from(["labels", "dense", "sparse", "frame"]), st.booleans())
def test_agrees_with_the_explicit_matrix(seed, form, weighted):
    rng = np.random.default_rng(seed)
    group, leaf = rng.integers(4, size=40), rng.integers(3, size=40)
    values, scale = rng.normal(size=(2, 40))
    weight = rng.integers(3, size=40) * (group != 0) * 0.7 if weighted else None
    matrix = np.eye(4)[group]
    if form != "labels":
        matrix = np.column_stack([matrix, np.ones(40), np.zeros(40), rng.normal(size=40)])
    forms = {"dense": matrix, "sparse": sparse.coo_matrix(matrix), "frame": pd.DataFrame(matrix)}
    projection = build_projection(forms.get(form, np.array(list("abcd"))[group]), 40, weight)

    w = np.ones(40) if weight is None else weight
    expected = build_projection_matrix(matrix, weight)
    np.testing.assert_allclose(w * projection.project_values(values), w * (expected @ values), atol=1e-9)
    assert projection.rank == round(np.trace(expected))
    for factor in (scale, None):
        scaled = np.eye(3)[leaf] * (1 if factor is None else factor[:, None])
        coupling = projection.compute_leaf_coordinates(leaf.astype(np.uint8), 3, factor)
        np.testing.assert_allclose(coupling.T @ coupling, scaled.T * w @ expected @ scaled, atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scale_and_offset_do_not_change_the_span(form):
    rng = np.random.default_rng(0)
    t, values = rng.integers(-5, 6, size=500).astype(float), rng.normal(size=500)
    year = 2010 + t
    ill_conditioned = np.column_stack([np.full(500, 1e-9), year, 1e8 * year**2, 3 * year + 1])
    projection = build_projection(form(ill_conditioned), 500)
    assert projection.rank == 3
    # The columns' condition number is about 1e6, which leaves ten digits.
    expected = build_projection_matrix(np.column_stack([t**0, t, t**2]), None) @ values
    np.testing.assert_allclose(projection.project_values(values), expected, atol=1e-7)


def test_single_precision_rounding_adds_no_direction():
    fractions = np.random.default_rng(0).dirichlet(np.ones(3), size=200)
    assert build_projection(np.column_stack([fractions, np.ones(200)]).astype(np.float32), 200).rank == 3


def test_an_anchor_of_zeros_projects_to_zero():
    projection = build_projection(sparse.csr_array((5, 3)), 5)
    assert projection.rank == 0
    assert not projection.project_values(np.ones(5)).any()


def test_many_sparse_levels_are_groups():
    assert isinstance(build_projection(sparse.eye_array(300_000), 300_000), GroupProjection)


def test_sparse_anchors_stay_sparse():
    rows = 200_000
    anchor = sparse.random_array((rows, 400), density=0.005, rng=0, format="csr")
    tracemalloc.start()
    build_projection(anchor, rows, np.ones(rows)).project_values(np.ones(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 400 * 8 / 20


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "a"],
        [7.0, 2.0, 7.0],
        [True, False, True],
        pd.Categorical(["x", "y", "x"], categories=["unused", "x", "y"]),
        pd.Series([("a", 1), ("a", 2), ("a", 1)], index=[9, 8, 7]),
        pd.Series(pd.to_datetime(["2020", "2021", "2020"])),
    ],
)
def test_labels_of_any_type(labels):
    np.testing.assert_allclose(build_projection(labels, 3).project_values(np.array([1.0, 5, 3])), [2, 5, 2])


@pytest.mark.parametrize(
    ("anchor", "message"),
    [
        (["a", None, "b"], "no label in 1 rows"),
        (["a", np.nan, "b"], "no label in 1 rows"),
        ([1.0, np.nan, 2.0], "no label in 1 rows"),
        ([0.3, 1.2, 2.0], "reshape"),
        ([1, 2], "shape"),
        ("site", "shape"),
        ([[1.0], [np.inf], [0.0]], "infinite"),
        (pd.DataFrame({"ward": list("abc")}), "numeric"),
        (sparse.csr_array((3, MAX_ANCHOR_COLUMNS + 1)), "limit"),
    ],
)
def test_invalid_inputs_are_refused(anchor, message):
    with pytest.raises(InputError, match=message):
        build_projection(anchor, 3)
