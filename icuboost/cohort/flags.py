"""Detect data errors that invalidate comparisons across sites."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.arrays import IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Rows, to_grid_hour
from icuboost.cohort.description import iterate_concept_values
from icuboost.cohort.hourly import build_time_keys, find_latest_values, get_hourly_series
from icuboost.cohort.units import Conversion, is_implausible, list_conversions
from icuboost.errors import format_list, require_choice
from icuboost.privacy import MIN_GROUP_PATIENTS

_MIN_SITE_STAYS = 5  # fewer can be a few very ill patients
_SITE_COUNT_THRESHOLD = 20
_MIN_UNIT_RATIO = 1.8
_ADULT_AGE = 16
_BODY_SIZE_CONCEPTS = ("tv", "minute_vol", "cout", "urine_rate")
_MIN_FLAGGED_FRACTION = 0.05
_MAX_UNEXPLAINED_RATIO = 5
_MAX_ABSENT_COVERAGE = 0.05  # of the coverage elsewhere
_VENOUS_SAO2_LIMIT, _MIN_NORMAL_SPO2 = 80, 92
# The plausible ranges of these hold their other unit too, so a site is compared with an ICU's usual median.
_REFERENCE_MEDIANS = {"lact": 2.0, "glu": 130.0, "bili": 0.8}


@dataclass(frozen=True)
class QualityFlag:
    kind: str  # unit, scale, range, absent, venous or repeats
    concept: str
    sites: tuple[str, ...]
    message: str
    stops_run: bool = False
    ratio: float = np.nan  # of a scale: how many times larger or smaller than usual


def find_quality_flags(
    cohort: Cohort, concept_names: Collection[str] | None = None, units_checked: Collection[str] = ()
) -> list[QualityFlag]:
    """The flags of `concept_names`, or of all concepts. Only a unit flag quotes a small group's values."""
    names = cohort.concepts if concept_names is None else concept_names
    site_code, sites = pd.factorize(cohort.stays["site"], sort=True)
    flags: list[QualityFlag] = []
    absent: list[QualityFlag] = []
    for concept, stay, values in iterate_concept_values(cohort, names):
        counts = _count_values_by_site(stay, site_code).set_axis(sites)
        if concept.name in cohort.unit_problems:
            outside = np.bincount(site_code[stay[is_implausible(values, concept)]], minlength=len(sites))
            flags.append(_flag_unit(cohort, concept, tuple(sites[outside > counts["values"] / 2])))
        elif _is_quantity(concept):
            flags += _flag_range(cohort, concept, counts, site_code[stay[is_implausible(values, concept)]])
        absent += _flag_absent_concept(concept, counts)
    flags += find_scale_flags(cohort, set(names).difference(units_checked, cohort.unit_problems))
    if "sao2" in names:
        flags += _flag_venous_samples(cohort)
    return [*flags, *_flag_duplicate_amounts(cohort, names), *absent]


def apply_scale_flags(cohort: Cohort, units_checked: Collection[str]) -> Cohort:
    """Add each scale flag that a known unit explains to `unit_problems`, so that using it fails."""
    for name in units_checked:
        require_choice("cohort.units_checked", name, cohort.concepts)
    names = {name for name, concept in cohort.concepts.items() if list_conversions(concept)}
    flags = find_scale_flags(cohort, names.difference(units_checked, cohort.unit_problems))
    problems = {flag.concept: flag.message for flag in flags if flag.stops_run}
    return replace(cohort, unit_problems={**cohort.unit_problems, **problems})


def find_scale_flags(cohort: Cohort, concept_names: Collection[str] | None = None) -> Iterator[QualityFlag]:
    """Sites whose unit seems to differ from the others', whether or not their values are plausible.

    Each stay counts once, with its first value, so that one long and unusual stay cannot dominate a site.
    """
    site, patient = pd.Categorical(cohort.stays["site"]), pd.factorize(cohort.stays["patient_id"])[0]
    is_child = (cohort.stays.get("age", pd.Series(np.nan, cohort.stays.index)) < _ADULT_AGE).to_numpy()
    for concept, stay, values in iterate_concept_values(cohort, concept_names):
        # Ratios are unstable around zero, and an amount depends on how often it is entered.
        if _is_quantity(concept) and concept.bounds[0] >= 0 and not concept.summed:
            is_size_dependent = concept.kind in ("static", "rate") or concept.name in _BODY_SIZE_CONCEPTS
            positive = np.flatnonzero((values > 0) & ~(is_child[stay] & is_size_dependent))
            first = positive[np.flatnonzero(np.diff(stay[positive], prepend=-1))]
            frame = pd.DataFrame({"value": values[first], "patient": patient[stay[first]]})
            groups = frame.groupby(site[stay[first]], observed=True)
            quartiles = pd.concat(
                [groups["value"].quantile(quantile) for quantile in (0.25, 0.5, 0.75)], axis=1
            )
            # Among many sites, a small one is an outlier by chance.
            min_stay_count = _MIN_SITE_STAYS * (1 if groups.ngroups <= _SITE_COUNT_THRESHOLD else 2)
            is_compared = groups.size() >= min_stay_count
            yield from _flag_scale_outliers(
                concept, quartiles[is_compared], groups["patient"].nunique()[is_compared]
            )


def _count_values_by_site(stay: IntArray, site_code: IntArray) -> pd.DataFrame:
    value_counts = np.bincount(stay, minlength=len(site_code))
    counts = {"site_stays": None, "stays": value_counts > 0, "values": value_counts}
    return pd.DataFrame({name: np.bincount(site_code, weights) for name, weights in counts.items()})


def _flag_unit(cohort: Cohort, concept: Concept, sites: tuple[str, ...]) -> QualityFlag:
    suffix = f" This holds at {len(sites)} sites: {format_list(sites)}." if len(sites) > 1 else ""
    return QualityFlag(
        "unit", concept.name, sites, cohort.unit_problems[concept.name] + suffix, stops_run=True
    )


def _is_quantity(concept: Concept) -> bool:
    return concept.kind != "indicator" and not concept.is_text and not concept.outcome


def _flag_scale_outliers(
    concept: Concept, quartiles: pd.DataFrame, patient_counts: pd.Series
) -> Iterator[QualityFlag]:
    """Flag sites whose interquartile range is disjoint from the others', by a unit factor or a large one."""
    site_quartiles, outliers = quartiles.to_numpy(), []
    for index, (low, median, high) in enumerate(site_quartiles):
        others = np.delete(site_quartiles, index, axis=0)
        others_low, reference, others_high = np.median(others, axis=0) if len(others) else (0, 0, np.inf)
        is_disjoint = low > others_high or high < others_low
        if (
            _compute_fold_change(median, _REFERENCE_MEDIANS.get(concept.name, median))
            > _MAX_UNEXPLAINED_RATIO
        ):
            is_disjoint, reference = True, _REFERENCE_MEDIANS[concept.name]
        if is_disjoint and _compute_fold_change(median, reference) > _MIN_UNIT_RATIO:
            outliers.append(
                (
                    quartiles.index[index],
                    median,
                    reference,
                    _find_matching_conversion(concept, median, reference),
                )
            )
    explained = [outlier for outlier in outliers if outlier[3] is not None]
    large = [
        outlier
        for outlier in outliers
        if _compute_fold_change(outlier[1], outlier[2]) > _MAX_UNEXPLAINED_RATIO
    ]
    if (
        flagged := explained or large[: 1 if len(site_quartiles) == 2 else None]
    ):  # of two sites, either may be wrong
        (site, median, reference, conversion), sites = flagged[0], tuple(outlier[0] for outlier in flagged)
        remedy = (
            f"The likely unit is {conversion.unit}; declare it in the dataset's mapping. If the values are "
            f"right, add cohort.units_checked=[{concept.name}] (to predict or adapt, "
            f"--units-checked {concept.name})."
            if conversion
            else "Check whether the unit, the test or the patients differ."
        )
        # A median is quoted only with enough patients on either side of it.
        if min(patient_counts[site], patient_counts.drop(site).sum() or np.inf) >= 2 * MIN_GROUP_PATIENTS:
            reference_text = f"{_format_number(reference)} {concept.unit}".rstrip()
            finding = (
                f"is typically {_format_number(median)} at site {site}, against {reference_text} elsewhere"
            )
        else:
            direction = "higher" if median > reference else "lower"
            finding = f"is typically far {direction} at site {site} than elsewhere"
        suffix = f" Also at: {format_list(sites[1:])}." if sites[1:] else ""
        yield QualityFlag(
            "scale",
            concept.name,
            sites,
            f"{_format_concept(concept)} {finding}. {remedy}{suffix}",
            stops_run=conversion is not None,
            ratio=_compute_fold_change(median, reference),
        )


def _format_number(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _find_matching_conversion(concept: Concept, median: float, reference: float) -> Conversion | None:
    """Return the conversion that brings `median` nearest to `reference`, if it is then close."""
    distance = {
        conversion: _compute_fold_change(float(conversion(np.array(median))), reference)
        for conversion in list_conversions(concept)
    }
    best = min(distance, key=distance.__getitem__, default=None)
    return best if best and distance[best] < _compute_fold_change(median, reference) ** (1 / 3) else None


def _compute_fold_change(first: float, second: float) -> float:
    return max(first / second, second / first) if min(first, second) > 0 else np.inf


def _flag_range(
    cohort: Cohort, concept: Concept, counts: pd.DataFrame, outside_site_code: IntArray
) -> Iterator[QualityFlag]:
    """Sites at which many recorded values were cleaned, or under cleaning.values=clip still lie outside."""
    outside = pd.Series(np.bincount(outside_site_code, minlength=len(counts)), counts.index)
    recorded = counts["values"]
    for correction in cohort.corrections:
        if correction.concept == concept.name:
            corrected = pd.Series(correction.site_counts, dtype=np.int64).reindex(counts.index, fill_value=0)
            outside, recorded = outside + corrected, recorded + corrected * correction.dropped
    flagged_fractions = (outside / recorded)[(outside > _MIN_FLAGGED_FRACTION * recorded) & (outside >= 10)]
    if len(flagged_fractions):
        patient_counts = _count_patients(cohort, concept.name)
        descriptions = (
            f"{fraction:.0%} at {site}" if patient_counts.get(site, 0) >= MIN_GROUP_PATIENTS else f"at {site}"
            for site, fraction in flagged_fractions.items()
        )
        yield QualityFlag(
            "range",
            concept.name,
            tuple(flagged_fractions.index),
            f"{_format_concept(concept)} is often implausible: {format_list(descriptions, max_count=5)}. "
            "Look for two units, two "
            "tests or a code for missing values in one column.",
        )


def _count_patients(cohort: Cohort, name: str) -> pd.Series:
    """By site, the patients who have a value of the concept."""
    _, stay, _ = next(iterate_concept_values(cohort, [name]))
    return cohort.stays.take(np.unique(stay)).groupby("site")["patient_id"].nunique()


def _flag_venous_samples(cohort: Cohort) -> Iterator[QualityFlag]:
    if "sao2" not in cohort.series or "sao2" in cohort.unit_problems:
        return
    sao2 = cohort.series["sao2"]
    sao2 = sao2.select_measurements(sao2.value >= cohort.concepts["sao2"].bounds[0])
    oximetry, rows = get_hourly_series(cohort, "spo2"), Rows(sao2.stay, to_grid_hour(sao2.second) * HOUR)
    same_hour = np.isin(
        build_time_keys(rows.stay, rows.second), build_time_keys(oximetry.stay, oximetry.second)
    )
    low = sao2.value < _VENOUS_SAO2_LIMIT
    readings = pd.DataFrame(
        {
            "low": low,
            "paired": low & same_hour,
            "saturated": low & same_hour & (find_latest_values(oximetry, rows) >= _MIN_NORMAL_SPO2),
        }
    ).groupby(cohort.stays["site"].to_numpy()[sao2.stay])
    counts = readings.sum().assign(size=readings.size())
    is_confirmed = (counts["paired"] >= 10) & (counts["saturated"] < counts["paired"] / 2)
    counts = counts[
        (counts["low"] >= 5) & (counts["low"] > _MIN_FLAGGED_FRACTION * counts["size"]) & ~is_confirmed
    ]
    if counts.empty:
        return
    sites = tuple(counts.index)
    low_stays = cohort.stays.take(sao2.stay[low])
    total, details = counts.sum(), ""
    if low_stays["patient_id"][low_stays["site"].isin(sites)].nunique() >= MIN_GROUP_PATIENTS:
        details = f" There, {total['low'] / total['size']:.1%} of its values are below {_VENOUS_SAO2_LIMIT}%."
        if total["paired"]:
            details += (
                f" In {total['saturated']:,} of the {total['paired']:,} that have pulse oximetry in the same "
                f"hour, it shows {_MIN_NORMAL_SPO2}% or more."
            )
    message = (
        f"sao2 looks partly venous at site {format_list(sites, max_count=5)}.{details} Export arterial ones "
        "only."
    )
    yield QualityFlag("venous", "sao2", sites, message)


def _flag_duplicate_amounts(cohort: Cohort, names: Collection[str]) -> Iterator[QualityFlag]:
    """Flag duplicate rows of amounts, as from a join, which inflate the sums."""
    for name, series in cohort.series.items():
        if name in names and cohort.concepts[name].summed:
            is_duplicate = (np.diff(build_time_keys(series.stay, series.second)) == 0) & (
                np.diff(series.value) == 0
            )
            duplicate_count = np.count_nonzero(is_duplicate & (series.value[1:] > 0))
            if duplicate_count > _MIN_FLAGGED_FRACTION * len(series.value):
                yield QualityFlag(
                    "repeats",
                    name,
                    tuple(sorted(cohort.stays["site"].take(series.stay[1:][is_duplicate]).unique())),
                    f"{duplicate_count:,} of {len(series.value):,} entries of {name} "
                    "repeat another's stay, time and "
                    "amount, and are added up. Remove rows that were exported twice.",
                )


def _flag_absent_concept(concept: Concept, counts: pd.DataFrame) -> Iterator[QualityFlag]:
    """Flag sites whose coverage of `concept` is near zero relative to the other sites'."""
    other_stays = (counts["site_stays"].sum() - counts["site_stays"]).clip(lower=1)
    expected = counts["site_stays"] * (counts["stays"].sum() - counts["stays"]) / other_stays
    if sites := tuple(counts.index[(expected >= 2) & (counts["stays"] <= _MAX_ABSENT_COVERAGE * expected)]):
        yield QualityFlag(
            "absent",
            concept.name,
            sites,
            f"{concept.name} is never or hardly recorded at: {format_list(sites)}.",
        )


def _format_concept(concept: Concept) -> str:
    return concept.name if concept.meaning == concept.name else f"{concept.name} ({concept.meaning})"
