"""Finds plugins by entry point. The built-ins register like any other package."""

import dataclasses
import importlib
import importlib.util
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import get_protocol_members

from icuboost.errors import InputError, suggest_name

KINDS = ("dataset", "task", "anchor", "model", "evaluation")  # an experiment has one of each
PLUGIN_KINDS = (*KINDS, "strategy")


class PluginError(Exception):
    """An installed plugin cannot be used."""


@dataclass(frozen=True)
class PluginEntry:
    """An installed plugin, described without importing it."""

    kind: str
    name: str
    point: EntryPoint

    @property
    def package(self) -> str:
        return self.point.module.partition(".")[0]

    def load(self) -> type:
        description = f"The {self.kind} plugin {self.name!r} ({self.point.value})"
        try:
            plugin = self.point.load()
        except Exception as error:
            raise PluginError(
                f"{description} cannot be imported: {type(error).__name__}: {error}. "
                f"Repair or uninstall the package {self.package}."
            ) from error
        contract = getattr(importlib.import_module("icuboost.plugins.contracts"), self.kind.capitalize())
        if not (isinstance(plugin, type) and dataclasses.is_dataclass(plugin)):
            raise PluginError(f"{description} must be a dataclass whose fields are its settings.")
        for member in sorted(get_protocol_members(contract)):
            if not hasattr(plugin, member):
                text = f"method {member}()" if callable(getattr(contract, member)) else f"attribute {member}"
                raise PluginError(f"{description} lacks the {text} of the {contract.__name__} contract.")
        if self.name not in find_config_files(self.kind):
            raise PluginError(
                f"{description} lacks the file {self.package}/conf/{self.kind}/{self.name}.yaml."
            )
        return plugin


def find_package_directories(package: str) -> list[Path]:
    """The directories of `package`, found without importing it, since the import may fail."""
    spec = importlib.util.find_spec(package)
    return [Path(directory) for directory in (spec and spec.submodule_search_locations) or ()]


@cache
def list_config_directories() -> tuple[Path, ...]:
    """`icuboost.conf` (beside the package in a checkout), then `<package>/conf` of every other plugin."""
    packages = sorted({entry.package for entry in list_plugin_entries()} - {"icuboost"})
    others = (directory / "conf" for package in packages for directory in find_package_directories(package))
    return *find_package_directories("icuboost.conf"), *(
        directory for directory in others if directory.is_dir()
    )


def find_config_files(group: str) -> dict[str, Path]:
    """A config group's options. As in Hydra, the first directory with a name takes precedence."""
    files = (
        file
        for directory in reversed(list_config_directories())
        for file in (directory / group).glob("*.yaml")
    )
    return dict(sorted({file.stem: file for file in files}.items()))


@cache
def list_plugin_entries() -> tuple[PluginEntry, ...]:
    points = entry_points()
    return tuple(
        PluginEntry(kind, point.name, point)
        for kind in PLUGIN_KINDS
        for point in points.select(group=f"icuboost.{kind}")
    )


def list_plugin_names(kind: str) -> list[str]:
    return [entry.name for entry in list_plugin_entries() if entry.kind == kind]


def find_plugin_entry(kind: str, name: str) -> PluginEntry:
    matches = [entry for entry in list_plugin_entries() if (entry.kind, entry.name) == (kind, name)]
    if not matches:
        raise InputError(f"There is no {kind} named {name!r}. {suggest_name(name, list_plugin_names(kind))}")
    if len(matches) > 1:
        packages = " and ".join(entry.package for entry in matches)
        raise PluginError(f"{packages} both register the {kind} {name!r}. Rename or uninstall one of them.")
    return matches[0]


def load_plugin_class(kind: str, name: str) -> type:
    return find_plugin_entry(kind, name).load()
