"""The YAML config that reproduces a run: a run's config.yaml, or the locked config from `tune`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from icuboost.errors import InputError
from icuboost.migrations import migrate_config
from icuboost.plugins import registry
from icuboost.tracking.tuned_patients import WITHHELD_PLACEHOLDER

CONFIG_FORMAT_VERSION = 2


def format_config(config: Mapping[str, Any]) -> str:
    values = {key: value for key, value in config.items() if key != "tuned_on" or value}
    return yaml.safe_dump({"format": CONFIG_FORMAT_VERSION, **values}, sort_keys=False, allow_unicode=True)


def redact_config(config: Mapping[str, Any]) -> dict[str, Any]:
    return {**config, "tuned_on": [WITHHELD_PLACEHOLDER]} if config.get("tuned_on") else dict(config)


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from error
    version = config.pop("format", None) if isinstance(config, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} is not an icuboost config. Use a run's config.yaml, or a file from tune.")
    if version > CONFIG_FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a newer icuboost. Upgrade icuboost to use it.")
    for kind in registry.KINDS:
        if kind in config and not (isinstance(config[kind], dict) and "name" in config[kind]):
            raise InputError(f"In {path}, {kind} must be a section with a name, as in '{kind}: {{name: …}}'.")
    for section in ("cleaning", "cohort", "concepts", "strategy"):
        if not isinstance(config.get(section, {}), dict):
            raise InputError(f"In {path}, {section} must be a section of settings. Correct it or remove it.")
    if forbidden_sections := config.keys() & {"compute", "tracking"}:
        raise InputError(f"{path} cannot set {min(forbidden_sections)}. Pass it on the command line.")
    return migrate_config(config, version)
