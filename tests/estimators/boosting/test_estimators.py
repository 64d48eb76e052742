import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import ndtr, ndtri
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from icuboost.errors import InputError
from icuboost.estimators.boosting import training
from tests.estimators.boosting.reference import (
    compute_loss_terms,
    create_booster,
    predict_raw_scores,
    simulate_sample,
)

both_losses = pytest.mark.parametrize("binary", [False, True])


@parametrize_with_checks([create_booster(False, n_estimators=30), create_booster(True, n_estimators=30)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@both_losses
def test_the_anchor_is_routed_through_a_pipeline_and_a_search(binary):
    X, y, site = simulate_sample(binary=binary, categories=False)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = Pipeline([("scale", StandardScaler()), ("model", create_booster(binary))])
        search = GridSearchCV(pipeline, {"model__gamma": [2, 8]}, cv=2, error_score="raise")
        search.fit(X, y, anchor=site)
    direct = create_booster(binary, gamma=search.best_params_["model__gamma"]).fit(X, y, site)
    np.testing.assert_allclose(predict_raw_scores(search, X), predict_raw_scores(direct, X))


@both_losses
@pytest.mark.parametrize("anchor", ["groups", "dense", "sparse"])
def test_an_integer_weight_equals_a_repeated_row(binary, anchor):
    X, y, anchor = simulate_sample(1500, binary, anchor, categories=False)
    weight = np.random.default_rng(1).integers(4, size=len(y))
    rows = np.repeat(np.arange(len(y)), weight)
    weighted = create_booster(binary, gamma=4, min_child_samples=1, max_depth=2).fit(X, y, anchor, weight)
    repeated = sklearn.clone(weighted).fit(X.iloc[rows], y[rows], anchor[rows])
    np.testing.assert_allclose(predict_raw_scores(weighted, X), predict_raw_scores(repeated, X), atol=1e-9)


@both_losses
@pytest.mark.parametrize("rows", [600, 5000])
def test_one_fit_serves_several_gammas_and_tree_counts(binary, rows):
    X, y, site = simulate_sample(rows, binary, coarse=False)
    for path in create_booster(binary).fit_path(X, y, [4, 1, 2], site):
        expected = predict_raw_scores(
            create_booster(binary, gamma=path.gamma, n_estimators=3).fit(X, y, site), X
        )
        full, start, three = path.scores_at(X, [8, 0, 3])
        for scores in (three, predict_raw_scores(path.truncated(3), X), list(path.staged_scores(X))[2]):
            np.testing.assert_array_equal(scores, expected)
        np.testing.assert_array_equal(full, predict_raw_scores(path, X))
        assert start == pytest.approx(ndtri(y.mean()) if binary else y.mean())


@both_losses
def test_boosting_continues_from_an_initial_score(binary):
    X, y, site = simulate_sample(binary=binary)
    full = create_booster(binary, gamma=3).fit(X, y, site)
    [start] = full.scores_at(X, [5])
    original_start = start.copy()
    rest = create_booster(binary, gamma=3, n_estimators=3).fit(X, y, site, init_score=start)
    np.testing.assert_allclose(
        predict_raw_scores(rest, X, init_score=start), predict_raw_scores(full, X), atol=1e-12
    )
    np.testing.assert_array_equal(start, original_start)
    with pytest.raises(InputError, match="Pass one score per row"):
        rest.predict(X)
    with pytest.raises(InputError, match="Pass init_score=None"):
        full.predict(X, start)


@both_losses
@pytest.mark.parametrize(
    ("grower", "anchor"), [("shallow", "groups"), ("shallow", "sparse"), ("lightgbm", "groups")]
)
def test_early_stopping_keeps_the_best_round_and_does_not_train_on_validation_rows(binary, grower, anchor):
    X, y, anchor = simulate_sample(binary=binary, anchor=anchor, coarse=False)
    is_validation = np.arange(len(y)) % 3 == 0
    settings = {"gamma": 2, "n_estimators": 90, "learning_rate": 0.4, "grower": grower}
    stopped = create_booster(binary, patience=7, **settings).fit(X, y, anchor, validation=is_validation)
    reference_model = create_booster(binary, **settings).fit(
        X[~is_validation], y[~is_validation], anchor[~is_validation]
    )
    scores = reference_model.scores_at(X[is_validation], range(91))
    losses = np.array([compute_loss_terms(score, y[is_validation], binary)[0].mean() for score in scores])
    last = next(trees for trees in range(91) if trees - losses[: trees + 1].argmin() == 7)
    np.testing.assert_allclose(stopped.validation_loss_, losses[: last + 1])
    assert stopped.n_estimators_ == last - 7 > 0
    np.testing.assert_allclose(predict_raw_scores(stopped, X[is_validation]), scores[last - 7], atol=1e-9)


def test_the_classifier_predicts_the_original_class_labels():
    X, y, _ = simulate_sample(binary=True)
    model = create_booster(True, n_estimators=40).fit(X, np.where(y, "septic", "fine"))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], ndtr(model.decision_function(X)))
    assert np.mean((model.predict(X) == "septic") == y) > 0.8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_the_layout_of_the_input_does_not_matter():
    X, y, site = simulate_sample(categories=False)
    values = X.to_numpy(copy=True)
    read_only = np.array(values, order="C")
    read_only.flags.writeable = False
    expected = create_booster(False, gamma=2).fit(X, y, site).predict(X)
    for variant in (
        read_only,
        np.asfortranarray(values, np.float32),
        np.repeat(values, 2, 1)[:, ::2],
        X.astype("Int64"),
    ):
        model = create_booster(False, gamma=2).fit(variant, pd.Series(y), [f"site {code}" for code in site])
        np.testing.assert_array_equal(model.predict(variant), expected)


def test_an_interrupted_path_does_not_finish_its_other_fits(monkeypatch):
    targets, run_rounds = [], training.run_rounds

    def interrupt_rounds(fit, grower, target):
        if not fit.penalty.anchor.width:
            raise KeyboardInterrupt
        targets.append(target)
        run_rounds(fit, grower, target)

    monkeypatch.setattr(training, "run_rounds", interrupt_rounds)
    monkeypatch.setattr(training, "_BATCH_CELLS", 1)
    X, y, site = simulate_sample(coarse=False)
    with pytest.raises(KeyboardInterrupt):
        create_booster(False, n_estimators=100_000, learning_rate=0.001, n_jobs=2).fit_path(
            X, y, [1, 2], site
        )
    assert max(targets, default=0) < 100_000


def test_the_lightgbm_grower_samples_by_its_seed():
    X, y, site = simulate_sample(2000, coarse=False)
    settings = {"grower": "lightgbm", "max_depth": None, "num_leaves": 11, "subsample": 0.5, "gamma": 2}
    first, again, other = (
        create_booster(False, random_state=seed, **settings).fit(X, y, site) for seed in (1, 1, 2)
    )
    assert (first.forest_.n_splits == 10).all()
    np.testing.assert_array_equal(first.predict(X), again.predict(X))
    assert not np.allclose(first.predict(X), other.predict(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": -1}, "gamma must be a finite number"),
        ({"gamma": np.nan}, "gamma must be a finite number"),
        ({"gamma": 0.5}, "at least 1 for this loss"),
        ({"n_estimators": 0}, "n_estimators must be a whole number"),
        ({"n_estimators": 10**12}, "n_estimators must be a whole number from 1 to"),
        ({"max_depth": 2.5}, "max_depth must be a whole number"),
        ({"max_depth": 9}, "Set grower=lightgbm"),
        ({"max_depth": None, "grower": "lightgbm"}, "Set num_leaves"),
        ({"learning_rate": 0}, "learning_rate must be above 0"),
        ({"l2": np.inf}, "l2 must be a number"),
        ({"min_split_gain": "high"}, "min_split_gain must be a number"),
        ({"max_bin": 256}, "Set grower=lightgbm"),
        ({"subsample": 0.5}, "Set grower=lightgbm"),
        ({"tail_fraction": 1.5}, "tail_fraction must be above 0"),
        ({"grower": "shalow"}, "Did you mean shallow"),
        ({"grower": "lightgbm", "lightgbm_params": {"extra_tree": True}}, "Did you mean extra_trees"),
        ({"grower": "lightgbm", "lightgbm_params": {"cat_l2": -1}}, "LightGBM rejected"),
        ({"grower": "lightgbm", "lightgbm_params": 3}, "lightgbm_params must be"),
        ({"patience": 3}, "needs validation rows"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        create_booster(True, **settings).fit(*simulate_sample(100, True))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"anchor": None}, "no effect without an anchor"),
        ({"anchor": np.zeros(99)}, "anchor has the shape"),
        ({"y": np.zeros(99)}, "y has 99 values"),
        ({"y": np.full(100, np.nan)}, "y contains NaN"),
        ({"y": np.arange(100) * 1e200}, "Rescale"),
        ({"X": np.full((100, 2), np.inf)}, "infinite values"),
        ({"sample_weight": -np.ones(100)}, "negative"),
        ({"init_score": np.zeros(99)}, "init_score has the shape"),
        ({"validation": np.arange(10)}, "must be a boolean mask"),
        ({"validation": np.ones(100, bool)}, "validation marks 100 of 100 rows"),
    ],
)
def test_invalid_inputs_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        create_booster(False, gamma=2).fit(**simulate_sample(100)._asdict() | changes)


def test_invalid_arguments_to_a_fitted_model_are_refused():
    X, y, _ = simulate_sample(100)
    model = create_booster(False).fit(X, y)
    with pytest.raises(InputError, match="from 0 to n_estimators=8"):
        model.scores_at(X, [9])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[X.columns[::-1]])
