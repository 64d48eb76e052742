"""Validates the setting dataset.running_totals."""

from collections.abc import Collection, Mapping

from icuboost.cohort.concepts import Concept
from icuboost.errors import require, require_choice


def check_running_totals(
    names: Collection[str], concepts: Mapping[str, Concept], available: Collection[str]
) -> None:
    """`available` names the concepts that the dataset has."""
    for name in names:
        require_choice(
            "dataset.running_totals", name, [concept.name for concept in concepts.values() if concept.summed]
        )
        require(name in available, "dataset.running_totals", name, "a concept of the dataset")
