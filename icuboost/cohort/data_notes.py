"""The data notes that every command reports after reading a dataset."""

from collections.abc import Collection, Iterable

from icuboost.cohort.data import Cohort
from icuboost.cohort.quality import describe_data_quality

CLIPPED_VALUES = (
    "cleaning.values=clip, as in the anchor paper and in release 0.1.0: implausible values are clipped in "
    "features and can decide labels. cleaning.values=convert converts or drops them."
)


def list_data_notes(
    cohort: Cohort, concept_names: Iterable[str], units_checked: Collection[str]
) -> list[str]:
    """List the exclusions, conversions and quality flags. The notes may be stored and shared."""
    # The corrections already count the values that cleaning dropped.
    cleaned = {f"impossible value of {correction.concept}" for correction in cohort.corrections}
    excluded = [
        exclusion.describe()
        for exclusion in cohort.exclusions
        if exclusion.count and exclusion.reason not in cleaned
    ]
    is_clipped = any(concept.clipped for concept in cohort.concepts.values())
    quality = describe_data_quality(cohort, concept_names, units_checked)
    return [*excluded, *cohort.notes, *quality, *[CLIPPED_VALUES] * is_clipped]
