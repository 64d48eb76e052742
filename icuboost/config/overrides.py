"""Command-line settings in Hydra's grammar, plus an ellipsis that continues a progression."""

import json
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, RangeSweep
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException

from icuboost.config.text_settings import escape_text, quote_items
from icuboost.errors import InputError, format_list
from icuboost.plugins import registry

MAX_SWEEP_SIZE = 2000
_ELLIPSIS = "..."
_TOLERANCE = 5e-3  # relative; accepts 1,1.414,2,... as the powers of √2


@dataclass(frozen=True)
class Assignment:
    key: str
    value: Any
    text: str  # key=value, as a user would type it
    literal: Any = None  # for a text setting: `value` with its scalars as typed, unless that is the same
    instance: Any = field(default=None, compare=False, repr=False)  # the Python object that `value` names

    def resolve_literal(self, config: Mapping[str, Any]) -> Assignment:
        """Return this assignment with `literal` as its value and text, if the resolved `config` holds it."""
        resolved: Any = config
        for key in self.key.split("."):
            resolved = resolved.get(key) if isinstance(resolved, Mapping) else None
        if self.literal in (None, self.value) or resolved not in (self.literal, [self.literal]):
            return self
        text = self.literal if isinstance(self.literal, str) else json.dumps(self.literal, ensure_ascii=False)
        return replace(self, value=self.literal, text=f"{self.key}={text}")


@dataclass(frozen=True)
class Override:
    """One argument: a key and the values that it takes."""

    key: str
    choices: tuple[Assignment, ...]
    open_ended: bool = False  # ends in an ellipsis, so its last value depends on the model

    @property
    def is_swept(self) -> bool:
        return len(self.choices) > 1

    def extend_choices(self, max_value: float) -> tuple[Assignment, ...]:
        return _build_assignments(
            self.key, _extend_progression(self.key, self.choices, max_value, exact=False)
        )


type Argument = str | Override  # key=value, or a keyword argument of a Python call


def parse_overrides(arguments: Sequence[Argument]) -> list[Override]:
    overrides = [
        _parse_override(argument) if isinstance(argument, str) else argument for argument in arguments
    ]
    keys = [override.key for override in overrides]
    for key in keys:
        if keys.count(key) > 1:
            raise InputError(f"{key} is set twice. Give it once; to try several values, write {key}=a,b.")
    return overrides


def parse_allowed_overrides(
    arguments: Sequence[Argument], allowed: Collection[str], reason: str
) -> list[Override]:
    """An allowed name is a key, or ends in a dot and admits a section's keys."""
    overrides = parse_overrides(arguments)
    for key in (override.key for override in overrides):
        if key not in allowed and key.partition(".")[0] + "." not in allowed:
            allowed_keys = format_list(name + "KEY" * name.endswith(".") for name in allowed)
            raise InputError(f"{key} cannot be set here: {reason}. This command takes: {allowed_keys}.")
    return overrides


def check_sweep_size(count: int) -> None:
    if count > MAX_SWEEP_SIZE:
        raise InputError(
            f"The sweep has more than {MAX_SWEEP_SIZE:,} settings. Split it, or use icuboost tune."
        )


def _parse_override(argument: str) -> Override:
    # Every key is checked against its schema later, so Hydra's "+" for new keys is not needed.
    key, equals, text = argument.lstrip("+").partition("=")
    if not (equals and re.fullmatch(r"[\w.\-]+", key)):
        raise InputError(f"Settings have the form key=value, without spaces, not {argument!r}.")
    if "." in key and re.search(r"[,\[\]{}]", text) and os.path.lexists(os.path.expanduser(text)):  # noqa: PTH111
        return Override(key, (Assignment(key, escape_text(text), f"{key}={text!r}"),))
    parsed = _parse_value(text.replace("…", _ELLIPSIS))
    if parsed is None and text.startswith(("[", "{")):  # Hydra takes letters outside ASCII in quotes only
        parsed = _parse_value(quote_items(text))
    if parsed is None:
        if re.search(r"""[,\[\]{}]|^['"]|^(range|glob|choice)\(""", text):
            raise InputError(
                f"Cannot read {argument!r}. Text with commas or brackets needs inner quotes, "
                f"""as in "{key}='a, b'"."""
            )
        return Override(key, (Assignment(key, text, f"{key}={text!r}"),))  # a plain path or name
    if not parsed.is_sweep_override():
        value = parsed.value()
        return Override(key, (Assignment(key, value, f"{key}={text}", _read_literal(text, value)),))
    if not parsed.is_discrete_sweep():
        raise InputError(f"{argument!r} has no list of values. List them, or use icuboost tune.")
    sweep = parsed.value()
    if isinstance(sweep, RangeSweep):
        # Sums of floats drift, so that range(0.1,0.4,0.1) would hold 0.30000000000000004 and 0.4.
        values = map(_round_value, islice(parsed.sweep_iterator(), MAX_SWEEP_SIZE + 2))
        return _build_sweep_override(
            key, _build_assignments(key, (value for value in values if value != sweep.stop)), argument
        )
    texts = (
        sweep.filter(registry.list_plugin_names(key))
        if isinstance(sweep, Glob)
        else parsed.sweep_string_iterator()
    )
    choices = [_parse_override(f"{key}={choice_text}").choices[0] for choice_text in texts]
    literals = _read_literal(f"[{text}]", [choice.value for choice in choices]) or ()
    for index, literal in enumerate(literals):  # Hydra has reformatted each choice
        if choices[index].value not in (None, _ELLIPSIS):
            choices[index] = replace(choices[index], literal=literal)
    return _build_sweep_override(key, tuple(choices), argument)


def _parse_value(text: str) -> HydraOverride | None:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None


def _read_literal(text: str, value: Any) -> Any:
    """Parse `text` without number conversion, keeping the backslashes of a Windows path."""
    if isinstance(value, list | dict):
        parsed = _parse_value(quote_items(text))
        literal = parsed.value() if parsed and not parsed.is_sweep_override() else None
        return literal if type(literal) is type(value) and len(literal) == len(value) else None  # type: ignore[arg-type]
    if not isinstance(value, str):
        return None if value is None or "(" in text else text.strip()  # "(" calls a function, as in int(2.5)
    if "…" in text and (parsed := _parse_value(text)):
        return parsed.value()
    return text if re.search(r"\\\\|…", text) and not re.search(r"""^['"]|\$\{""", text) else None


def _build_sweep_override(key: str, choices: tuple[Assignment, ...], argument: str) -> Override:
    values = [choice.value for choice in choices]
    if not choices:
        raise InputError(f"{argument!r} has no values.")
    check_sweep_size(len(choices))
    if _ELLIPSIS not in values:
        if any(choices.count(choice) > 1 for choice in choices):
            raise InputError(f"{argument!r} repeats a value. Give each once.")
        return Override(key, choices)
    ellipsis_index = values.index(_ELLIPSIS)
    start, end = choices[:ellipsis_index], values[ellipsis_index + 1 :]
    if (
        len(start) < 3
        or len(end) > 1
        or not all(type(number) in (int, float) for number in values[:ellipsis_index] + end)
    ):
        raise InputError(
            f"An ellipsis follows three numbers or more, as in {key}=1,2,4,...,64; not {argument!r}."
        )
    if end:
        return Override(key, _build_assignments(key, _extend_progression(key, start, end[0], exact=True)))
    if key != "gamma":
        raise InputError(f"Only gamma has a default grid. Give the last value too: {argument},LAST.")
    return Override(key, start, open_ended=True)


def _extend_progression(key: str, start: Sequence[Assignment], end: float, exact: bool) -> list[float]:
    """The given values, continued by their common difference or ratio as far as `end`."""
    values = [choice.value for choice in start]
    argument = f"{key}={','.join(map(str, values))},..."
    first, step_count = values[0], len(values) - 1
    step = (values[-1] - first) / step_count
    ratio = (values[-1] / first) ** (1 / step_count) if min(values) > 0 else math.nan
    is_arithmetic = all(math.isclose(b - a, step) for a, b in pairwise(values))
    is_geometric = all(math.isclose(b, a * ratio, rel_tol=_TOLERANCE) for a, b in pairwise(values))
    if not step or not (is_arithmetic or is_geometric):
        raise InputError(f"{argument} has no constant difference or ratio. List every value.")
    steps = (end - first) / step if is_arithmetic else math.log(end / first, ratio) if end > 0 else math.nan
    if not math.isfinite(steps) or (exact and (steps < step_count or abs(steps - round(steps)) > _TOLERANCE)):
        raise InputError(f"{argument} never reaches {end:g}. End on a value of the progression.")
    check_sweep_size(math.floor(steps))
    later_indices = range(len(values), math.floor(steps + _TOLERANCE) + 1)
    return values + [
        _round_value(first + step * k if is_arithmetic else first * ratio**k) for k in later_indices
    ]


def _round_value(value: Any) -> float:
    rounded = float(f"{value:.12g}")
    return int(rounded) if rounded.is_integer() else rounded


def _build_assignments(key: str, values: Iterable[float]) -> tuple[Assignment, ...]:
    return tuple(Assignment(key, value, f"{key}={value}") for value in values)
