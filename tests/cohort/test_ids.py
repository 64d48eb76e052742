import numpy as np
import pandas as pd
import pytest

from icuboost.cohort.stays import as_ids
from icuboost.errors import InputError


@pytest.mark.parametrize(
    "dtype",
    ["float32", "float64", "Float32", "Int64", "float[pyarrow]", "int64[pyarrow]", "category", "object"],
)
def test_a_whole_number_is_one_id_in_every_dtype(dtype):
    ids = as_ids(pd.Series([1001.0, None, 7.0, 1001.0], index=[5, 3, 3, 0], dtype=dtype))
    expected = pd.Series(["1001", None, "7", "1001"], index=[5, 3, 3, 0], dtype="str")
    pd.testing.assert_series_equal(ids, expected)


def test_spellings_of_one_number_are_one_id():
    spellings = [100_000, 100_000.0, "100000", "100000.0", " 100000.00 ", "1e+05", "1.000000000e+05"]
    assert set(as_ids(pd.Series(spellings, dtype=object))) == {"100000"}


def test_other_ids_keep_their_identity():
    ids = ["007", "7", "007.0", "1.10", "1.1", "1e3", "1000", "12E45", "a.0", "nan", str(2**63 + 1)]
    assert as_ids(pd.Series(ids)).tolist() == ids
    assert as_ids(pd.Series([2**62 + 1, 2**62])).tolist() == [str(2**62 + 1), str(2**62)]
    assert as_ids(pd.Series([1.1, 2], dtype="float32")).tolist() == ["1.1", "2"]


@pytest.mark.parametrize("values", [["", " ", None], [np.nan], [None], []])
def test_blank_ids_are_missing(values):
    assert as_ids(pd.Series(values)).isna().sum() == len(values)


@pytest.mark.parametrize(
    ("dtype", "exponent"), [("float32", 24), ("Float32", 24), ("float[pyarrow]", 24), ("float64", 53)]
)
def test_ids_beyond_the_precision_of_their_float_type_are_rejected(dtype, exponent):
    assert as_ids(pd.Series([2.0**exponent - 1], dtype=dtype)).tolist() == [str(2**exponent - 1)]
    with pytest.raises(InputError, match=rf"stay_id is stored as float.*2\*\*{exponent}"):
        as_ids(pd.Series([1, 2.0**exponent + 1], name="stay_id").astype(dtype))


@pytest.mark.parametrize(
    "value", ["1.23457E+11", "1,23457E+11", "1E+11", "1.23457e+06", "9007199254740994.0", 2.0**60]
)
def test_rounded_ids_are_rejected(value):
    with pytest.raises(InputError, match="Export the ids from their source again"):
        as_ids(pd.Series(["17", value], dtype=object))
