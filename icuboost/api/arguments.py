"""Check the arguments of a Python call, and turn its objects into overrides."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from icuboost.config.overrides import Assignment, Override
from icuboost.config.text_settings import escape_text
from icuboost.errors import InputError
from icuboost.plugins import registry
from icuboost.sources.table.frame import FRAME_PLACEHOLDER
from icuboost.tracking.config_file import read_config
from icuboost.workflows.experiment import ESTIMATOR_PREFIX
from icuboost.workflows.invocation import Invocation, is_recordable
lazy from icuboost.plugins.models.estimator import check_estimator_type, get_final_step

type PathLike = str | os.PathLike[str]
type TableSource = pd.DataFrame | PathLike


@dataclass(frozen=True)
class Arguments:
    settings: tuple[str, ...]
    overrides: tuple[Override, ...]  # from the keywords
    config: Path | None

    def to_list(self) -> list[str | Override]:
        return [*self.overrides, *self.settings]

    def create_invocation(
        self, function: str, log: bool, *positional_paths: Path, **options: Any
    ) -> Invocation:
        """The call is recorded as a Python expression, in which an object appears as its type."""
        check_type("log", log, bool, "True or False")
        if not log and (
            tracking_settings := [
                setting for setting in self.settings if _get_key(setting).startswith("tracking")
            ]
        ):
            raise InputError(
                f"{_get_key(tracking_settings[0])} has no effect with log=False. Remove one of the two."
            )
        texts, keywords = [*map(str, positional_paths), *filter(is_recordable, self.settings)], []
        for override in self.overrides:
            choices = override.choices
            if all(choice.instance is None for choice in choices):
                texts.append(f"{override.key}={','.join(str(choice.value) for choice in choices)}")
                continue
            values = [
                repr(choice.value) if choice.instance is None else _format_type(choice.instance)
                for choice in choices
            ]
            keyword = {"dataset.path": "dataset", "dataset.static": "static"}.get(override.key, override.key)
            keywords.append(f"{keyword}={f'[{", ".join(values)}]' if override.is_swept else values[0]}")
        for keyword, value in {"config": self.config, **options}.items():
            if value:
                keywords.append(f"{keyword}={str(value) if isinstance(value, Path) else value!r}")
        return Invocation(f"icuboost.{function}({', '.join([*map(repr, texts), *keywords])})", log)


def parse_arguments(
    settings: Sequence[Any],
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    model: Any = None,
    config: PathLike | None = None,
    *,
    has_stored_dataset: bool = False,
    is_sweep: bool = False,
) -> Arguments:
    """With `has_stored_dataset`, `dataset` and `static` replace only the files of a run's dataset."""
    if dataset is None and settings and isinstance(settings[0], pd.DataFrame | os.PathLike):
        dataset, *settings = settings
    for setting in settings:
        if not isinstance(setting, str):
            raise InputError(
                f"Positional settings must be 'key=value' strings, not {type(setting).__name__}. Pass each "
                "setting as its own argument, and objects by keyword: dataset=, static= or model=."
            )
    keys, config_file = set(map(_get_key, settings)), convert_optional_path("config", config)
    overrides = []
    if isinstance(dataset, str) and dataset in registry.list_plugin_names("dataset"):
        overrides.append(_create_override("dataset", dataset))
    elif dataset is not None:
        stored = read_config(config_file).get("dataset", {}).get("name") if config_file else None
        # Selecting the dataset again would discard its stored settings, such as dataset.columns.
        if not ("dataset" in keys or has_stored_dataset or stored == "table"):
            overrides.append(_create_override("dataset", "table"))
        overrides.append(_create_table_override("dataset", "dataset.path", dataset))
    if static is not None:
        overrides.append(_create_table_override("static", "dataset.static", static))
    if model is not None:
        overrides.append(_create_model_override(model, is_sweep))
    for override in overrides:
        if override.key in keys:
            raise InputError(f"{override.key} is given both as a setting and by keyword. Remove one of them.")
    return Arguments(tuple(settings), tuple(overrides), config_file)


def check_type(parameter: str, value: object, expected_type: Any, description: str) -> None:
    """The message names the type only, as the value may hold patient data."""
    if not isinstance(value, expected_type):
        raise InputError(f"{parameter} must be {description}, not {type(value).__name__}.")


def convert_path(parameter: str, value: PathLike) -> Path:
    check_type(parameter, value, str | os.PathLike, "a path")
    return Path(os.path.expanduser(value))  # noqa: PTH111  (it never raises)


def convert_optional_path(parameter: str, value: PathLike | None) -> Path | None:
    return None if value is None else convert_path(parameter, value)


def convert_names(parameter: str, names: Collection[str]) -> list[str]:
    """A single string is accepted as a one-item list."""
    check_type(parameter, names, Collection, "a string or a list of strings")
    converted = [names] if isinstance(names, str) else list(names)
    for name in converted:
        check_type(f"Each item of {parameter}", name, str, "a string")
    return list(map(str, converted))


def _get_key(setting: str) -> str:
    return setting.lstrip("+").partition("=")[0]


def _format_type(instance: object) -> str:
    name = type(instance).__name__
    return f"{name if name.isidentifier() else 'object'}(...)"


def _create_override(key: str, value: str, instance: Any = None) -> Override:
    return Override(key, (Assignment(key, escape_text(value), f"{key}={value}", instance=instance),))


def _create_table_override(parameter: str, key: str, source: TableSource) -> Override:
    if isinstance(source, pd.DataFrame):
        return _create_override(key, FRAME_PLACEHOLDER, source)
    if hasattr(source, "to_pandas"):
        raise InputError(f"{parameter} must be a pandas DataFrame or a path. Pass {parameter}.to_pandas().")
    check_type(parameter, source, str | os.PathLike, "a pandas DataFrame or a path")
    return _create_override(key, os.fspath(source))


def _create_model_override(model: Any, is_sweep: bool) -> Override:
    """A sweep takes a list of models, or a dictionary of estimators by name."""
    if not isinstance(model, Mapping | list | tuple):
        model = [model]
    elif not is_sweep:
        raise InputError(f"model is a {type(model).__name__}. Pass one model, or use icuboost.run_sweep.")
    if not model:
        raise InputError("model is empty. Pass at least one model.")
    choices: list[Assignment] = []
    counts: Counter[str] = Counter()
    for name, item in model.items() if isinstance(model, Mapping) else ((None, entry) for entry in model):
        if isinstance(item, str) and name is None:
            choices += _create_override("model", item).choices
            continue
        if isinstance(item, str):
            raise InputError(f"model[{name!r}] must be an estimator. To include {item}, pass a list.")
        check_estimator_type(item)
        name = type(get_final_step(item)[1]).__name__ if name is None else str(name)
        counts[name] += 1
        suffix = f"-{counts[name]}" if counts[name] > 1 else ""
        choices += _create_override("model", f"{ESTIMATOR_PREFIX}{name}{suffix}", item).choices
    return Override("model", tuple(choices))
