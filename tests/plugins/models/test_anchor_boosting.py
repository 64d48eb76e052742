from dataclasses import replace

import numpy as np
import optuna
import pytest

from icuboost.errors import InputError
from icuboost.estimators import states
from icuboost.estimators.capabilities import Explains, HasSummary, Refittable, predict_expected_label
from icuboost.plugins.models.plain_boosting import select_validation_rows
from tests.plugins.small_tables import build_linear_table, build_training, select_site
from tests.support import create_plugin


def create_model(**settings):
    return create_plugin("model", "anchor_boosting", **{"n_estimators": 40} | settings)


@pytest.mark.parametrize("binary", [False, True])
def test_fits_and_round_trips_through_serialization(binary):
    table = build_linear_table(400, binary)
    fitted, new = (
        create_model(gamma=2.0).fit(build_training(select_site(table, "A"))),
        select_site(table, "B"),
    )
    predicted = predict_expected_label(fitted, new.features, binary)
    assert np.mean((predicted - new.label) ** 2) < 0.5 * new.label.var()
    assert all(isinstance(fitted, capability) for capability in (Explains, HasSummary, Refittable))
    assert fitted.fit_summary()["trees"] == 40
    restored = states.deserialize_estimator(states.serialize_estimator(fitted))
    np.testing.assert_array_equal(predict_expected_label(restored, new.features, binary), predicted)


@pytest.mark.parametrize("patience", [None, 3])
def test_a_path_equals_its_separate_fits(patience):
    table = build_linear_table(shift=1.0)
    variants = [
        create_model(gamma=gamma, n_estimators=trees, patience=patience, learning_rate=0.4)
        for gamma, trees in ((4.0, 5), (None, 60), (4.0, 60))
    ]
    path = [
        fitted.predict(table.features) for fitted in variants[0].fit_path(build_training(table), variants)
    ]
    for variant, predicted in zip(variants, path, strict=True):
        np.testing.assert_array_equal(
            variant.fit(build_training(table, threads=2)).predict(table.features), predicted
        )
    assert len(np.unique(path, axis=0)) == 3


def test_early_stopping_selects_the_tree_count_and_refits_on_all_patients():
    training_input = build_training(build_linear_table())
    X, y, validation = (
        training_input.table.features,
        training_input.table.label,
        select_validation_rows(training_input),
    )
    fitted = create_model(n_estimators=500, patience=500, learning_rate=0.3).fit(training_input)
    without_validation = type(fitted)(**fitted.get_params() | {"n_estimators": 500}).fit(
        X[~validation], y[~validation]
    )
    losses = np.mean((without_validation.scores_at(X[validation], range(501)) - y[validation]) ** 2, axis=1)
    assert fitted.n_estimators_ == losses.argmin() < 500
    assert fitted.forest_.count[0].sum() == len(y)


def test_local_candidates_and_suggestions_are_valid_models():
    table = build_linear_table(30)
    for candidate in create_model(gamma=8.0, tail_fraction=0.5).local_candidates():
        assert candidate.fit(replace(build_training(table), anchor=None)).gamma == 1
    trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask()
    assert replace(create_model(), **create_model().suggest(trial, table)) != create_model()


def test_checks_the_label():
    table = build_linear_table(30)
    assert create_model().check(table) == []
    assert (
        "Lower it, or rescale the label" in create_model().check(replace(table, label=table.label / 1000))[0]
    )
    with pytest.raises(InputError, match="at least 1 for a binary label"):
        create_model(gamma=0.5).check(build_linear_table(30, binary=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": -1.0}, "gamma must be"),
        ({"max_depth": 0}, "model.max_depth must be"),
        ({"subsample": 0.5}, "Set model.grower=lightgbm"),
    ],
)
def test_invalid_settings_are_refused_before_any_data_are_read(settings, message):
    with pytest.raises(InputError, match=message):
        create_model(**settings)
