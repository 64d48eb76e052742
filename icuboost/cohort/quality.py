"""Describe the quality flags of the concepts in use, in messages that may be stored and shared."""

from collections.abc import Collection, Iterable

from icuboost.cohort.data import Cohort, Correction
from icuboost.cohort.derived import find_source_concepts
from icuboost.cohort.flags import QualityFlag, find_quality_flags
from icuboost.errors import format_list

_MAX_NAMED_SITES = 12


def describe_data_quality(
    cohort: Cohort, concept_names: Iterable[str], units_checked: Collection[str] = ()
) -> list[str]:
    """The flags and corrections of `concept_names` and their sources, and a count of all other corrections.

    No sentence holds a value of fewer than `privacy.MIN_GROUP_PATIENTS` patients.
    """
    names = add_source_concepts(concept_names, cohort)
    flags = find_quality_flags(cohort, names, units_checked)
    # The message of a unit error quotes a median, however few patients the site has.
    messages = [
        f"{flag.concept} cannot be used as it is recorded; icuboost check says why."
        if flag.kind == "unit"
        else flag.message
        for flag in flags
        if flag.kind != "absent"
    ]
    messages += describe_absent_concepts(flags, cohort.stays["site"].nunique())
    messages += describe_corrections(
        correction for correction in cohort.corrections if correction.concept in names
    )
    if others := [correction for correction in cohort.corrections if correction.concept not in names]:
        dropped_count = sum(correction.count for correction in others if correction.dropped)
        converted_count = sum(correction.count for correction in others) - dropped_count
        other_names = format_list(sorted({correction.concept for correction in others}))
        messages.append(
            f"Cleaned in concepts that are not used here ({other_names}): "
            f"{converted_count:,} converted, {dropped_count:,} dropped."
        )
    return messages


def add_source_concepts(concept_names: Iterable[str], cohort: Cohort) -> tuple[str, ...]:
    """The names, followed by the concepts of `cohort` that they may be derived from."""
    names = list(concept_names)
    sources = {source for name in names for source in find_source_concepts(name, cohort.concepts)}
    if "rel_urine_rate" in (*names, *sources):
        sources.add("weight")
    emptied = {*cohort.empty_concepts, *(correction.concept for correction in cohort.corrections)}
    recorded = (name for name in sorted(sources) if cohort.has_values(name) or name in emptied)
    return tuple(dict.fromkeys([*names, *recorded]))


def describe_corrections(corrections: Iterable[Correction]) -> list[str]:
    """One sentence for each concept."""
    counts: dict[str, dict[str, int]] = {}
    for correction in corrections:
        by_description = counts.setdefault(correction.concept, {})
        by_description[correction.description] = (
            by_description.get(correction.description, 0) + correction.count
        )
    return [
        f"Cleaned {name}: {'; '.join(f'{count:,} {text}' for text, count in by_description.items())}."
        for name, by_description in sorted(counts.items())
    ]


def describe_absent_concepts(flags: Iterable[QualityFlag], site_count: int) -> list[str]:
    """Concepts that sites lack are many, so they are listed together."""
    absent = [flag for flag in flags if flag.kind == "absent"]
    if site_count <= _MAX_NAMED_SITES:
        return [
            f"Site {site} never or hardly records what other sites do: "
            f"{format_list((flag.concept for flag in absent if site in flag.sites), max_count=40)}."
            for site in sorted({site for flag in absent for site in flag.sites})
        ]
    absent.sort(key=lambda flag: -len(flag.sites))
    names = format_list(f"{flag.concept} ({len(flag.sites)})" for flag in absent)
    return [f"Never or hardly recorded at some sites (count): {names}."] if absent else []
