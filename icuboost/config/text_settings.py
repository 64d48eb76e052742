"""Keeps text settings as typed, where Hydra would read a number or an escape, and OmegaConf a reference."""

import re
import typing
from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

_QUOTED_PATTERN = r"""(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# Whole items without quotes, brackets, interpolations or Hydra's escapes.
_ITEM_PATTERN = r"""(?P<item>(?:[^\s,\[\]{}()'"$\\]|\\(?![\s,\[\]{}():=])| +(?=[^\s,\]}]))+)(?=\s*[,\]}])"""
_LIST_ITEM_PATTERN = re.compile(rf"{_QUOTED_PATTERN}|(?<!\\[\[,])(?<=[\[,])\s*{_ITEM_PATTERN}")
_MAPPING_ITEM_PATTERN = re.compile(
    rf"{_QUOTED_PATTERN}|(?<!\\[\[,:])(?<=[\[,:])\s*(?![^,\]}}]*:){_ITEM_PATTERN}"
)


def quote_items(text: str) -> str:
    """A list or mapping in Hydra's grammar with each plain item quoted, so that Hydra reads it as text."""
    is_mapping = "{" in text.replace("${", "")

    def quote_item(match: re.Match[str]) -> str:
        is_null = is_mapping and match["item"] == "null"
        return match[0] if match["quoted"] or is_null else f"'{match['item']}'"

    return (_MAPPING_ITEM_PATTERN if is_mapping else _LIST_ITEM_PATTERN).sub(quote_item, text)


def select_by_type(hint: Any, value: Any, literal: Any, untyped_is_text: bool) -> Any:
    """`value` with the parts of `literal` wherever the type `hint` takes text. Both have one structure.

    With `untyped_is_text`, an `Any` takes the literal too, unless it equals `str(value)`.
    """
    options = typing.get_args(hint) if isinstance(hint, UnionType) else (hint,)
    options = tuple(option for option in options if option is not NoneType)
    item_hints = [typing.get_args(option) for option in options if typing.get_args(option)]
    if isinstance(value, dict) and isinstance(literal, dict):
        field_hints = typing.get_type_hints(options[0]) if is_dataclass(options[0]) else {}
        default = item_hints[0][-1] if item_hints else hint if hint is Any else None
        return {
            key: select_by_type(field_hints.get(key, default), item, literal.get(key, item), untyped_is_text)
            for key, item in value.items()
        }
    hint = item_hints[0][0] if item_hints else hint
    if isinstance(value, list) and isinstance(literal, list):
        return [select_by_type(hint, *pair, untyped_is_text) for pair in zip(value, literal, strict=True)]
    if item_hints:  # a scalar is accepted as a one-item list
        return select_by_type(hint, value, literal, untyped_is_text)
    if hint is Any:
        is_text = untyped_is_text and not isinstance(value, bool) and str(value) != literal
    else:
        is_text = str in options or Path in options
    return literal if is_text or isinstance(value, str) else value


def escape_text(value: Any, is_nested: bool = False) -> Any:
    """Escape a resolved `value` so that OmegaConf resolves it to itself.

    A whole setting that is `???` stays OmegaConf's mark of a required setting.
    """
    if isinstance(value, dict):
        return {key: escape_text(item, is_nested=True) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escape_text(item, is_nested=True) for item in value]
    if not isinstance(value, str):
        return value
    if is_nested and re.fullmatch(r"\\*\?\?\?", value):
        return "\\" + value
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
