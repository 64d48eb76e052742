"""The config section `tracking`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TrackingSettings:
    uri: str | None
    experiment: str
    upload_row_level: bool
