"""Contract checks for plugin authors. Each raises a `ContractError` that names the broken rule."""

from icuboost import progress
from icuboost.config.expand import parse_experiment
from icuboost.errors import require_choice
from icuboost.plugins.registry import PLUGIN_KINDS
from icuboost.report import terminal
from icuboost.testing.anchors import check_anchor
from icuboost.testing.datasets import check_dataset
from icuboost.testing.evaluations import check_evaluation
from icuboost.testing.models import check_model
from icuboost.testing.rules import ContractError
from icuboost.testing.strategies import check_strategy
from icuboost.testing.tasks import check_task
from icuboost.workflows.prepare import ExperimentPreparer, load_cohort

progress.set_listener(terminal)

__all__ = [
    "ContractError",
    "check_anchor",
    "check_dataset",
    "check_evaluation",
    "check_model",
    "check_plugin",
    "check_strategy",
    "check_task",
]


def check_plugin(kind: str, name: str, *settings: str) -> None:
    """Check an installed plugin as `icuboost run` with these `settings` would use it. Nothing is stored."""
    require_choice("The kind", kind, PLUGIN_KINDS)
    # `strategy.names` needs an entry besides the reference, which may be the one that is checked.
    selection = f"strategy.names=[{name},target_only]" if kind == "strategy" else f"{kind}={name}"
    experiment = parse_experiment([selection, *settings], compares_strategies=kind == "strategy")
    if kind == "dataset":
        check_dataset(experiment.dataset, experiment.config["concepts"])
    elif kind == "task":
        check_task(experiment.task, load_cohort(experiment))
    elif kind == "anchor":
        check_anchor(experiment.anchor, experiment.task.build(load_cohort(experiment)))
    elif kind == "model":
        check_model(experiment.model, ExperimentPreparer().prepare_experiment(experiment).problem)
    elif kind == "strategy":
        check_strategy(
            experiment.load_strategies()[name],
            experiment.model,
            ExperimentPreparer().prepare_experiment(experiment).problem,
        )
    else:
        check_evaluation(experiment.evaluation, ExperimentPreparer().prepare_experiment(experiment).problem)
