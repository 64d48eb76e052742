"""Known unit conversions, and the check that values fit their concept's unit."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray
from icuboost.cohort.concepts import Concept, read_catalogue_file
from icuboost.errors import InputError, format_list

_MIN_VALUE_COUNT = 10  # fewer than this can be one very ill patient
_MAX_OUTLIER_COUNT = (
    2  # at a site, this many do not show its unit if most of the cohort's values are plausible
)
_IMPOSSIBLE_FACTOR = 10
_SPELLING_VARIANTS = {
    "μ": "u",
    "mc": "u",
    "°": "",
    "deg": "",
    "iu": "u",
    "units": "u",
    "hour": "h",
    "hr": "h",
}


@dataclass(frozen=True)
class Conversion:
    """From `unit` to a concept's own unit."""

    unit: str
    factor: float
    shift: float = 0.0

    def __call__(self, values: FloatArray) -> FloatArray:
        return values * self.factor + self.shift


def list_conversions(concept: Concept) -> tuple[Conversion, ...]:
    """The other units that the concept is recorded in, the commonest first."""
    other_units = read_catalogue_file("units.yaml").get(concept.name, {})
    return tuple(Conversion(unit, *np.atleast_1d(terms).tolist()) for unit, terms in other_units.items())


def find_conversion(unit: str, concept: Concept) -> Conversion:
    """The conversion from a unit that the user declared, which may be the concept's own."""
    known = (Conversion(concept.unit, 1.0), *list_conversions(concept))
    for conversion in known:
        if _normalise_unit(conversion.unit) == _normalise_unit(unit):
            return conversion
    units = format_list(conversion.unit or "no unit" for conversion in known)
    raise InputError(f"{concept.name} cannot be converted from {unit!r}. Its known units are: {units}.")


def is_implausible(values: FloatArray, concept: Concept) -> BoolArray:
    """Which values lie outside the plausible range, or for an indicator are neither 0 nor 1."""
    if concept.kind == "indicator":
        return (values != 0) & (values != 1)
    low, high = concept.bounds
    return (values < low) | (values > high)


def is_impossible_value(values: FloatArray, concept: Concept) -> BoolArray:
    """Which values cleaning.values=clip drops, such as 999999 or a negative pressure."""
    if concept.kind == "indicator":
        return is_implausible(values, concept)
    low, high = concept.bounds
    limit = _IMPOSSIBLE_FACTOR * max(abs(low), abs(high))
    return (values > limit) | (values < (0 if low >= 0 else -limit))


def detect_unit_problem(concept: Concept, values: FloatArray, site: pd.Categorical) -> str | None:
    """Why the values cannot be in the concept's unit, checked per site; None if they can."""
    outside = is_implausible(values, concept)
    if not outside.any():
        return None
    if concept.kind == "indicator":
        return (
            f"{concept.name} is an indicator, so it must be 0 or 1, but it holds {values[outside].min():g}. "
            "If that means unknown, list it in dataset.missing. Otherwise recode it, or map the column to "
            "another concept."
        )
    counts = np.bincount(site.codes, minlength=len(site.categories))
    counts_outside = np.bincount(site.codes[outside], minlength=len(site.categories))
    # One value never shows a column's unit, even if a single stay has no other.
    max_outlier_count = 0 if concept.clipped else 1 if outside.mean() > 0.5 else _MAX_OUTLIER_COUNT
    for code in np.flatnonzero(counts_outside > np.maximum(counts / 2, max_outlier_count)):
        site_values = values[site.codes == code]
        if len(site_values) >= _MIN_VALUE_COUNT or _is_extreme_outlier(
            float(np.median(site_values)), concept
        ):
            return _describe_unit_problem(concept, site_values, site.categories[code])
    return None


def _is_extreme_outlier(value: float, concept: Concept) -> bool:
    low, high = concept.bounds
    return value > high + abs(high) or value < low - abs(low) / 2


def _describe_unit_problem(concept: Concept, values: FloatArray, site: str) -> str:
    finding = (
        f"{is_implausible(values, concept).mean():.0%} of the {concept.name} values ({concept.meaning}) at "
        "site "
        f"{site} lie outside the plausible range of {concept.range_text}; "
        f"their median is {np.median(values):g}."
    )
    for conversion in list_conversions(concept):
        if is_implausible(conversion(values), concept).mean() < 0.5:
            return (
                f"{finding} The likely unit is {conversion.unit}. Declare it in the dataset's mapping, "
                f"or convert the values to {concept.unit}."
            )
    return (
        f"{finding} Check their unit and any code for missing values. If they are right, widen "
        f"concepts.{concept.name}.low or concepts.{concept.name}.high."
    )


def _normalise_unit(unit: str) -> str:
    """The same text for µmol/L, umol/l and mcmol/L, and for °F, degF and F."""
    text = unicodedata.normalize("NFKC", unit).casefold().replace(" ", "")
    for variant, canonical in _SPELLING_VARIANTS.items():
        text = text.replace(variant, canonical)
    return text
