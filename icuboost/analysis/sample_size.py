"""The check of a sample's patient counts. Each caller has its own thresholds."""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import FloatArray


class Shortfall(NamedTuple):
    label: int | None  # the class whose patients were counted; None for all patients
    patient_count: int
    minimum: int


def check_sample_size(
    label: FloatArray, patient: np.ndarray, binary: bool, min_patients: int, min_class_patients: int
) -> list[Shortfall]:
    """Return the counts that are below their minimum: of all patients, then of classes 1 and 0."""
    counts = [Shortfall(None, len(np.unique(patient)), min_patients)]
    if binary:
        counts += [Shortfall(c, len(np.unique(patient[label == c])), min_class_patients) for c in (1, 0)]
    return [count for count in counts if count.patient_count < count.minimum]
