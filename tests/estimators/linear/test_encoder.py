import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from icuboost.errors import InputError
from icuboost.estimators.linear import AnchorRegression, LinearPipeline, StandardEncoder
from icuboost.estimators.linear.encoder import MAX_LEVELS


def test_numbers_match_scikit_learn():
    rng = np.random.default_rng(0)
    X = np.where(rng.uniform(size=(100, 4)) < 0.3, np.nan, rng.normal(50, 10, size=(100, 4)))
    expected = make_pipeline(SimpleImputer(), StandardScaler()).fit(X[:60]).transform(X[60:])
    np.testing.assert_allclose(StandardEncoder().fit(X[:60]).transform(X[60:]), expected, atol=1e-6)


def test_categories_and_columns_without_variation():
    train = pd.DataFrame(
        {"airway": ["mask", "tube", None, "tube"], "crp": np.nan, "peep": [0.1, 0.1, 0.1, np.nan]}
    )
    encoder = StandardEncoder().fit(train)
    assert list(encoder.get_feature_names_out()) == ["airway=mask", "airway=tube", "airway=missing"]
    new_rows = pd.DataFrame({"airway": ["tube", "unseen", None], "crp": 5.0, "peep": 8.0})
    indicators = encoder.transform(new_rows) * encoder.scale_ + encoder.mean_
    np.testing.assert_allclose(indicators, [[0, 1, 0], [0, 0, 0], [0, 0, 1]], atol=1e-6)


def test_without_any_variation_the_model_is_the_mean():
    X = pd.DataFrame({"crp": [np.nan] * 3})
    [fitted] = LinearPipeline.fit_path(AnchorRegression(), X, [1.0, 2, 6], [{"alpha": 0.1}])
    np.testing.assert_allclose(fitted.predict(X.fillna(7.0)), 3)


def test_an_identifier_is_refused():
    with pytest.raises(InputError, match="Column stay has 1,001 levels"):
        StandardEncoder().fit(pd.DataFrame({"stay": [f"s{k}" for k in range(MAX_LEVELS + 1)]}))
