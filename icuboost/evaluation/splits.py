"""Assigning whole patients to folds."""

import hashlib
from collections.abc import Iterable

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.errors import InputError

TEST_FRACTION = 0.15


def assign_patient_folds(patient: np.ndarray, folds: int, seed: int) -> IntArray:
    """The fold of each entry. A patient has one fold, and the folds differ by one patient at most."""
    patients, patient_index = np.unique(patient, return_inverse=True)
    if len(patients) < folds:
        raise InputError(
            f"{folds} folds need at least {folds} patients with labelled rows, but there are "
            f"{len(patients)}. Use fewer folds or more patients."
        )
    return (np.random.default_rng(seed).permutation(len(patients)) % folds)[patient_index]


def hash_to_fraction(patient_ids: Iterable[str], salt: str = "icuboost") -> FloatArray:
    """A number in [0, 1) for each id that is the same in every cohort, release and machine."""
    digests = (hashlib.sha256(f"{salt}\0{name}".encode()).digest() for name in patient_ids)
    return np.array([int.from_bytes(digest[:6], "big") / 2**48 for digest in digests])


def compute_test_mask(patient_ids: Iterable[str], fraction: float) -> BoolArray:
    return hash_to_fraction(patient_ids) >= 1 - fraction
