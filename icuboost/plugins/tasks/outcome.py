"""The task for a label that comes with the data."""

from collections.abc import Collection
from dataclasses import dataclass

from icuboost.cohort.data import Cohort
from icuboost.cohort.labels.labels import Labels, window_table
from icuboost.cohort.labels.outcome import (
    build_outcome_labels,
    find_leaking_concepts,
    resolve_outcome_name,
    select_outcome_inputs,
)
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.plugins.tasks.windowed import require_hours, require_names


@dataclass(frozen=True, kw_only=True)
class OutcomeTask:
    label: str
    at_hour: int | None
    window_hours: int
    inputs: list[str] | None
    exclude: list[str]
    regression: bool = False

    def __post_init__(self) -> None:
        require_hours("task.window_hours", self.window_hours)
        if self.at_hour is not None:
            require_hours("task.at_hour", self.at_hour, minimum=0)
        if self.inputs is not None:
            require_names("task.inputs", self.inputs)

    def build_labels(self, cohort: Cohort) -> Labels:
        """The labels without features, which is enough to count rows."""
        return build_outcome_labels(
            cohort, resolve_outcome_name(cohort, self.label), self.at_hour, self.regression
        )

    def check_inputs(self, cohort: Cohort, input_names: Collection[str]) -> None:
        label = resolve_outcome_name(cohort, self.label)
        if leaking := find_leaking_concepts(cohort, label) & set(input_names):
            raise InputError(
                f"The model takes {min(leaking)} as an input, which leaks the label {label}. "
                "Set task.label to another label, or use a model without that input."
            )

    def build(self, cohort: Cohort) -> TaskTable:
        inputs = select_outcome_inputs(
            cohort, resolve_outcome_name(cohort, self.label), self.inputs, self.exclude
        )
        return window_table(cohort, self.build_labels(cohort), inputs, self.window_hours)
