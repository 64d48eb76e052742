"""The contract of a model, and of the capabilities that it claims."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray
from icuboost.errors import InputError
from icuboost.estimators.capabilities import Saveable, predict_expected_label
from icuboost.estimators.states import deserialize_estimator, serialize_estimator
from icuboost.plugins.capabilities import FitsPaths, HasGamma, fit_path_models, replace_settings
from icuboost.plugins.contracts import Fitted, Model, Problem, Training
from icuboost.testing.rules import ContractError, assert_rule, enforce_contract, round_trip_pickle

_THREADS = 3


def check_model(model: Model, problem: Problem) -> None:
    test_stays = problem.table.patient_of_stay % 3 == 0
    training, X = (
        problem.build_training(~test_stays, threads=1),
        problem.table.select_stays(test_stays).features,
    )
    predict = partial(predict_expected_label, X=X, binary=problem.table.binary)
    with enforce_contract(model, Model, table=training.table, anchor=training.anchor, features=X):
        check_estimator(model.fit(training), model.fit, training, X)
        if isinstance(model, FitsPaths):
            variants = _build_variants(model, training)
            path_estimators = fit_path_models(training, variants)
            is_consistent = len(path_estimators) == len(variants) and all(
                is_close(predict(estimator), predict(variant.fit(training)))
                for estimator, variant in zip(path_estimators, variants, strict=True)
            )
            assert_rule(is_consistent, "fit_path must give what fit gives for each variant, in their order.")


def check_estimator(
    fitted: Fitted, fit: Callable[[Training], Fitted], training: Training, X: pd.DataFrame
) -> FloatArray:
    """Check the estimator that `fit(training)` gave, and return its predictions for `X`."""
    binary = training.table.binary
    assert_rule(hasattr(fitted, "predict"), "fit must return an estimator with predict.")
    assert_rule(
        not binary or hasattr(fitted, "predict_proba"),
        "For a binary label, the estimator needs predict_proba.",
    )
    expected = predict_expected_label(fitted, X, binary)
    assert_rule(
        expected.shape == (len(X),) and np.isfinite(expected).all(), "Every row needs one finite prediction."
    )
    assert_rule(
        not binary or ((expected >= 0) & (expected <= 1)).all(), "Probabilities must lie between 0 and 1."
    )

    def assert_same_predictions(other: Fitted, rule: str) -> None:
        assert_rule(np.array_equal(predict_expected_label(other, X, binary), expected), rule)

    assert_same_predictions(fit(training), "Fitting twice must give the same model. Use training.seed.")
    assert_same_predictions(fit(replace(training, threads=_THREADS)), "Threads must not change the model.")
    assert_same_predictions(
        round_trip_pickle(fitted, "The fitted estimator"), "Pickling must not change the predictions."
    )
    if isinstance(fitted, Saveable):
        assert_same_predictions(
            _round_trip_state(fitted), "from_state(to_state()) must give the same predictions."
        )
    rows = np.arange(len(X))[::-7]
    subset_prediction = predict_expected_label(fitted, X.iloc[rows].reset_index(drop=True), binary)
    assert_rule(
        is_close(subset_prediction, expected[rows]), "A row's prediction must not depend on the other rows."
    )
    return expected


def _round_trip_state(fitted: Saveable) -> Fitted:
    try:
        return deserialize_estimator(serialize_estimator(fitted))
    except InputError as error:
        raise ContractError(str(error)) from error


def _build_variants(model: Model, training: Training) -> list[Model]:
    if (
        isinstance(model, HasGamma)
        and "gamma" in getattr(model, "path_settings", ())
        and training.anchor is not None
    ):
        return [replace_settings(model, gamma=gamma) for gamma in (max(model.gamma_grid), 1.0)]
    return [model, model]


def is_close(first: FloatArray, second: FloatArray) -> bool:
    """Compare with a tolerance: matrix products round by shape, and a warm start changes convergence."""
    return np.allclose(first, second, rtol=1e-4, atol=1e-4 * second.std())
