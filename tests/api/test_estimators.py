import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor

import icuboost
from icuboost import InputError

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning", "ignore::scipy.linalg.LinAlgWarning")

TASK = "task=lactate", "task.inputs=[lact,hr,sex]"
OUTCOME = "task=outcome", "task.label=label", "task.at_hour=8", "evaluation=loeo"


@pytest.fixture
def evaluate_model(measurements, stays):
    def run_model(model, *settings, task=TASK):
        return icuboost.run_experiment(
            *task, *settings, dataset=measurements, static=stays, model=model, log=False
        )

    return run_model


def test_preprocessing_is_fitted_on_training_rows(evaluate_model, measurements, stays):
    model = Ridge(alpha=50.0, solver="svd")
    result = evaluate_model(model)
    table = icuboost.build_features(*TASK, dataset=measurements, static=stays, stay_columns="site")
    features = table.filter(like="__")
    categorical = list(features.select_dtypes("category"))
    assert categorical
    features = pd.get_dummies(features, columns=categorical, dummy_na=True).astype(float)
    is_training = table["site"] == "south"
    assert features[is_training].isna().any().any()
    features = features.fillna(features[is_training].mean()).fillna(0)
    fitted = Ridge(alpha=50.0).fit(features[is_training], table["label"][is_training])
    actual = result.predictions.query("site == 'north'")["prediction"]
    np.testing.assert_allclose(actual, fitted.predict(features[~is_training]), atol=1e-4)  # float32 features
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("model", "is_imputed", "is_encoded"),
    [
        (HistGradientBoostingRegressor(max_iter=2), False, False),
        (make_pipeline(StandardScaler(), Ridge()), True, True),
        (make_pipeline(FunctionTransformer(lambda X: X * 2), SimpleImputer(), Ridge()), False, True),
        (GridSearchCV(Ridge(), {"alpha": [10, 100]}, cv=GroupKFold(2)), True, True),
    ],
)
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_preprocessing_is_added_only_where_needed(evaluate_model, model, is_imputed, is_encoded):
    notes = " ".join(note for note in evaluate_model(model).notes if note.startswith("Before the estimator"))
    assert ("imputed" in notes, "encoded" in notes) == (is_imputed, is_encoded)


def test_unset_random_state_takes_the_seed(evaluate_model):
    unset, same, other = (
        evaluate_model(make_pipeline(ExtraTreeRegressor(random_state=state)), "seed=5").metrics["mse"]
        for state in (None, 5, 6)
    )
    assert unset == same != other


def test_edited_class_is_fitted_again(evaluate_model):
    class Constant(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.is_fitted_ = True
            return self

    for value in (1.0, 2.0):
        Constant.predict = lambda self, X, value=value: np.full(len(X), value)
        assert set(evaluate_model(Constant()).predictions["prediction"]) == {value}


@pytest.mark.slow
def test_anchor_estimator_receives_the_anchor(evaluate_model, measurements):
    measurements["site"] = measurements["patient_id"].str[-1].map(lambda digit: f"site{int(digit) % 3}")
    models = [icuboost.AnchorRegression(gamma=gamma, alpha=0.01) for gamma in (1, 50)]
    plain, anchored = map(evaluate_model, models)
    assert (anchored.config["gamma"], anchored.config["anchor"]["name"]) == (50, "environment")
    assert (
        plain.metrics["mse"]
        != anchored.metrics["mse"]
        == evaluate_model(models[0], "gamma=50").metrics["mse"]
    )


@pytest.mark.slow
def test_classifier_predicts_probabilities(evaluate_model):
    result = evaluate_model(make_pipeline(StandardScaler(), LogisticRegression()), task=OUTCOME)
    assert result.predictions["prediction"].between(0, 1, inclusive="neither").all()
    assert result.metrics["auroc"] > 0.8


@pytest.mark.slow
def test_sweep_takes_estimators_and_their_parameters(evaluate_model, measurements, stays):
    sweep = icuboost.run_sweep(
        *TASK, "model.alpha=10,1000", dataset=measurements, static=stays, model=Ridge(), log=False
    )
    assert sweep.runs["model.alpha=1000"].metrics["mse"] == evaluate_model(Ridge(alpha=1000)).metrics["mse"]
    assert sweep.predictions["setting"].value_counts().tolist() == [240, 240]


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (LogisticRegression(), TASK, "is a classifier.*Pass a regressor"),
        (Ridge(), OUTCOME, "is a regressor.*Pass a classifier"),
        (LinearSVC(), OUTCOME, "no predict_proba"),
        (Ridge, TASK, r"Pass an instance: Ridge\(\)"),
        (StandardScaler(), TASK, "not StandardScaler"),
        (3, TASK, "not int"),
        ([Ridge()], TASK, "run_sweep"),
        (Ridge(alpha=-1), TASK, "failed to fit.*alpha"),
        (Ridge(), (*TASK, "model.alfa=1"), "Did you mean alpha"),
        (Ridge(), (*TASK, "gamma=4"), "takes no anchor"),
        (Ridge(), (*TASK, "anchor=environment"), "uses no anchor"),
    ],
)
def test_unsuitable_model_raises_input_error(evaluate_model, model, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate_model(model, task=settings)
