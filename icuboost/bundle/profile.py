"""Summary statistics of each input, which are stored with a model and identify no patient."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort, to_grid_hour
from icuboost.privacy import MIN_GROUP_PATIENTS

PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
_SIGNIFICANT_DIGITS = 3


@dataclass(frozen=True)
class InputProfile:
    measured_share: float  # of the stays
    per_day: float | None  # hours with a value in 24 hours of a stay; None for a static concept
    percentiles: dict[str, float]  # of the patients' medians, by percent
    categories: list[str]  # those that enough patients share

    @classmethod
    def from_cohort(cls, cohort: Cohort, concept: Concept) -> Self:
        medians = compute_patient_medians(cohort, concept)
        # Enough patients lie on either side of a percentile, so it is never an extreme value.
        usable = [p for p in PERCENTILES if len(medians) * min(p, 100 - p) >= 100 * MIN_GROUP_PATIENTS]
        return cls(
            measured_share=len(np.unique(_collect_measurements(cohort, concept)[0])) / len(cohort.stays),
            per_day=None if concept.kind == "static" else _compute_daily_frequency(cohort, concept.name),
            percentiles={
                str(p): float(f"{np.percentile(medians, p):.{_SIGNIFICANT_DIGITS}g}") for p in usable
            },
            categories=list_categories(cohort, concept, MIN_GROUP_PATIENTS),
        )

    def get_percentile_range(self, percent: int) -> tuple[float, float] | None:
        """Return the percentiles `percent` and 100 − `percent`, or None if either is not stored."""
        bounds = self.percentiles.get(str(percent)), self.percentiles.get(str(100 - percent))
        return None if bounds[0] is None or bounds[1] is None else (bounds[0], bounds[1])


def build_input_profiles(cohort: Cohort, concepts: Iterable[Concept]) -> dict[str, InputProfile]:
    """Build the stored profiles. An input of too few patients counts as never measured, as in the fit."""

    def build_profile(concept: Concept) -> InputProfile:
        profile = InputProfile.from_cohort(cohort, concept)
        measured_stays = np.unique(_collect_measurements(cohort, concept)[0])
        if cohort.stays["patient_id"].take(measured_stays).nunique() >= MIN_GROUP_PATIENTS:
            return profile
        return replace(profile, measured_share=0.0, per_day=None if profile.per_day is None else 0.0)

    return {concept.name: build_profile(concept) for concept in concepts}


def compute_patient_medians(cohort: Cohort, concept: Concept) -> pd.Series:
    """Each patient's median, indexed by site, so that a long stay weighs no more than a short one.

    It is empty for a concept that is not numeric.
    """
    if concept.is_text or concept.kind == "indicator":
        return pd.Series([], dtype=np.float64)
    stay, value = _collect_measurements(cohort, concept)
    patient = pd.factorize(cohort.stays["patient_id"])[0]
    medians = pd.Series(value).groupby(patient[stay]).median()
    first_stay = np.unique(patient, return_index=True)[1]
    return medians.set_axis(cohort.stays["site"].take(first_stay[medians.index]))


def list_categories(cohort: Cohort, concept: Concept, min_patient_count: int = 1) -> list[str]:
    if not concept.is_text:
        return []
    parts = [pd.Series([], dtype="str")]  # each is indexed by stay
    if series := cohort.series.get(concept.name):
        codes = pd.DataFrame({"stay": series.stay, "code": series.value.astype(np.intp)}).drop_duplicates()
        parts.append(pd.Series(np.array(series.categories)[codes["code"]], codes["stay"], dtype="str"))
    if concept.kind == "static" and concept.name in cohort.stays:
        parts.append(cohort.stays[concept.name].dropna())
    categories = pd.concat(parts)
    patient_counts = (
        cohort.stays["patient_id"].take(categories.index).groupby(categories.to_numpy()).nunique()
    )
    return sorted(patient_counts.index[patient_counts >= min_patient_count])


def _collect_measurements(cohort: Cohort, concept: Concept) -> tuple[IntArray, FloatArray]:
    """The stay and the value of each timed measurement and each value on admission."""
    stays: list[IntArray] = [np.empty(0, np.intp)]
    values: list[FloatArray] = [np.empty(0)]
    if series := cohort.series.get(concept.name):
        stays.append(series.stay)
        values.append(series.value)
    if concept.kind == "static" and concept.name in cohort.stays:
        known = cohort.stays[concept.name].dropna()
        stays.append(known.index.to_numpy())
        values.append(np.zeros(len(known)) if concept.is_text else known.to_numpy(np.float64))
    return np.concatenate(stays), np.concatenate(values)


def _compute_daily_frequency(cohort: Cohort, name: str) -> float:
    """Counted in hours, so that a source with minutes compares with an hourly one."""
    if name not in cohort.series:
        return 0.0
    stay, hour = cohort.series[name].stay, to_grid_hour(cohort.series[name].second)
    starts_hour = (np.diff(stay, prepend=-1) != 0) | (np.diff(hour, prepend=0) != 0)
    on_grid = hour >= cohort.stays["first_hour"].to_numpy()[stay]
    return 24 * int((starts_hour & on_grid).sum()) / int(cohort.grid_offsets[-1])
