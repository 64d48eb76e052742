"""Columns that mix two units, where some values in the other unit lie inside the plausible range."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.concepts import Concept, read_catalogue_file
from icuboost.cohort.units import Conversion, find_conversion, is_implausible

# A site mixes units if this many of its patients, and this fraction of them, have evidence of the other unit.
_MIN_PATIENT_COUNT = 3
_MIN_PATIENT_FRACTION = 0.01
_MAX_INSEPARABLE_FRACTION = 0.05  # of a site's values in the evidence or the overlap
_MIN_OWN_UNIT_FRACTION = 0.1  # of a site's values; with fewer, the whole column is in another unit

type Interval = tuple[float, float]

_EMPTY_INTERVAL: Interval = (np.inf, -np.inf)


@dataclass(frozen=True)
class MixedUnit:
    """An entry of `mixed_units` in cleaning.yaml, which defines the intervals."""

    conversion: Conversion
    convert: Interval
    evidence: Interval
    overlap: Interval
    separable: bool


def get_mixed_units(concept: Concept) -> list[MixedUnit]:
    return [
        MixedUnit(
            find_conversion(unit, concept),
            convert=entry.get("convert", _EMPTY_INTERVAL),
            evidence=entry.get("evidence") or entry["convert"],
            overlap=entry.get("overlap", _EMPTY_INTERVAL),
            separable=entry.get("separable", True),
        )
        for unit, entry in read_catalogue_file("cleaning.yaml")["mixed_units"].get(concept.name, {}).items()
    ]


def is_within(values: FloatArray, interval: Interval) -> BoolArray:
    return (values >= interval[0]) & (values <= interval[1])


def find_convertible_values(concept: Concept, values: FloatArray, site_code: IntArray) -> BoolArray:
    """The values in another unit at sites that also use the concept's own, where no declaration would fit."""
    is_own_unit, is_convertible = ~is_implausible(values, concept), np.zeros(len(values), dtype=bool)
    for unit in get_mixed_units(concept):
        is_own_unit &= ~is_within(values, unit.overlap)
        is_convertible |= is_within(values, unit.convert)
    if not is_convertible.any():
        return is_convertible
    is_mixed = np.bincount(site_code, is_own_unit) >= _MIN_OWN_UNIT_FRACTION * np.bincount(site_code)
    return is_convertible & is_mixed[site_code]


def find_ambiguous_values(
    concept: Concept, unit: MixedUnit, values: FloatArray, stay: IntArray, stays: pd.DataFrame
) -> tuple[BoolArray, str | None]:
    """Mark the plausible values that may be in `unit`; add an error if a site's units are inseparable."""
    is_outside = is_implausible(values, concept)
    is_evidence = is_outside & is_within(values, unit.evidence)
    is_overlap = ~is_outside & is_within(values, unit.overlap)
    if not (is_evidence.any() and is_overlap.any()):
        return np.zeros(len(values), dtype=bool), None
    patient = stays.groupby(["site", "patient_id"], observed=True).ngroup().to_numpy()[stay]
    frame = pd.DataFrame({"evidence": is_evidence, "overlap": is_overlap, "values": 1})
    by_patient = frame.groupby(patient).sum()
    site = stays["site"].to_numpy()[stay[np.unique(patient, return_index=True)[1]]]
    value_counts, patient_counts = by_patient.groupby(site).sum(), (by_patient > 0).groupby(site).sum()
    threshold = np.maximum(_MIN_PATIENT_COUNT, _MIN_PATIENT_FRACTION * patient_counts["values"])

    suspect_fraction = (value_counts["evidence"] + value_counts["overlap"]) / value_counts["values"]
    is_refused = (patient_counts[["evidence", "overlap"]].min(axis=1) >= threshold) & (
        suspect_fraction > (0.5 if unit.separable else _MAX_INSEPARABLE_FRACTION)
    )
    if is_refused.any():
        name = is_refused.idxmax()
        return is_overlap, _describe_mixture(concept, unit, str(name), value_counts.loc[name])

    # Only the other patients count, so that no value depends on its own patient's future. If more of them
    # have values in the overlap than evidence, the evidence is the tail of true extremes.
    others = patient_counts.loc[site].set_axis(by_patient.index) - (by_patient > 0)
    is_mixed = others["evidence"] >= np.maximum(others["overlap"], threshold.loc[site].to_numpy())
    mixed_patients = by_patient.index[is_mixed]
    follows_evidence = _is_after_evidence(unit, values, stay, is_evidence, is_overlap)
    return is_overlap & (np.isin(patient, mixed_patients) | follows_evidence), None


def _is_after_evidence(
    unit: MixedUnit, values: FloatArray, stay: IntArray, is_evidence: BoolArray, is_overlap: BoolArray
) -> BoolArray:
    """Whether the stay's last unambiguous value was in `unit`, and this one resembles it as recorded."""
    previous = np.maximum.accumulate(np.where(is_overlap, 0, np.arange(len(values))))
    index = np.flatnonzero(is_overlap & is_evidence[previous] & (stay[previous] == stay))
    index = index[previous[index] < index]
    value, recorded = values[index], values[previous[index]]
    follows = np.zeros(len(values), dtype=bool)
    follows[index] = np.abs(np.log(value / recorded)) < np.abs(np.log(value / unit.conversion(recorded)))
    return follows


def _describe_mixture(concept: Concept, unit: MixedUnit, site: str, counts: pd.Series) -> str:
    other_unit = unit.conversion.unit
    return (
        f"The {concept.name} values ({concept.meaning}) at site {site} seem to mix {concept.unit} and "
        f"{other_unit}: {counts['evidence']:,} of {counts['values']:,} lie outside {concept.range_text}, and "
        f"{counts['overlap']:,} more could be in either unit. Convert the values in {other_unit}, or give a "
        f"long table a unit column. If they are right, widen concepts.{concept.name}.low or "
        f"concepts.{concept.name}.high."
    )
