"""Converts or drops the values that do not fit their concept."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.concepts import Concept, read_catalogue_file
from icuboost.cohort.data import Correction
from icuboost.cohort.mixed_units import (
    find_ambiguous_values,
    find_convertible_values,
    get_mixed_units,
    is_within,
)
from icuboost.cohort.units import detect_unit_problem, is_implausible, is_impossible_value, list_conversions

PLACEHOLDER_PREFIX = "dropped as the placeholder "  # and then the code

_MIN_LONG_CODE = 1000  # a measurement hardly ever equals a code of four digits
_MIN_CONVERTED_CODE = 999
_ADULT_AGE, _MAX_AGE_CODE = 18, 312  # ages may not be cleaned yet; a larger one means "unknown"
_CONVERTED_DECIMALS = 5  # so that 88.4 µmol/L is exactly 1 mg/dL


@dataclass(frozen=True)
class CleanedValues:
    values: FloatArray  # in the input's order; NaN where dropped
    corrections: tuple[Correction, ...] = ()
    unit_problem: str | None = None  # if set, the values are unchanged, so that they can be described


# A `Correction.description`, the indices that it applies to, and their new values, or NaN.
type _Replacement = tuple[str, IntArray, FloatArray | float]


def clean_values(concept: Concept, values: FloatArray, stay: IntArray, stays: pd.DataFrame) -> CleanedValues:
    """`values` are finite and in order of stay and time. `stay` holds each one's row index in `stays`.

    No value's result depends on a later value of its patient, except that a whole concept may be rejected.
    """
    if not concept.clipped:
        return _convert_or_drop_values(concept, values, stay, stays)
    if problem := detect_unit_problem(concept, values, pd.Categorical(stays["site"])[stay]):
        return CleanedValues(values, unit_problem=problem)
    dropped = np.flatnonzero(is_impossible_value(values, concept))
    return _apply_replacements(concept, values, stay, stays, [("dropped as impossible", dropped, np.nan)])


def _convert_or_drop_values(
    concept: Concept, values: FloatArray, stay: IntArray, stays: pd.DataFrame
) -> CleanedValues:
    replacements = list(_replace_codes(concept, values))
    is_measured = np.ones(len(values), dtype=bool)
    for _, index, _ in replacements:
        is_measured[index] = False
    is_outside = is_implausible(values, concept) & is_measured
    if is_outside.any():
        index = np.flatnonzero(is_measured)
        site = pd.Categorical(stays["site"])[stay[index]]
        is_checked = ~find_convertible_values(concept, values[index], site.codes)
        if problem := detect_unit_problem(concept, values[index[is_checked]], site[is_checked]):
            return CleanedValues(values, unit_problem=problem)
        for unit in get_mixed_units(concept):
            is_ambiguous, problem = find_ambiguous_values(concept, unit, values[index], stay[index], stays)
            if problem:
                return CleanedValues(values, unit_problem=problem)
            name = unit.conversion.unit
            replacements.append((f"dropped as possibly in {name}", index[is_ambiguous], np.nan))
            candidates = np.flatnonzero(is_outside & is_within(values, unit.convert))
            converted = unit.conversion(values[candidates]).round(_CONVERTED_DECIMALS)
            is_plausible = ~is_implausible(converted, concept)
            replacements.append((f"converted from {name}", candidates[is_plausible], converted[is_plausible]))
            is_outside[candidates[is_plausible]] = False
        replacements.append((f"dropped as outside {concept.range_text}", np.flatnonzero(is_outside), np.nan))
    if (adult_low := read_catalogue_file("cleaning.yaml")["adult_low"].get(concept.name)) and "age" in stays:
        is_adult = stays["age"].between(_ADULT_AGE, _MAX_AGE_CODE).to_numpy()[stay]
        index = np.flatnonzero(
            is_adult & is_measured & ~is_implausible(values, concept) & (values < adult_low)
        )
        replacements.append((f"dropped as below {adult_low} {concept.unit} in an adult", index, np.nan))
    return _apply_replacements(concept, values, stay, stays, replacements)


def _replace_codes(concept: Concept, values: FloatArray) -> Iterator[_Replacement]:
    is_recoded = np.zeros(len(values), dtype=bool)
    if concept.recode:
        first, last, value = concept.recode
        is_recoded = is_within(values, (first, last))
        yield f"recoded to {value:g} from the codes {first:g} to {last:g}", np.flatnonzero(is_recoded), value
    codes = _get_missing_codes(concept)
    index = np.flatnonzero(np.isin(values, list(codes)) & ~is_recoded)
    source_codes = pd.Series(values[index]).map(codes)
    for code, indices in source_codes.groupby(source_codes).indices.items():
        yield f"{PLACEHOLDER_PREFIX}{code:.10g}", index[indices], np.nan


def _get_missing_codes(concept: Concept) -> dict[float, float]:
    """Map each value that means "not measured" to the code that the source recorded."""
    missing_codes = {float(code): float(code) for code in concept.placeholders}
    if concept.outcome:  # the task validates a label's codes
        return missing_codes
    codes = np.array(read_catalogue_file("cleaning.yaml")["missing_codes"], dtype=np.float64)
    is_code: BoolArray = is_implausible(codes, concept)
    if concept.high is not None:
        is_code |= np.abs(codes) >= _MIN_LONG_CODE
    # A reader has converted the codes of a column whose unit is declared: 9999 µmol/L arrives as 113 mg/dL.
    large_codes = codes[codes >= _MIN_CONVERTED_CODE]
    for conversion in list_conversions(concept):
        if conversion.factor != 1:
            missing_codes |= dict(zip(conversion(large_codes).tolist(), large_codes.tolist(), strict=True))
    return missing_codes | {code: code for code in codes[is_code].tolist()}


def _apply_replacements(
    concept: Concept,
    values: FloatArray,
    stay: IntArray,
    stays: pd.DataFrame,
    replacements: list[_Replacement],
) -> CleanedValues:
    values, corrections = values.copy(), []
    for description, index, new_values in replacements:
        if len(index):
            values[index] = new_values
            counts = stays["site"].take(stay[index]).value_counts().sort_index()
            site_counts = {str(site): int(count) for site, count in counts.items() if count}
            is_dropped = bool(np.isnan(values[index[0]]))
            corrections.append(Correction(concept.name, description, len(index), is_dropped, site_counts))
    return CleanedValues(values, tuple(corrections))
