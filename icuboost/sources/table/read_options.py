"""The settings that resolve ambiguities in a file."""

import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from icuboost.errors import InputError, require, require_choice

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}

_ALLOWED_VALUES = {
    "separator": tuple(SEPARATORS),
    "short_rows": ("pad",),
    "decimal": ("point", "comma"),
    "censored": ("limit", "half", "drop"),
    "unreadable": ("drop",),
    "date_order": ("dmy", "mdy", "ymd"),
    "repeated_hour": ("earlier", "later", "drop"),
}

_list_timezones = cache(zoneinfo.available_timezones)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None requires the file to be unambiguous. conf/dataset/table.yaml documents each field."""

    encoding: str = "utf-8"
    encoding_setting: str = "dataset.encoding"  # the setting that messages name
    separator: str | None = None
    short_rows: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    censored: str | None = None
    unreadable: str | None = None
    date_order: str | None = None
    timezone: str | None = None
    repeated_hour: str | None = None

    def __post_init__(self) -> None:
        for setting, choices in _ALLOWED_VALUES.items():
            if (value := getattr(self, setting)) is not None:
                require_choice(f"dataset.{setting}", value, choices)
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError) as error:
            raise InputError(
                f"{self.encoding_setting} cannot be {self.encoding!r}. Try utf-8, cp1252 or utf-16."
            ) from error
        if self.timezone is not None:
            require_choice("dataset.timezone", self.timezone, _list_timezones())
        repeated = self.repeated_hour
        require(
            not repeated or bool(self.timezone), "dataset.timezone", None, "set with dataset.repeated_hour"
        )
