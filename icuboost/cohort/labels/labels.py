"""Labelled rows, and the task table that adds window features to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from icuboost.arrays import FloatArray
from icuboost.cohort.data import Cohort, Exclusion, Rows
from icuboost.cohort.death import drop_rows_after_death
from icuboost.cohort.features import WindowRecipe
from icuboost.cohort.quality import add_source_concepts
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, format_list, require_choice

BINARY_METRICS = ("auprc", "auroc", "log_loss")


class ConstantLabelError(InputError):
    """The label has the same value in every row."""


@dataclass(frozen=True)
class Labels:
    """The part of a `TaskTable` that does not depend on the inputs."""

    rows: Rows
    values: FloatArray
    name: str
    binary: bool
    exclusions: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    baselines: Mapping[str, FloatArray] = field(default_factory=dict)
    onsets: Rows | None = None
    horizon_hours: int | None = None
    concept_names: tuple[str, ...] = ()  # the concepts that decide the labels

    def require_rows(self, dataset: str) -> None:
        if not len(self.rows):
            reasons = "; ".join(
                f"{exclusion.count:,} {exclusion.unit}: {exclusion.reason}"
                for exclusion in self.exclusions
                if exclusion.count
            )
            raise InputError(
                f"No row of {dataset} has the label {self.name!r} ({reasons}). Choose another task."
            )


def window_table(cohort: Cohort, labels: Labels, inputs: Sequence[str], window_hours: int) -> TaskTable:
    """The labelled rows with the features of those inputs that the cohort has."""
    labels.require_rows(cohort.name)
    _require_inputs(cohort, inputs)
    # An empty column keeps its features, so that exports of one layout give tables of one layout.
    used = [name for name in inputs if cohort.has_values(name) or name in cohort.empty_concepts]
    recipe = WindowRecipe.from_cohort(cohort, used, window_hours)
    table = TaskTable(
        rows=labels.rows,
        features=recipe.features(cohort, labels.rows),
        label=labels.values,
        stays=cohort.stays,
        binary=labels.binary,
        label_name=labels.name,
        metrics=BINARY_METRICS if labels.binary else ("mse",),
        recipe=recipe,
        baselines=labels.baselines,
        onsets=labels.onsets,
        horizon_hours=labels.horizon_hours,
        evaluation_only=cohort.evaluation_only,
        exclusions=tuple(exclusion for exclusion in labels.exclusions if exclusion.count),
        notes=(*labels.notes, *_describe_absent_inputs(cohort, inputs)),
        source_concepts=add_source_concepts([*used, *labels.concept_names], cohort),
    )
    return drop_rows_after_death(table)


def require_measurements(cohort: Cohort, names: Sequence[str]) -> None:
    """Raise InputError if `cohort` lacks a concept in `names`, or has it in the wrong unit."""
    if absent := [name for name in names if name not in cohort.series]:
        meanings = " and ".join(f"{name} ({cohort.concepts[name].meaning})" for name in absent)
        raise InputError(
            f"The label needs {meanings}, which {cohort.name} lacks. "
            "Map a column to it, or choose another task."
        )
    cohort.require_plausible_units(names)


def _require_inputs(cohort: Cohort, inputs: Sequence[str]) -> None:
    for name in inputs:
        require_choice("task.inputs", name, cohort.concepts)
        if cohort.concepts[name].outcome:
            raise InputError(f"{name} is an outcome, assigned with hindsight. Remove it from task.inputs.")
    if not any(cohort.has_values(name) for name in inputs):
        raise InputError(
            f"{cohort.name} has none of the task's inputs. Set task.inputs to concepts that it has: "
            f"{format_list(cohort.series)}."
        )


def _describe_absent_inputs(cohort: Cohort, inputs: Sequence[str]) -> list[str]:
    site_count = cohort.stays["site"].nunique()
    groups = {
        "Inputs that the data lack": [name for name in inputs if not cohort.has_values(name)],
        "Inputs that some sites never record": [
            name for name in inputs if 0 < len(cohort.find_sites_with(name)) < site_count
        ],
    }
    return [f"{title}: {', '.join(names)}." for title, names in groups.items() if names]
