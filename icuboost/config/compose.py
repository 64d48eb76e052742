"""Compose one `Experiment` from assignments. Hydra merges the groups; dataclasses validate the values."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, partial, reduce
from operator import getitem
from typing import Any

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError, InterpolationResolutionError, OmegaConfBaseException

from icuboost.cohort.concepts import Cleaning, Concept
from icuboost.cohort.filters import CohortFilters
from icuboost.config import schema
from icuboost.config.overrides import Assignment
from icuboost.config.python_objects import attach_frames, build_estimator_model
from icuboost.config.strategy_settings import create_strategies, resolve_strategy_section
from icuboost.config.text_settings import escape_text, select_by_type
from icuboost.errors import InputError, require, require_choice
from icuboost.execution.compute import COMPUTE_BACKENDS
from icuboost.overlays import Overlay, select_overlay
from icuboost.plugins import registry
from icuboost.tracking.settings import TrackingSettings
from icuboost.workflows.experiment import Experiment, is_estimator_name

CONFIG_GROUPS = (*registry.KINDS, "compute")
_CONFIG_SECTIONS = (*CONFIG_GROUPS, "cleaning", "cohort", "concepts", "strategy", "tracking")
_INHERITED_SETTINGS = {"model": "gamma", "task": "protocol"}  # top-level settings that fill a plugin's field


@dataclass(frozen=True, kw_only=True)
class TopLevelSettings:
    gamma: float | None
    seed: int
    protocol: str
    tuned_on: list[str] = field(default_factory=list)  # in a locked config: see `compute_tuning_digests`

    def __post_init__(self) -> None:
        require(self.gamma is None or 0 <= self.gamma < math.inf, "gamma", self.gamma, "a number from 0 up")
        require(0 <= self.seed < 2**31, "seed", self.seed, "between 0 and 2147483647")
        require_choice("protocol", self.protocol, ("strict", "paper"))


def compose_experiment(
    assignments: Sequence[Assignment], base: Mapping[str, Any] | None = None
) -> Experiment:
    """`base` is a stored config. An assignment that selects a group's option replaces that whole section."""
    values = _merge_config_values(assignments, base or {})
    objects = {
        assignment.key: assignment.instance for assignment in assignments if assignment.instance is not None
    }
    estimator = None
    if is_estimator_name(values["model"]["name"]):
        estimator = build_estimator_model(values["model"], objects.get("model"))
        if getattr(estimator, "gamma", None) is not None and all(
            assignment.key != "gamma" for assignment in assignments
        ):
            values["gamma"] = estimator.gamma  # type: ignore[attr-defined]
    top_level = schema.build_settings(
        TopLevelSettings,
        {key: value for key, value in values.items() if key not in _CONFIG_SECTIONS},
        "",
        "icuboost",
    )
    plugins: dict[str, Any] = {}
    config: dict[str, Any] = {}
    for kind in registry.KINDS:
        if kind == "model" and estimator:
            plugins[kind], settings = estimator.apply_gamma(top_level.gamma), estimator.describe_settings()
        else:
            plugins[kind] = _build_plugin(kind, values[kind], top_level)
            settings = _get_plugin_settings(kind, plugins[kind])
        config[kind] = {"name": values[kind]["name"]} | settings
    plugins["dataset"] = attach_frames(plugins["dataset"], config["dataset"]["name"], objects)
    if not hasattr(plugins["model"], "gamma"):  # so the task's default anchor does not apply
        config["anchor"] = {"name": "none"}
        plugins["anchor"] = _build_plugin("anchor", config["anchor"], top_level)
    filters = schema.build_settings(CohortFilters, values["cohort"], "cohort.", "cohort")
    cleaning = schema.build_settings(Cleaning, values["cleaning"], "cleaning.", "cleaning")
    sections = {"cleaning": asdict(cleaning), "cohort": asdict(filters), "concepts": values["concepts"]}
    explicit_keys = frozenset(assignment.key for assignment in assignments)
    sections["strategy"] = resolve_strategy_section(values["strategy"], explicit_keys)
    if hasattr(plugins["evaluation"], "strategies"):
        strategies = create_strategies(sections["strategy"])
        plugins["evaluation"] = replace(plugins["evaluation"], strategies=strategies)
    compute_name = values["compute"].pop("name")
    return Experiment(
        config=config | sections | asdict(top_level),
        filters=filters,
        compute=schema.build_settings(
            COMPUTE_BACKENDS[compute_name], values["compute"], "compute.", f"compute={compute_name}"
        ),
        tracking=schema.build_settings(TrackingSettings, values["tracking"], "tracking.", "tracking"),
        explicit_keys=explicit_keys,
        has_explicit_anchor=any(
            assignment.key == "anchor" and assignment.value != "none" for assignment in assignments
        ),
        has_python_objects=bool(objects),
        strategy_factory=create_strategies,
        recompose=partial(
            compose_experiment, [assignment for assignment in assignments if assignment.instance is not None]
        ),
        **plugins,
    )


def _merge_config_values(assignments: Sequence[Assignment], base: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, replaced in turn by the stored config, the preset and the assignments."""
    selected_options = {
        assignment.key: str(assignment.value)
        for assignment in assignments
        if assignment.key in (*CONFIG_GROUPS, "preset")
    }
    preset = _load_preset(selected_options.pop("preset", "default"))
    # Stored values are resolved already, so a `${` in them is text.
    stored = escape_text({key: value for key, value in base.items() if key not in selected_options})
    choices = {kind: base[kind]["name"] for kind in registry.KINDS if kind in stored} | selected_options
    # An estimator has no config file.
    estimator = {"model": {"name": choices.pop("model")}} if is_estimator_name(choices.get("model")) else {}
    defaults = copy.deepcopy(_compose_defaults(tuple(sorted(choices.items())))) | estimator
    # A stored value replaces its default without merging, even a mapping. An absent key keeps its default.
    values: Any = (
        defaults | stored | {key: defaults[key] | stored[key] for key in _CONFIG_SECTIONS if key in stored}
    )
    values |= {key: values[key] | section for key, section in select_overlay(preset, values).items()}
    try:
        config = OmegaConf.create(values)
        for assignment in assignments:
            if assignment.key in (*CONFIG_GROUPS, "preset"):
                continue
            section, _, subkey = assignment.key.partition(".")
            if section not in config:
                raise schema.UnknownSettingError(assignment.key, "icuboost", _list_config_keys(config))
            if section in CONFIG_GROUPS and subkey == "name":
                raise InputError(f"Write {section}={assignment.value} instead of {assignment.text}.")
            is_assignable = isinstance(assignment.value, dict) or assignment.key not in _CONFIG_SECTIONS
            require(
                is_assignable,
                assignment.key,
                assignment.value,
                f"set key by key, as in {assignment.key}.KEY=VALUE",
            )
            OmegaConf.update(config, assignment.key, _select_value(assignment, values))
        values = OmegaConf.to_container(config, resolve=True)
    except (OmegaConfBaseException, TypeError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        is_interpolation = isinstance(error, InterpolationResolutionError | GrammarParseError)
        remedy = " If `${` is part of the text, write `\\${`." * is_interpolation
        raise InputError(f"The settings cannot be applied: {reason}.{remedy}") from error
    return values


def _load_preset(name: str) -> Overlay:
    files = registry.find_config_files("preset")
    require_choice("preset", name, files)
    return yaml.safe_load(files[name].read_bytes()) or {}


def _select_value(assignment: Assignment, values: Mapping[str, Any]) -> Any:
    """The value as typed for a text setting, such as the sheet 2024.10; for any other, as Hydra reads it."""
    if assignment.literal is None:
        return assignment.value
    section, *keys = assignment.key.split(".")
    if section == "model" and is_estimator_name(values[section]["name"]):
        return assignment.value
    if section in registry.KINDS:
        hint: Any = registry.load_plugin_class(section, values[section]["name"])
    elif section == "strategy" and len(keys) > 1:
        hint = dict[str, registry.load_plugin_class(section, keys[0])]  # type: ignore[misc]
    elif section == "compute":
        hint = COMPUTE_BACKENDS[values[section]["name"]]
    else:
        hint = {"cohort": CohortFilters, "tracking": TrackingSettings, "concepts": dict[str, Concept]}.get(
            section
        )
    value, literal = assignment.value, assignment.literal
    for key in reversed(keys):
        value, literal = {key: value}, {key: literal}
    # A dataset's untyped mappings hold the names of columns and units.
    selected = select_by_type(hint, value, literal, untyped_is_text=section == "dataset")
    return reduce(getitem, keys, selected)


def _list_config_keys(config: Any) -> list[str]:
    sections = [section for section in _CONFIG_SECTIONS if section in config]
    return [
        *config,
        "experiment",
        "preset",
        *(
            f"{section_name}.{key}"
            for section_name in sections
            for key in config[section_name]
            if key != "name"
        ),
    ]


@cache
def _compose_defaults(choices: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    for group, name in choices:
        if group == "compute":
            require_choice(group, name, COMPUTE_BACKENDS)
        else:
            registry.load_plugin_class(group, name)
    builtin_directory, *plugin_directories = registry.list_config_directories()
    search_path = ",".join(repr(f"file://{directory.as_posix()}") for directory in plugin_directories)
    try:
        with hydra.initialize_config_dir(str(builtin_directory)):
            config = hydra.compose("config", [*map("=".join, choices), f"hydra.searchpath=[{search_path}]"])
    except (HydraException, yaml.YAMLError) as error:
        raise registry.PluginError(f"A plugin's config file is invalid: {error}") from error
    values: Any = OmegaConf.to_container(config)
    return values


def _build_plugin(kind: str, section: Mapping[str, Any], top_level: TopLevelSettings) -> Any:
    values = dict(section)
    owner = f"{kind}={values.get('name')}"
    plugin = registry.load_plugin_class(kind, str(values.pop("name", None)))
    if kind == "evaluation" and "strategies" in values:
        raise InputError("evaluation.strategies is not a setting. Write strategy.names=[NAME,…] instead.")
    if key := _INHERITED_SETTINGS.get(kind):
        if key in values:
            raise InputError(f"{key} is a top-level setting. Write {key}={values[key]} without '{kind}.'.")
        value = getattr(top_level, key)
        if key in (field.name for field in fields(plugin)):
            values[key] = value
        elif value not in (None, "strict"):
            raise InputError(f"{owner} has no {key}. Remove {key}={value}, or choose another {kind}.")
    return schema.build_settings(plugin, values, f"{kind}.", owner)


def _get_plugin_settings(kind: str, plugin: Any) -> dict[str, Any]:
    injected_field = "strategies" if kind == "evaluation" else _INHERITED_SETTINGS.get(kind)
    return {key: value for key, value in asdict(plugin).items() if key != injected_field}
