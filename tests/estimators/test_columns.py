import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

from icuboost.errors import InputError
from icuboost.estimators.columns import UNSEEN_CODE, ColumnSchema, stack_columns


@pytest.fixture
def frame():
    airway = pd.Categorical(["tube", None, "mask"], categories=["tube", "unused", "mask"])
    return pd.DataFrame({"hr": np.float32([60, np.nan, 80]), "airway": airway, "age": [50, 60, 70]})


def test_float_columns_are_not_copied(frame):
    estimator = BaseEstimator()
    hr, airway, age = ColumnSchema.infer_schema(estimator, frame).read_columns(estimator, frame)
    assert np.shares_memory(hr, frame["hr"].to_numpy())
    np.testing.assert_array_equal(airway, [1, np.nan, 0])
    np.testing.assert_array_equal(age, [50, 60, 70])
    matrix = np.arange(6.0).reshape(3, 2)
    columns = ColumnSchema.infer_schema(estimator, matrix).read_columns(estimator, matrix)
    assert np.shares_memory(columns[1], matrix)
    np.testing.assert_array_equal(stack_columns(columns), matrix)


def test_levels_are_matched_by_name_after_a_round_trip(frame):
    state = json.loads(json.dumps(ColumnSchema.infer_schema(BaseEstimator(), frame).to_state()))
    columns, estimator = ColumnSchema.from_state(state), BaseEstimator()
    columns.set_feature_attributes(estimator)
    new_rows = frame.assign(airway=["mask", "unused", "tube"])
    np.testing.assert_array_equal(columns.read_columns(estimator, new_rows)[1], [0, UNSEEN_CODE, 1])
    assert np.isnan(columns.read_columns(estimator, frame.assign(airway=np.nan))[1]).all()
    with pytest.raises(ValueError, match="feature names"):
        columns.read_columns(estimator, frame[["age", "airway", "hr"]])


def test_integer_levels_survive_a_missing_value():
    estimator = BaseEstimator()
    columns = ColumnSchema.infer_schema(estimator, pd.DataFrame({"unit": pd.Categorical([1, 2])}))
    np.testing.assert_array_equal(
        columns.read_columns(estimator, pd.DataFrame({"unit": [2, np.nan]}))[0], [1, np.nan]
    )


@pytest.mark.parametrize(
    ("hr", "message"),
    [
        ([1, np.inf, 2], "hr of X has infinite"),
        (["1", "2", "3"], "hr of X must be numeric"),
        (pd.Categorical([1, 2, 3]), "hr of X must be numeric"),
        (pd.to_datetime(["2020"] * 3), "hr of X must be numeric"),
    ],
)
def test_invalid_inputs_are_refused(frame, hr, message):
    estimator = BaseEstimator()
    with pytest.raises(InputError, match=message):
        ColumnSchema.infer_schema(estimator, frame).read_columns(estimator, frame.assign(hr=hr))
