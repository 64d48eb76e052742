"""Expand `key=value` arguments into experiments: one, a sweep, or a study of several sweeps."""

import math
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from icuboost.config.compose import compose_experiment
from icuboost.config.overrides import Argument, Assignment, Override, check_sweep_size, parse_overrides
from icuboost.config.schema import UnknownSettingError
from icuboost.errors import InputError, format_list, require_choice
from icuboost.plugins import registry
from icuboost.plugins.capabilities import HasGamma
from icuboost.plugins.contracts import Task
from icuboost.tracking.config_file import read_config
from icuboost.tracking.data_paths import relocate_data_paths
from icuboost.tracking.settings import TrackingSettings
from icuboost.workflows.experiment import Experiment

DATA_SECTIONS = ("dataset", "concepts", "cleaning", "cohort", "preset")
TASK_SECTIONS = (*DATA_SECTIONS, "task", "protocol")
_UNSWEEPABLE_KEYS = ("compute", "tracking", "experiment")


def parse_experiment(
    arguments: Sequence[Argument],
    base: Mapping[str, Any] | Path | None = None,
    only: Collection[str] | None = None,
    compares_strategies: bool = False,
) -> Experiment:
    """`base` is a stored config, or its file. `only` names the sections that the command uses."""
    overrides = parse_overrides(arguments)
    for override in overrides:
        if override.is_swept or override.key == "experiment":
            raise InputError(
                f"{override.key} expands to several runs. Use icuboost sweep, or give one value; "
                "a list is written [a,b], and text with a comma needs inner quotes, "
                f"""as in "{override.key}='a, b'"."""
            )
        if only is not None and override.key.partition(".")[0] not in only:
            raise InputError(f"This command does not use {override.key}. It takes: {format_list(only)}.")
    experiment = compose_experiment(
        [override.choices[0] for override in overrides], load_base_config(base, overrides)
    )
    _require_anchor_used([experiment])
    if not compares_strategies:
        _require_strategies_used([experiment])
    _require_gamma_candidates([experiment])
    return experiment


def parse_sweep(arguments: Sequence[Argument], base: Path | None = None) -> list[Experiment]:
    overrides = parse_overrides(arguments)
    for override in overrides:
        if override.is_swept and override.key.partition(".")[0] in _UNSWEEPABLE_KEYS:
            raise InputError(f"{override.key} cannot be swept. Give it one value.")
    study = next(
        (str(override.choices[0].value) for override in overrides if override.key == "experiment"), None
    )
    config = load_base_config(base, overrides)
    if study is None:
        experiments = list(_expand_sweep(overrides, config))
        _require_gamma_candidates(experiments)
    else:
        experiments = _expand_study(
            study, [override for override in overrides if override.key != "experiment"], config
        )
    check_sweep_size(len(experiments))
    _require_anchor_used(experiments)
    _require_strategies_used(experiments)
    return experiments


def parse_tracking(arguments: Sequence[Argument]) -> TrackingSettings:
    return parse_experiment(arguments, only=("tracking",)).tracking


def split_tracking_arguments(arguments: Sequence[str]) -> tuple[list[str], Callable[[], TrackingSettings]]:
    """The run references among `arguments`, and a function that parses the `tracking.` settings."""
    settings = [argument for argument in arguments if argument.startswith("tracking.")]
    return [argument for argument in arguments if argument not in settings], lambda: parse_tracking(settings)


def compose_default_tasks() -> dict[str, Task]:
    """Each installed task with its default settings, by name."""
    tasks = {}
    for name in registry.list_plugin_names("task"):
        with suppress(InputError, registry.PluginError):  # the plugin is broken, or has a required setting
            tasks[name] = parse_experiment([f"task={name}"]).task
    return tasks


def load_base_config(base: Mapping[str, Any] | Path | None, overrides: Sequence[Override]) -> dict[str, Any]:
    """The stored config that `overrides` will be applied to."""
    if not isinstance(base, Path):
        return dict(base or {})
    return relocate_data_paths(read_config(base), base, {override.key for override in overrides})


def _require_anchor_used(experiments: Sequence[Experiment]) -> None:
    first = experiments[0]
    if first.has_explicit_anchor and not any(
        isinstance(experiment.model, HasGamma) for experiment in experiments
    ):
        raise InputError(
            f"model={first.get_plugin_name('model')} uses no anchor. Remove the anchor setting, "
            "or choose another model."
        )


def _require_strategies_used(experiments: Sequence[Experiment]) -> None:
    keys = [key for key in experiments[0].explicit_keys if key.partition(".")[0] == "strategy"]
    if keys and not any(hasattr(experiment.evaluation, "strategies") for experiment in experiments):
        raise InputError(
            f"evaluation={experiments[0].get_plugin_name('evaluation')} compares no strategies. "
            f"Remove {min(keys)}, or use evaluation=regime or icuboost adapt."
        )


def _require_gamma_candidates(experiments: Sequence[Experiment]) -> None:
    gamma, *other_gammas = {experiment.config["gamma"] for experiment in experiments}
    is_requested = any(
        experiment.has_nested_selection and "evaluation.select" in experiment.explicit_keys
        for experiment in experiments
    )
    if is_requested and gamma is not None and not other_gammas:
        raise InputError(
            f"evaluation.select has nothing to choose from, since gamma={gamma:g}. "
            "Remove one of the two settings, or sweep over gamma."
        )


def _expand_sweep(
    overrides: Sequence[Override], base: Mapping[str, Any], unknown_keys: dict[str, set[str]] | None = None
) -> Iterator[Experiment]:
    """With `unknown_keys`, a key that an experiment lacks is skipped, and mapped there to the valid keys."""

    def compose_known_keys(assignments: Sequence[Assignment]) -> Experiment:
        try:
            return compose_experiment(assignments, base)
        except UnknownSettingError as error:
            remaining = [
                assignment
                for assignment in assignments
                if not f"{assignment.key}.".startswith(f"{error.key}.")
            ]
            if unknown_keys is None or len(remaining) == len(assignments):
                raise
            unknown_keys.setdefault(error.key, set()).update(error.valid_keys)
            return compose_known_keys(remaining)

    check_sweep_size(math.prod(len(override.choices) for override in overrides))
    swept_keys = {override.key for override in overrides if override.is_swept}
    gamma = next((override for override in overrides if override.open_ended), None)
    seen: dict[tuple[str, ...], list[Any]] = {}
    for other_assignments in product(*(override.choices for override in overrides if override is not gamma)):
        combinations = [other_assignments]
        if gamma:
            model = compose_known_keys([*other_assignments, gamma.choices[0]]).model
            max_gamma = max(model.gamma_grid) if isinstance(model, HasGamma) else gamma.choices[-1].value
            combinations = [(*other_assignments, value) for value in gamma.extend_choices(max_gamma)]
        for assignments in combinations:
            experiment = compose_known_keys(assignments)
            applied = [
                assignment.resolve_literal(experiment.config)
                for assignment in assignments
                if assignment.key in swept_keys & experiment.explicit_keys
            ]
            texts, values = (
                tuple(assignment.text for assignment in applied),
                [(assignment.key, assignment.value) for assignment in applied],
            )
            if texts in seen:
                continue
            if values in seen.values():  # as 1 and 1.0 do, unless the setting is text
                raise InputError(f"{' '.join(texts)!r} repeats a value. Give each once.")
            seen[texts] = values
            yield replace(experiment, overrides=texts)


def _expand_study(name: str, overrides: Sequence[Override], base: Mapping[str, Any]) -> list[Experiment]:
    """An override replaces the study's value for its key, or else applies to each part with that key."""
    files = registry.find_config_files("experiment")
    require_choice("experiment", name, files)
    study = yaml.safe_load(files[name].read_bytes())
    parts = {
        part: {
            override.key: override
            for text in (study["all"], part_text)
            for override in parse_overrides(shlex.split(text))
        }
        for part, part_text in study["parts"].items()
    }
    study_keys = {key for part in parts.values() for key in part if "." not in key}
    unknown_keys: dict[str, set[str]] = {}
    experiments = []
    for part, part_overrides in parts.items():
        merged = part_overrides | {
            override.key: override
            for override in overrides
            if override.key in part_overrides or override.key not in study_keys
        }
        experiments += [
            replace(experiment, part=part)
            for experiment in _expand_sweep(list(merged.values()), base, unknown_keys)
        ]
    used_keys = {key for experiment in experiments for key in experiment.explicit_keys}
    for override in overrides:
        if override.key not in used_keys:
            key = next(key for key in unknown_keys if f"{override.key}.".startswith(f"{key}."))
            raise UnknownSettingError(key, f"any part of experiment={name}", sorted(unknown_keys[key]))
    return experiments
