"""Parsing of dataset.mapping: column names, units and value codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from icuboost.errors import InputError, require, require_choice

_BUILTIN_MAPPING_DIRECTORY = Path(__file__).with_name("mappings")
_SECTIONS = ("columns", "units", "values", "labels", "ignore")


@dataclass(frozen=True)
class TableMapping:
    """Keys are icuboost's names; values are the file's."""

    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    units: Mapping[str, str | Mapping[str, str]] = field(default_factory=dict)  # one unit, or one per site
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # file code → replacement
    labels: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    running_totals: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # keys of `columns` that a file may lack


def load_mapping(name: str | None, overrides: Mapping[str, Any]) -> TableMapping:
    """Load the built-in mapping or YAML file `name`, and merge the command line's `overrides` into it."""
    builtin_paths = {path.stem: path for path in _BUILTIN_MAPPING_DIRECTORY.glob("*.yaml")}
    document = (
        {}
        if name is None
        else _read_mapping_file(builtin_paths.get(name) or Path(name).expanduser(), sorted(builtin_paths))
    )
    optional = {*document.get("columns", ())} - {*overrides["columns"]} if name in builtin_paths else ()
    columns, units, values = (
        _parse_dict(document.get(section) or {}, section) | _parse_dict(overrides.get(section, {}), section)
        for section in ("columns", "units", "values")
    )
    return TableMapping(
        columns={key: _parse_names(value, f"columns.{key}") for key, value in columns.items()},
        units={
            key: _parse_string_dict(value, f"units.{key}")
            if isinstance(value, Mapping)
            else _parse_string(value, f"units.{key}")
            for key, value in units.items()
        },
        values={key: _parse_string_dict(value, f"values.{key}") for key, value in values.items()},
        labels=_parse_names(document.get("labels") or [], "labels") + tuple(overrides["labels"]),
        ignore=_parse_names(document.get("ignore") or [], "ignore"),
        running_totals=tuple(overrides.get("running_totals", ())),
        optional=tuple(optional),
    )


def load_builtin_columns() -> dict[str, str]:
    """The icuboost name of each column in the built-in mappings."""
    mappings = (_read_mapping_file(path, []) for path in sorted(_BUILTIN_MAPPING_DIRECTORY.glob("*.yaml")))
    return {column: name for mapping in mappings for name, column in mapping["columns"].items()}


class _TextLoader(yaml.BaseLoader):
    """Keeps `007` and `no` as strings, and rejects a duplicate key, of which PyYAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]} is duplicated; list several columns as [a, b]")
        return super().construct_mapping(node, deep)


def _read_mapping_file(path: Path, builtin_names: list[str]) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), _TextLoader) or {}
    except OSError as error:
        raise InputError(
            f"dataset.mapping must be a YAML file or {' or '.join(builtin_names)}, but {path} cannot be "
            f"read: {error.strerror}."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from error
    for section in _parse_dict(document, "top level"):
        require_choice(f"A section of {path}", section, _SECTIONS)
    return document


def _parse_dict(value: Any, key_path: str) -> dict[str, Any]:
    require(isinstance(value, Mapping), f"The mapping's {key_path}", value, "lines of `name: value`")
    return {str(key): item for key, item in value.items()}


def _parse_string(value: Any, key_path: str) -> str:
    require(isinstance(value, str | int | float), f"The mapping's {key_path}", value, "a string or a number")
    return str(value)


def _parse_string_dict(value: Any, key_path: str) -> dict[str, str]:
    return {
        key: _parse_string(item, f"{key_path}.{key}") for key, item in _parse_dict(value, key_path).items()
    }


def _parse_names(value: Any, key_path: str) -> tuple[str, ...]:
    return tuple(_parse_string(item, key_path) for item in (value if isinstance(value, list) else [value]))
