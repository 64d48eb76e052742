"""The regression tasks: lactate, creatinine or another concept some hours from now."""

from dataclasses import dataclass

from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.data import Cohort
from icuboost.cohort.labels.future_value import build_future_value_labels
from icuboost.cohort.labels.labels import Labels
from icuboost.plugins.tasks.windowed import ForecastTask


@dataclass(frozen=True, kw_only=True)
class FutureValue(ForecastTask):
    concept: str
    concept_is_input: bool = True

    @property
    def display_name(self) -> str:
        """What the task predicts. For a task's own concept, that is the task's name."""
        concept = load_concepts().get(self.concept)
        return concept.meaning if concept else self.concept

    def get_inputs(self, cohort: Cohort) -> list[str]:
        """An outcome is assigned retrospectively, so even its past values are excluded."""
        is_input = self.concept_is_input and not cohort.concepts[self.concept].outcome
        return list(dict.fromkeys([*self.inputs, self.concept])) if is_input else self.inputs

    def get_log_offset(self, cohort: Cohort) -> float | None:
        return cohort.concepts[self.concept].log_offset

    def build_labels(self, cohort: Cohort) -> Labels:
        return build_future_value_labels(cohort, self.concept, self.horizon_hours)
