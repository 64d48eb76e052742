"""Convert one config section to its settings dataclass, rejecting unknown keys and wrong types."""

import typing
from collections.abc import Collection, Mapping
from dataclasses import fields
from types import UnionType
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from icuboost.config.text_settings import escape_text
from icuboost.errors import InputError, suggest_name

_TYPED_CONFIG_CACHE: dict[
    tuple[type, str], Any
] = {}  # the experiments of a sweep share most of their sections


class UnknownSettingError(InputError):
    def __init__(self, key: str, owner: str, valid_keys: Collection[str]) -> None:
        advice = suggest_name(key.rpartition(".")[2], valid_keys) if valid_keys else "It takes no settings."
        super().__init__(f"{key} is not a setting of {owner}. {advice}")
        self.key, self.valid_keys = key, valid_keys


def build_settings[T](schema: type[T], values: Mapping[str, Any], section: str, owner: str) -> T:
    """An instance of a dataclass, whose own checks have passed. `section` prefixes the keys in errors."""
    key = schema, repr(values)
    if key not in _TYPED_CONFIG_CACHE:
        _TYPED_CONFIG_CACHE[key] = _build_typed_config(schema, values, section, owner)
    return typing.cast(T, OmegaConf.to_object(_TYPED_CONFIG_CACHE[key]))


def _build_typed_config(schema: type, values: Mapping[str, Any], section: str, owner: str) -> Any:
    hints = typing.get_type_hints(schema)
    valid_keys = [field.name for field in fields(schema)]
    config = OmegaConf.structured(schema)
    for key, value in values.items():
        if key not in valid_keys:
            raise UnknownSettingError(section + key, owner, valid_keys)
        is_single_item = _is_list_type(hints[key]) and not isinstance(value, list | dict | None)
        try:
            config = OmegaConf.merge(config, {key: escape_text([value] if is_single_item else value)})
        except (OmegaConfBaseException, TypeError) as error:
            expected = getattr(hints[key], "__name__", None) if isinstance(hints[key], type) else hints[key]
            raise InputError(f"{section}{key} must be of type {expected}, not {value!r}.") from error
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise InputError(f"{owner} needs a value for {section}{missing[0]}. Add {section}{missing[0]}=VALUE.")
    return config


def _is_list_type(hint: Any) -> bool:
    options = typing.get_args(hint) if isinstance(hint, UnionType) else (hint,)
    return any(typing.get_origin(option) is list for option in options)
