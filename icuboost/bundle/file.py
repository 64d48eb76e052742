"""The model file: one JSON document with a version and a checksum. Reading it executes no stored code."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np

from icuboost.arrays import State
from icuboost.bundle.contents import Bundle, LabelSpec, TrainingEvent
from icuboost.bundle.profile import InputProfile
from icuboost.cohort.features import WindowRecipe
from icuboost.cohort.sensor_recipe import SensorRecipe
from icuboost.cohort.table import Recipe
from icuboost.errors import InputError
from icuboost.estimators.states import deserialize_estimator, serialize_estimator
from icuboost.files import write_atomically
from icuboost.migrations import migrate_config

FORMAT_NAME = "icuboost-model"
FORMAT_VERSION = 2
CONFIG_SECTIONS = ("task", "model", "concepts", "cleaning", "cohort")

_RECIPE_CLASSES: dict[str, Any] = {"WindowRecipe": WindowRecipe, "SensorRecipe": SensorRecipe}
_ARRAY_KEY = "$array"
MAX_FILE_BYTES = 500 * 10**6  # bytes; a thousand default trees take under a million


def write_bundle(bundle: Bundle, path: Path) -> None:
    content = _encode_arrays(_serialize_bundle(bundle))
    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "sha256": _compute_checksum(content),
        "content": content,
    }
    text = _format_json(document) + "\n"
    if len(text) > MAX_FILE_BYTES:
        raise InputError(
            f"The model takes {len(text) / 1e6:,.0f} MB, and the limit is {MAX_FILE_BYTES / 1e6:,.0f}. "
            "Export fewer values of γ, or train fewer trees."
        )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="ascii")


def compute_bundle_checksum(bundle: Bundle) -> str:
    return _compute_checksum(_encode_arrays(_serialize_bundle(bundle)))


def has_model_header(data: bytes) -> bool:
    return f'"{FORMAT_NAME}"'.encode() in data[:100]


def read_bundle(path: Path) -> Bundle:
    content, version = _read_content(path)
    try:
        return _deserialize_bundle(_migrate_state(_decode_arrays(content), version))
    except InputError as error:
        raise InputError(f"{path} cannot be used. {error}") from error
    except Exception as error:  # a class or library may raise anything for an invalid state
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        raise InputError(f"{path} holds no usable model ({reason}). Export it again.") from error


def _read_content(path: Path) -> tuple[Any, int]:
    format_error = InputError(f"{path} is not an icuboost model file. Make one with icuboost export.")
    corruption_error = InputError(
        f"{path} is damaged: it was truncated or modified. Copy or export it again."
    )
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} has {size / 1e6:,.0f} MB, and a model file has {MAX_FILE_BYTES / 1e6:,.0f} at most. "
                "Check that it is the file from icuboost export."
            )
        if not path.is_file():
            raise format_error
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from error
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
            raise format_error
        # Before the checksum, which a later version may compute in another way.
        if document["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {document['version']}, "
                f"and this icuboost reads up to {FORMAT_VERSION}. "
                "Upgrade icuboost."
            )
        if document["version"] < 1 or document["sha256"] != _compute_checksum(document["content"]):
            raise corruption_error
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise (corruption_error if has_model_header(data) else format_error) from error
    return document["content"], document["version"]


def _migrate_state(state: State, version: int) -> State:
    state = state | {"settings": migrate_config(state["settings"], version)}
    if version == 1:
        # Clipping new data would repeat a wrong result. The recipe still clips true extremes, as in training.
        state["settings"]["cleaning"]["values"] = "convert"
        if state["recipe"]["class"] in _RECIPE_CLASSES:
            for value in state["recipe"]["state"].values():
                for concept in value if isinstance(value, list) else [value]:
                    if isinstance(concept, dict):
                        concept.update(clipped=True, hourly_times=True)
    return state


def _format_json(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, sort_keys=sort_keys)


def _compute_checksum(content: Any) -> str:
    """Hash the values, not the bytes, so that indentation and key order do not matter."""
    return hashlib.sha256(_format_json(content, sort_keys=True).encode()).hexdigest()


def _serialize_bundle(bundle: Bundle) -> State:
    recipe_class = type(bundle.recipe)
    is_built_in = recipe_class in _RECIPE_CLASSES.values()
    return {
        "target": asdict(bundle.target),
        "history": [asdict(event) for event in bundle.history],
        "settings": dict(bundle.settings),
        "inputs": {name: asdict(profile) for name, profile in bundle.inputs.items()},
        "recipe": {"class": recipe_class.__name__, "state": bundle.recipe.to_state()}
        if is_built_in
        else serialize_estimator(bundle.recipe),
        "gamma": bundle.gamma,
        "estimators": [
            {"gamma": gamma, **serialize_estimator(estimator)}
            for gamma, estimator in bundle.estimators.items()
        ],
    }


def _deserialize_bundle(state: State) -> Bundle:
    settings = {section: dict(state["settings"][section]) for section in CONFIG_SECTIONS}
    _import_plugins()
    recipe = state["recipe"]
    built_in_class = _RECIPE_CLASSES.get(recipe["class"])
    restored: Recipe = (
        built_in_class.from_state(recipe["state"]) if built_in_class else deserialize_estimator(recipe)
    )
    return Bundle(
        target=LabelSpec(**state["target"]),
        recipe=restored,
        estimators={float(entry["gamma"]): deserialize_estimator(entry) for entry in state["estimators"]},
        gamma=float(state["gamma"]),
        inputs={concept.name: InputProfile(**state["inputs"][concept.name]) for concept in restored.concepts},
        settings=settings,
        history=tuple(TrainingEvent(**event) for event in state["history"]),
    )


def _import_plugins() -> None:
    """Import all plugins, which register their classes. The file never selects what is imported."""
    installed = entry_points()
    groups = ("icuboost.task", "icuboost.model", "icuboost.strategy")
    for entry_point in (entry_point for group in groups for entry_point in installed.select(group=group)):
        if entry_point.module.partition(".")[0] != "icuboost":
            with suppress(Exception):  # a broken plugin matters only if the file needs its class
                entry_point.load()


def _encode_arrays(value: Any) -> Any:
    """Strict JSON has neither arrays nor NaN, so both become objects with the key `$array`."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"The keys in a state must be text, got {list(value)!r}.")
        return {key: _encode_arrays(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode_arrays(item) for item in value]
    if isinstance(value, np.generic):
        return _encode_arrays(value.item())
    if isinstance(value, np.ndarray) or (isinstance(value, float) and not math.isfinite(value)):
        array = np.asarray(value)
        _require_numeric_dtype(array.dtype)
        numbers = [number if math.isfinite(number) else str(number) for number in array.ravel().tolist()]
        return {_ARRAY_KEY: array.dtype.name, "shape": list(array.shape), "values": numbers}
    return value


def _decode_arrays(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode_arrays(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _ARRAY_KEY not in value:
        return {key: _decode_arrays(item) for key, item in value.items()}
    _require_numeric_dtype(dtype := np.dtype(value[_ARRAY_KEY]))
    array = np.array(value["values"], dtype=dtype).reshape(value["shape"])
    return array if array.ndim else array.item()


def _require_numeric_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "fiub":
        raise TypeError(f"The arrays in a state must hold numbers, not {dtype}.")
