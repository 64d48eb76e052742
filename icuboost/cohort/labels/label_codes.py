"""Distinguish a binary label with codes for "unknown" from a count, a grade or a quantity."""

import numpy as np

from icuboost.arrays import FloatArray
from icuboost.cohort.cleaning import PLACEHOLDER_PREFIX
from icuboost.cohort.data import Cohort
from icuboost.errors import InputError, format_list

_MAX_CODE_COUNT = 3
_MIN_HIGH_CODE = 7  # questionnaires use 7, 8 and 9, or 77, 88 and 99, for "refused" and "unknown"
_MAX_CODE_FRACTION = 0.1  # a third level that is more frequent is a grade
_REPEATED_DIGIT_CODES = [digit * ones for digit in (7, 8, 9) for ones in (1, 11, 111, 1111, 11111)]


def check_label_codes(cohort: Cohort, name: str, values: FloatArray) -> None:
    """Raises InputError if the label `name` holds 0, 1 and codes."""
    concept = cohort.concepts.get(name)
    if concept is None or concept.outcome:
        codes = [f"{code:.10g}" for code in _find_codes(values[np.isfinite(values)])]
    elif concept.kind == "indicator":  # cleaning has dropped its codes, and an hour without an entry may be 0
        descriptions = (
            correction.description for correction in cohort.corrections if correction.concept == name
        )
        codes = [text.removeprefix(PLACEHOLDER_PREFIX) for text in descriptions if PLACEHOLDER_PREFIX in text]
    else:
        return
    if codes:
        raise InputError(
            f"The label {name} is 0 or 1, but also holds {format_list(codes)}. If that means unknown, add "
            f"'dataset.missing=[{','.join(codes)}]', which applies to every column of a table, or map it to "
            "`missing` under `values` in dataset.mapping. If the label is a count or a grade, set "
            "task.regression=true."
        )


def _find_codes(values: FloatArray) -> FloatArray:
    """The values besides 0 and 1, if they look like codes; otherwise none."""
    is_other = (values != 0) & (values != 1)
    levels, other_fraction = np.unique(values[is_other]), is_other.sum() / max(len(values), 1)
    if not len(levels) or is_other.all():
        return levels[:0]
    has_both_classes = np.ptp(values[~is_other]) > 0
    is_rare = other_fraction <= _MAX_CODE_FRACTION or is_other.sum() == 1
    if not has_both_classes:
        # A label of two values only gets a note, unless the second is too rare to be a class.
        is_code = len(levels) == 1 and other_fraction <= _MAX_CODE_FRACTION
    elif len(levels) == 1:
        is_code = not 0 < levels[0] <= 2 or is_rare
    elif np.isin(np.abs(levels), [1, *_REPEATED_DIGIT_CODES]).all():
        is_code = True
    else:
        is_grade = 0 < levels[0] <= 2 and levels[-1] < _MIN_HIGH_CODE
        # A count has no gap after 1, so any number of integers beyond such a gap are codes.
        is_detached = ((levels % 1 == 0) & ((levels < 0) | (levels >= _MIN_HIGH_CODE))).all()
        is_code = (len(levels) <= _MAX_CODE_COUNT or is_detached) and other_fraction <= 0.5 and not is_grade
    return levels if is_code else levels[:0]
