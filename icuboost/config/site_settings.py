"""The experiments of `predict` and `adapt`: the user's dataset with a model file's settings."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from icuboost.bundle.contents import Bundle
from icuboost.config.expand import parse_experiment
from icuboost.config.overrides import Argument, parse_allowed_overrides
from icuboost.errors import InputError
from icuboost.workflows.experiment import LABEL_SETTINGS, Experiment

_ADAPT_SETTINGS = (*LABEL_SETTINGS, "cohort.", "strategy.", "seed", "compute", "compute.", "tracking.")


def compose_prediction_experiment(bundle: Bundle, arguments: Sequence[Argument]) -> Experiment:
    stored = {section: bundle.settings[section] for section in ("concepts", "cleaning")}
    return _compose_site_experiment(arguments, stored, allowed=())


def compose_adaptation_experiment(bundle: Bundle, arguments: Sequence[Argument]) -> Experiment:
    model = dict(bundle.settings["model"])
    if "backend" in model:  # both back ends fit the same sensor, and a site may lack the patched XGBoost
        model["backend"] = "stock"
    return _compose_site_experiment(arguments, {**bundle.settings, "model": model}, _ADAPT_SETTINGS)


def _compose_site_experiment(
    arguments: Sequence[Argument], base: Mapping[str, Any], allowed: Collection[str]
) -> Experiment:
    overrides = parse_allowed_overrides(
        arguments, ("dataset", "dataset.", "concepts.", "gamma", *allowed), "it is fixed by the model file"
    )
    if "dataset" not in {override.key for override in overrides}:
        raise InputError(
            "dataset is required, as in dataset=table dataset.path=export.csv, "
            "or dataset=DataFrame in Python."
        )
    return parse_experiment(arguments, base, compares_strategies="strategy." in allowed)
