"""The early-warning tasks: circulatory failure and kidney failure."""

from dataclasses import dataclass, replace

from icuboost.cohort.data import Cohort
from icuboost.cohort.labels.circulatory import DEFAULT_DRUGS, PUBLISHED_DRUGS, detect_circulatory_events
from icuboost.cohort.labels.early_warning import build_early_warning_labels
from icuboost.cohort.labels.kidney import KIDNEY_RULES, detect_kidney_events
from icuboost.cohort.labels.labels import Labels
from icuboost.errors import require, require_choice
from icuboost.plugins.tasks.windowed import ForecastTask, require_names


@dataclass(frozen=True, kw_only=True)
class CirculatoryFailure(ForecastTask):
    rule: str
    map_limit: float
    lactate_limit: float
    drugs: list[str] | None
    phenylephrine: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("task.rule", self.rule, ("published", "no_drugs"))
        require(self.map_limit > 0, "task.map_limit", self.map_limit, "positive")
        require(self.lactate_limit > 0, "task.lactate_limit", self.lactate_limit, "positive")
        if self.drugs is not None:
            require(self.rule != "no_drugs", "task.drugs", self.drugs, "null under task.rule=no_drugs")
            require_names("task.drugs", self.drugs)

    def build_labels(self, cohort: Cohort) -> Labels:
        default_drugs = DEFAULT_DRUGS if self.phenylephrine else PUBLISHED_DRUGS
        drugs = () if self.rule == "no_drugs" else self.drugs or default_drugs
        events = detect_circulatory_events(cohort, self.map_limit, self.lactate_limit, drugs)
        labels = build_early_warning_labels(
            cohort, events, self.horizon_hours, "circulatory failure", self.rule
        )
        return replace(labels, concept_names=("lact", "map", *drugs))


@dataclass(frozen=True, kw_only=True)
class KidneyFailure(ForecastTask):
    rule: str

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("task.rule", self.rule, KIDNEY_RULES)

    def build_labels(self, cohort: Cohort) -> Labels:
        events = detect_kidney_events(cohort, self.rule)
        labels = build_early_warning_labels(cohort, events, self.horizon_hours, "kidney failure", self.rule)
        rule_concepts = (name for criterion in KIDNEY_RULES[self.rule] for name in criterion.concepts)
        return replace(labels, concept_names=("crea", *rule_concepts))
