"""Summary statistics of a cohort: its environments, and each concept's coverage and range."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort, Correction
from icuboost.cohort.units import is_implausible

_QUANTILES = {"min": 0, "p25": 0.25, "median": 0.5, "p75": 0.75, "max": 1}


def summarise_environments(cohort: Cohort) -> pd.DataFrame:
    stays = cohort.stays.assign(hours=np.diff(cohort.grid_offsets))
    sizes = stays.groupby(["site", "environment"]).agg(
        patients=("patient_id", "nunique"),
        stays=("stay_id", "size"),
        hours=("hours", "sum"),
        median_hours=("hours", "median"),
        longest_hours=("hours", "max"),
    )
    return sizes.reset_index().astype({"median_hours": int})


def summarise_concepts(cohort: Cohort) -> pd.DataFrame:
    """One row per concept that has values. `coverage` is the fraction of stays with any.

    `outside` is the fraction of the recorded values that were cleaned, or are still implausible.
    """
    corrections = _group_corrections(cohort)
    rows = [
        {"concept": concept.name, "unit": concept.unit}
        | _summarise_values(concept, stay, values, len(cohort.stays), corrections[concept.name])
        for concept, stay, values in iterate_concept_values(cohort)
    ]
    return pd.DataFrame(rows)


def summarise_concepts_by_site(cohort: Cohort) -> pd.DataFrame:
    """As `summarise_concepts`, with one row per concept and site, even a site without values."""
    codes, sites = pd.factorize(cohort.stays["site"], sort=True)
    codes, sizes, rows = codes.astype(np.min_scalar_type(len(sites))), np.bincount(codes), []
    corrections = _group_corrections(cohort)
    for concept, stay, values in iterate_concept_values(cohort):
        order = np.argsort(codes[stay], kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(codes[stay], minlength=len(sites)))[:-1])
        rows += [
            {"concept": concept.name, "site": site, "site_stays": size}
            | _summarise_values(concept, stay[part], values[part], int(size), corrections[concept.name], site)
            for site, size, part in zip(sites, sizes, parts, strict=True)
        ]
    return pd.DataFrame(rows)


def iterate_concept_values(
    cohort: Cohort, names: Collection[str] | None = None
) -> Iterator[tuple[Concept, IntArray, FloatArray]]:
    """Each concept's values in order of their stays. A static one has its value on admission, if any has."""
    for name, concept in cohort.concepts.items():
        if names is not None and name not in names:
            continue
        if concept.kind == "static" and name in cohort.stays and cohort.stays[name].notna().any():
            known = cohort.stays[name].dropna()
            values = np.zeros(len(known)) if concept.is_text else known.to_numpy(np.float64)
            yield concept, known.index.to_numpy(), values
        elif name in cohort.series:
            yield concept, cohort.series[name].stay, cohort.series[name].value


def _group_corrections(cohort: Cohort) -> dict[str, list[Correction]]:
    return {
        name: [correction for correction in cohort.corrections if correction.concept == name]
        for name in cohort.concepts
    }


def _summarise_values(
    concept: Concept,
    stay: IntArray,
    values: FloatArray,
    stay_count: int,
    corrections: list[Correction],
    site: str | None = None,
) -> dict[str, float]:
    outside_count, recorded_count = np.count_nonzero(is_implausible(values, concept)), len(values)
    for correction in corrections:
        count = sum(correction.site_counts.values()) if site is None else correction.site_counts.get(site, 0)
        outside_count, recorded_count = outside_count + count, recorded_count + count * correction.dropped
    measured_stay_count = np.count_nonzero(np.diff(stay, prepend=-1))
    has_range = len(values) > 0 and not concept.is_text
    quantiles = np.quantile(values, [*_QUANTILES.values()]) if has_range else [np.nan] * len(_QUANTILES)
    return {
        "values": len(values),
        "stays": measured_stay_count,
        "coverage": measured_stay_count / stay_count,
        **dict(zip(_QUANTILES, quantiles, strict=True)),
        "outside": outside_count / recorded_count if recorded_count and not concept.is_text else np.nan,
    }
