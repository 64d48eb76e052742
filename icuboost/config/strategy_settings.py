"""The config section `strategy`: the list `names`, and each listed strategy's settings under its name."""

from collections.abc import Collection, Mapping
from typing import Any

import yaml

from icuboost.analysis.verdict import INSUFFICIENT_DATA, SOURCE_ONLY
from icuboost.config import schema
from icuboost.errors import InputError, require
from icuboost.plugins import registry
from icuboost.plugins.contracts import Strategy, StrategySpec


def resolve_strategy_section(section: Mapping[str, Any], explicit_keys: Collection[str]) -> dict[str, Any]:
    """Add the reference strategy and each strategy's default settings. No plugin is imported."""
    names = [section["names"]] if isinstance(section["names"], str) else section["names"]
    is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
    require(is_list, "strategy.names", names, "a list of names, such as [refit,target_only]")
    names, files = list(dict.fromkeys([SOURCE_ONLY, *names])), registry.find_config_files("strategy")
    require(
        len(names) > 1, "strategy.names", section["names"], f"a list with a strategy besides {SOURCE_ONLY}"
    )
    configured = {key.split(".")[1] for key in explicit_keys if key.startswith("strategy.")}
    if unlisted := sorted(configured - {"names", *names}):
        raise InputError(
            f"strategy.{unlisted[0]} is set, but strategy.names=[{','.join(names)}] does not list "
            f"{unlisted[0]}. Add it to strategy.names, or remove its settings."
        )
    resolved: dict[str, Any] = {"names": names}
    for name in names:
        settings = section.get(name, {})
        require(isinstance(settings, dict), f"strategy.{name}", settings, f"set as strategy.{name}.KEY=VALUE")
        defaults = (name in files and yaml.safe_load(files[name].read_bytes())) or {}
        if settings := {key: value for key, value in defaults.items() if key != "name"} | settings:
            resolved[name] = settings
    return resolved


def create_strategies(section: Mapping[str, Any]) -> dict[str, Strategy]:
    """The plugins of a resolved section by name, in ascending complexity."""
    strategies: dict[str, Strategy] = {}
    for name in section["names"]:
        plugin: type[Strategy] = registry.load_plugin_class("strategy", name)
        strategy = schema.build_settings(
            plugin, section.get(name, {}), f"strategy.{name}.", f"the strategy {name}"
        )
        if not isinstance(strategy.spec, StrategySpec):
            raise registry.PluginError(f"The spec of the strategy plugin {name!r} must be a StrategySpec.")
        if name == INSUFFICIENT_DATA or (strategy.spec.family == "reference") != (name == SOURCE_ONLY):
            raise registry.PluginError(
                f"The strategy plugin {name!r} must not use the name {INSUFFICIENT_DATA!r} or the family "
                "'reference'."
            )
        strategies[name] = strategy
    return dict(sorted(strategies.items(), key=lambda item: item[1].spec.complexity))
