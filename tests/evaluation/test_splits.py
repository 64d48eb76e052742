import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.errors import InputError
from icuboost.evaluation.splits import assign_patient_folds, compute_test_mask, hash_to_fraction


@given(st.lists(st.integers(0, 30), min_size=20).filter(lambda ids: len(set(ids)) >= 5), st.integers(0, 99))
def test_each_patient_has_one_fold_and_folds_are_even(ids, seed):
    pairs = set(zip(ids, assign_patient_folds(np.array(ids), 5, seed), strict=True))
    assert len(pairs) == len(set(ids))
    assert np.ptp(np.bincount([fold for _, fold in pairs], minlength=5)) <= 1


def test_too_few_patients_are_refused():
    with pytest.raises(InputError, match="at least 5 patients"):
        assign_patient_folds(np.array([1, 1, 2, 2, 3, 3]), 5, 0)


def test_the_hash_is_sha256_of_the_id_alone():
    expected = int(hashlib.sha256(b"icuboost\x00007").hexdigest()[:12], 16) / 16**12
    assert hash_to_fraction(["x", "007"])[1] == expected
    assert compute_test_mask(map(str, range(20_000)), 0.15).mean() == pytest.approx(0.15, abs=0.01)
