"""Setting values by section (`cleaning`) or by plugin (`dataset=ricu`), for presets and migrations."""

from collections.abc import Mapping
from typing import Any

type Overlay = Mapping[str, Mapping[str, Any]]


def select_overlay(overlay: Overlay, config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By section, the values that apply to the plugins that `config` names."""
    selected: dict[str, dict[str, Any]] = {}
    for target, values in overlay.items():
        section, _, plugin = target.partition("=")
        if not plugin or config.get(section, {}).get("name") == plugin:
            selected[section] = selected.get(section, {}) | dict(values)
    return selected
