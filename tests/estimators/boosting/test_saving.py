"""States, and the export to LightGBM."""

import copy
import json
from contextlib import suppress

import lightgbm
import numpy as np
import pytest

from icuboost.errors import InputError
from tests.estimators.boosting.reference import create_booster, predict_raw_scores, simulate_sample


def round_trip_json(state):
    return json.loads(json.dumps(state, default=lambda array: array.tolist()))


def simulate_edge_case_rows(binary):
    X = simulate_sample(300, binary, coarse=False, seed=1).X
    X.loc[::7, "hr"], X.loc[::5, "map"] = np.nan, 0.0
    return X.assign(ward=X["ward"].cat.rename_categories({"ward3": "unseen"}))


@pytest.fixture(scope="module")
def classifier():
    return create_booster(True, gamma=2).fit(*simulate_sample(binary=True))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("settings", [{"max_depth": 5}, {"grower": "lightgbm"}, {"min_split_gain": 1e9}])
def test_a_state_and_a_lightgbm_file_reproduce_the_scores(binary, settings, tmp_path):
    model = create_booster(binary, gamma=np.float64(4), **settings).fit(
        *simulate_sample(2000, binary, coarse=False)
    )
    X = simulate_edge_case_rows(binary)
    restored = type(model).from_state(round_trip_json(model.to_state()))
    np.testing.assert_array_equal(predict_raw_scores(restored, X), predict_raw_scores(model, X))
    np.testing.assert_array_equal(restored.predict(X), model.predict(X))
    assert restored.get_params() == model.get_params()

    restored.to_lightgbm().save_model(tmp_path / "model.txt")
    exported = lightgbm.Booster(model_file=tmp_path / "model.txt")
    np.testing.assert_allclose(exported.predict(X), predict_raw_scores(model, X), atol=1e-12)


def test_contributions_add_up_to_the_score_around_its_training_mean():
    X, y, site = simulate_sample(coarse=False)
    X["constant"] = 1.0
    model = create_booster(False, gamma=2).fit(X, y, site)
    contributions, score = model.contributions(X), model.predict(X)
    np.testing.assert_allclose(contributions.sum(axis=1), score - score.mean(), atol=1e-12)
    assert not contributions[:, -1].any()


@pytest.mark.parametrize("grower", ["shallow", "lightgbm"])
def test_nothing_saved_holds_a_value_of_a_training_row(grower):
    X, y, site = simulate_sample(coarse=False)
    model = create_booster(False, gamma=2, n_estimators=60, min_child_samples=1, grower=grower).fit(
        X, y, site
    )
    text = json.dumps(round_trip_json(model.to_state())) + model.to_lightgbm().model_to_string()
    assert f"{model.initial_score_}"[:12] in text
    values = np.append(X[["hr", "map", "lact", "crea", "noise"]], y)
    assert not [value for value in values[np.isfinite(values)] if f"{abs(value)}"[:12] in text]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_splits", 8),
        ("n_splits", -1),
        ("n_splits", 2**32 + 1),
        ("leaf", 1),
        ("leaf", 256),
        ("column", -1),
        ("column", 8),
        ("column", 0.5),
        ("column", np.nan),
        ("left_levels", -1),
        ("value", np.inf),
        ("count", -1),
    ],
)
def test_an_invalid_index_is_refused(classifier, name, value):
    state = classifier.to_state()
    state["forest"][name] = state["forest"][name].astype(float)
    state["forest"][name].flat[0] = value
    with pytest.raises(InputError, match="damaged"):
        type(classifier).from_state(state)


def test_any_damaged_entry_is_refused_or_harmless(classifier):
    intact, X = round_trip_json(classifier.to_state()), simulate_edge_case_rows(True)[:20]
    keys = [(None, name) for name in intact] + [
        (part, name) for part in ("forest", "settings") for name in intact[part]
    ]
    refused = 0
    for part, name in keys:
        for invalid in (None, "text", -1, np.nan, [], [[0]], {}, 10**30):
            state = copy.deepcopy(intact)
            (state[part] if part else state)[name] = invalid
            refused += 1
            with suppress(InputError):
                scores = type(classifier).from_state(state).decision_function(X)
                refused -= 1
                assert part != "forest"
                assert np.isfinite(scores).all()
    assert refused > 5 * len(keys)


def test_more_leaves_than_a_byte_holds_are_refused(classifier):
    state = classifier.to_state()
    for name, array in state["forest"].items():
        if array.ndim > 1:
            state["forest"][name] = np.pad(array, [(0, 0), (0, 300), (0, 0)][: array.ndim])
    with pytest.raises(InputError, match="308 leaves"):
        type(classifier).from_state(state)
