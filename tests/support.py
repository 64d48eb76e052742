"""Helpers that several test modules share."""

from pathlib import Path

import yaml

from icuboost.config.strategy_settings import create_strategies
from icuboost.plugins import registry

CONFIG_DIRECTORY = Path(__file__).parents[1] / "conf"


def create_plugin(kind, name, **settings):
    """A built-in plugin with the values of its YAML file, some of them replaced."""
    values = yaml.safe_load((CONFIG_DIRECTORY / kind / f"{name}.yaml").read_text(encoding="utf-8"))
    values = values[kind] if "defaults" in values else values
    del values["name"]
    plugin_class = registry.load_plugin_class(kind, name)
    if "strategies" in plugin_class.__dataclass_fields__:
        values["strategies"] = load_default_strategies()
    return plugin_class(**values | settings)


def load_default_strategies():
    return create_strategies(yaml.safe_load((CONFIG_DIRECTORY / "config.yaml").read_bytes())["strategy"])


def load_default_specs():
    return {name: strategy.spec for name, strategy in load_default_strategies().items()}


def run_plan(plan):
    """Run a plan's jobs one after another, with no cache."""
    outputs = None
    try:
        while True:
            jobs = plan.send(outputs)
            outputs = [job.function(job.shared, *job.arguments, threads=1) for job in jobs]
    except StopIteration as stop:
        return stop.value
