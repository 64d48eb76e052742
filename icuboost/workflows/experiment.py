"""The input of every workflow: the plugin objects of one experiment, and their resolved config."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from icuboost.cohort.concepts import Cleaning, Concept, load_concepts
from icuboost.cohort.filters import CohortFilters
from icuboost.execution.compute import Compute
from icuboost.plugins.capabilities import SelectsGamma
from icuboost.plugins.contracts import Anchor, Dataset, Evaluation, Model, Strategy, Task
from icuboost.tracking.settings import TrackingSettings

ESTIMATOR_PREFIX = "sklearn:"  # of the model's name in the config
# The settings with which `adapt` can redefine the model file's label.
LABEL_SETTINGS = ("task.label", "task.rule", "task.drugs")


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One experiment, ready to run."""

    config: dict[str, Any]  # resolved; holds all that affects the result, and no address or password
    dataset: Dataset
    filters: CohortFilters
    task: Task
    anchor: Anchor
    model: Model
    evaluation: Evaluation
    compute: Compute
    tracking: TrackingSettings
    explicit_keys: frozenset[str]  # the keys that the caller set
    has_explicit_anchor: bool  # an anchor other than none was requested
    overrides: tuple[str, ...] = ()  # the swept values
    part: str = ""  # the name of the study's part, if any
    has_python_objects: bool = False  # a DataFrame or an estimator, for which `config` has a placeholder
    # Creates the plugins of a `strategy` section. Deferred, as most workflows use no strategy.
    strategy_factory: Callable[[Mapping[str, Any]], dict[str, Strategy]] = field(compare=False, repr=False)
    # Composes an experiment from another resolved config, with this one's Python objects.
    recompose: Callable[[Mapping[str, Any]], Experiment] = field(compare=False, repr=False)

    def get_plugin_name(self, kind: str) -> str:
        return self.config[kind]["name"]

    def load_concepts(self) -> dict[str, Concept]:
        return load_concepts(self.config["concepts"], Cleaning(**self.config["cleaning"]))

    def load_strategies(self) -> dict[str, Strategy]:
        return self.strategy_factory(self.config["strategy"])

    @property
    def evaluation_selects_gamma(self) -> bool:
        """Whether the evaluation selects γ when `gamma` is unset."""
        return isinstance(self.evaluation, SelectsGamma) and self.evaluation.selects_gamma

    @property
    def has_nested_selection(self) -> bool:
        return self.config["evaluation"].get("select", "none") != "none"

    @property
    def title(self) -> str:
        task = getattr(self.task, "display_name", None) or self.get_plugin_name("task")
        model, dataset, evaluation = map(self.get_plugin_name, ("model", "dataset", "evaluation"))
        return f"{model} for {task} on {dataset}, by {evaluation}"


def is_estimator_name(name: object) -> bool:
    return str(name).startswith(ESTIMATOR_PREFIX)
