"""The exception for invalid input, and helpers that validate settings and format messages."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """The user's data or settings are invalid. The message names the cause and the remedy."""


def suggest_name(value: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the name in `choices` closest to `value`, or else lists `choices`."""
    by_lower_case = {name.lower(): name for name in choices}
    if matches := difflib.get_close_matches(value.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[matches[0]]}?"
    return f"Choose from: {format_list(by_lower_case.values(), max_count=40) or 'nothing is available'}."


def format_list(names: Iterable[object], max_count: int = 12) -> str:
    """`names` joined by commas, truncated after `max_count` items."""
    items = [str(name) for name in names]
    return ", ".join(items[:max_count]) + (
        f" and {len(items) - max_count} more" if len(items) > max_count else ""
    )


def format_count(count: float, noun: str) -> str:
    """As in "1 row" and "2,000 rows". `noun` is singular."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def require_choice(setting: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{setting} cannot be {value!r}. {suggest_name(str(value), choices)}")


def require(condition: bool, setting: str, value: object, expected: str) -> None:
    """Raise InputError unless `condition` holds, as in "folds must be at least 2, not 1"."""
    if not condition:
        raise InputError(f"{setting} must be {expected}, not {value!r}.")
