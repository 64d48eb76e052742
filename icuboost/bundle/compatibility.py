"""Compare a site's data with a model's training data. Only a unit mismatch raises an error."""

import math
from collections.abc import Collection

import numpy as np
import pandas as pd

from icuboost.bundle.contents import Bundle
from icuboost.bundle.profile import InputProfile, compute_patient_medians, list_categories
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.cohort.units import list_conversions
from icuboost.errors import InputError, format_list, require_choice
from icuboost.results import Findings, Table

_MIN_UNIT_ERROR_PATIENTS = 20  # with fewer, severe illness can explain the median: warn only
_MIN_UNIT_RATIO = 1.3  # units closer than this, such as mbar and cmH2O, are indistinguishable
_MAX_FREQUENCY_RATIO = 2
# Lower percentile of the training range -> maximum fraction of patients outside that range.
_MAX_OUTSIDE_FRACTIONS = {1: 0.1, 10: 0.5}


def check_inputs(
    bundle: Bundle, cohort: Cohort, units_checked: Collection[str] = (), min_patient_count: int = 1
) -> list[str]:
    """Raise InputError for a unit mismatch, and return notes on the other differences.

    `units_checked` names the concepts whose unit the user has confirmed; their medians are not checked.
    The notes quote no category or median of fewer than `min_patient_count` patients.
    """
    concepts = bundle.recipe.concepts
    for name in units_checked:
        require_choice("A concept with a checked unit", name, cohort.concepts)
    for concept in concepts:
        _require_same_definition(concept, cohort)
    cohort.require_plausible_units(concept.name for concept in concepts)
    used = [concept for concept in concepts if bundle.inputs[concept.name].measured_share]
    absent = [concept.name for concept in used if not cohort.has_values(concept.name)]
    if used and len(absent) == len(used):
        raise InputError(
            f"{cohort.name} has none of the model's inputs: {format_list(absent, 40)}. "
            "Map its columns to them."
        )
    notes = [f"Absent inputs, which count as never measured or given: {format_list(absent, 200)}."] * bool(
        absent
    )
    for concept in used:
        profile = bundle.inputs[concept.name]
        notes += _describe_unseen_categories(concept, profile, cohort, min_patient_count)
        if concept.name not in units_checked:
            notes += _check_site_medians(
                concept, profile, compute_patient_medians(cohort, concept), min_patient_count
            )
    return notes + _describe_missing_site_inputs(used, cohort)


def assess_compatibility(bundle: Bundle, cohort: Cohort) -> Findings:
    """Compare each input's measurement frequency and value range in `cohort` and in training."""
    rows = [
        _build_comparison_row(concept, bundle.inputs[concept.name], cohort)
        for concept in bundle.recipe.concepts
    ]
    frame = pd.DataFrame(rows)
    notes = [
        f"{title}: {format_list(names, 40)}."
        for finding, title in (
            ("measured less often", "Measured less than half as often as in training"),
            ("measured more often", "Measured more than twice as often as in training"),
            ("out of range", "Outside the training range for many patients"),
        )
        if (names := frame["concept"][frame["finding"].str.contains(finding)].tolist())
    ]
    used_findings = frame["finding"][frame["stays_measured_training"] > 0]
    notes.append(
        "Like the training data in range and frequency: "
        f"{(used_findings == 'alike').sum()} of {len(used_findings)} inputs."
    )
    title = "The model's inputs, in training and here (ranges are of the patients' medians)"
    return Findings(tables={"compatibility": Table(title, frame)}, notes=notes)


def _require_same_definition(concept: Concept, cohort: Cohort) -> None:
    local = cohort.concepts.get(concept.name, concept)
    for field in ("unit", "kind", "summed"):
        if getattr(local, field) != getattr(concept, field):
            raise InputError(
                f"The model takes {concept.name} with {field}={getattr(concept, field)!r}, but here it has "
                f"{field}={getattr(local, field)!r}. Convert the data, and remove concepts.{concept.name}."
            )


def _describe_unseen_categories(
    concept: Concept, profile: InputProfile, cohort: Cohort, min_patient_count: int
) -> list[str]:
    if not (unseen := set(list_categories(cohort, concept)) - set(profile.categories)):
        return []
    names = sorted(unseen.intersection(list_categories(cohort, concept, min_patient_count)))
    if rare_count := len(unseen) - len(names):
        names.append(f"{rare_count} that fewer than {min_patient_count} patients have")
    return [f"Unseen categories of {concept.name}, which tell the model nothing: {format_list(names)}."]


def _check_site_medians(
    concept: Concept, profile: InputProfile, medians: pd.Series, min_patient_count: int
) -> list[str]:
    """Check each site's median, which a wrong unit shifts even within the plausible range."""
    if (training_range := profile.get_percentile_range(10)) is None:
        return []
    notes = []
    for site, (median, patient_count) in medians.groupby(level=0).agg(["median", "size"]).iterrows():
        if training_range[0] <= median <= training_range[1]:
            continue
        median_text = f"{median:.3g}" if patient_count >= min_patient_count else "unusual"
        finding = (
            f"The median {concept.name} ({concept.meaning}) at site {site} is {median_text}, "
            "while 80% of the training patients lay between "
            f"{training_range[0]:g} and {training_range[1]:g} {concept.unit}".rstrip()
        )
        unit = _find_matching_unit(concept, profile, median)
        if unit and patient_count >= _MIN_UNIT_ERROR_PATIENTS:
            raise InputError(
                f"{finding}. The likely unit is {unit}. Declare it in the dataset's mapping, or convert the "
                f"values. If they are in {concept.unit}, add --units-checked {concept.name} (in Python, "
                f"units={{{concept.name!r}: {concept.unit!r}}})."
            )
        if (
            unit
            or patient_count >= _MIN_UNIT_ERROR_PATIENTS
            or not _is_plausible_median(median, training_range)
        ):
            notes.append(f"{finding}. Check its unit" + (f": {unit} would fit." if unit else "."))
    return notes[:3] + [f"The same holds for {concept.name} at {len(notes) - 3} more sites."] * (
        len(notes) > 3
    )


def _is_plausible_median(median: float, training_range: tuple[float, float]) -> bool:
    """Whether illness alone can explain a small group's `median`, given `training_range`."""
    return training_range[0] <= 0 or training_range[0] / 5 <= median <= training_range[1] * 5


def _find_matching_unit(concept: Concept, profile: InputProfile, median: float) -> str | None:
    """Return the known unit, if any, that converts `median` into the training interquartile range."""
    low, high = profile.get_percentile_range(25) or (math.nan, math.nan)
    for conversion in list_conversions(concept):
        is_distinct = conversion.shift or abs(math.log(conversion.factor)) > math.log(_MIN_UNIT_RATIO)
        if is_distinct and low <= conversion(np.array(median)) <= high:
            return conversion.unit
    return None


def _describe_missing_site_inputs(used: list[Concept], cohort: Cohort) -> list[str]:
    site_count = cohort.stays["site"].nunique()
    timed = [concept.name for concept in used if concept.kind != "static"]
    names = [name for name in timed if 0 < len(cohort.find_sites_with(name)) < site_count]
    return [f"Inputs that are absent at some of the sites: {format_list(names, 200)}."] if names else []


def _build_comparison_row(concept: Concept, training: InputProfile, cohort: Cohort) -> dict[str, object]:
    local, medians = InputProfile.from_cohort(cohort, concept), compute_patient_medians(cohort, concept)
    percent = 1 if training.get_percentile_range(1) else 10  # a small training set has no outer percentiles
    training_range = training.get_percentile_range(percent)
    outside_fraction = float((~medians.between(*training_range)).mean()) if training_range else math.nan
    rates = [item.measured_share if item.per_day is None else item.per_day for item in (training, local)]
    if not all(rates):
        findings = ["absent" if rates[0] else "not in training"]
    else:
        conditions = {
            "measured less often": rates[1] * _MAX_FREQUENCY_RATIO < rates[0],
            "measured more often": rates[1] > rates[0] * _MAX_FREQUENCY_RATIO,
            "out of range": outside_fraction > _MAX_OUTSIDE_FRACTIONS[percent]
            and len(medians) >= _MIN_UNIT_ERROR_PATIENTS,
            "unseen categories": not set(list_categories(cohort, concept)) <= set(training.categories),
        }
        findings = [finding for finding, applies in conditions.items() if applies]
    row: dict[str, object] = {"concept": concept.name, "unit": concept.unit}
    row["finding"] = ", ".join(findings) or "alike"
    for side, profile in (("training", training), ("here", local)):
        row[f"stays_measured_{side}"] = profile.measured_share
        row[f"per_day_{side}"] = math.nan if profile.per_day is None else profile.per_day
        for name, key in (("p10", "10"), ("median", "50"), ("p90", "90")):
            row[f"{name}_{side}"] = profile.percentiles.get(key, math.nan)
    return row | {"outside_training_range": outside_fraction}
