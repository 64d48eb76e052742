"""Migrate stored configs and result tables to the current format.

A config stores every setting that existed when it was written, so a changed default cannot affect it. A
setting that is added later needs an entry here, with the value that gives the earlier behaviour.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from icuboost.overlays import Overlay, select_overlay

if TYPE_CHECKING:
    import pandas as pd

# Format 1 had these strategies only, and its tables store neither their labels nor their families.
_FORMAT_1_STRATEGIES = {
    "source_only": ("as it is", "reference"),
    "recalibrate_intercept": ("new intercept", "recalibration"),
    "recalibrate_slope": ("new intercept and slope", "recalibration"),
    "refit": ("refitted", "refit"),
    "target_only": ("trained locally", "local"),
}
_STRATEGY_COLUMNS = {
    "options": "option",
    "local_curve": "option",
    "more_patients": "option",
    "regime_curves": "strategy",
}

# By the config format that added them. A model file of the same version has the same settings.
ADDED_SETTINGS: dict[int, Overlay] = {
    2: {
        "cleaning": {"values": "clip", "times": "hourly"},
        "strategy": {"names": list(_FORMAT_1_STRATEGIES)},
        "dataset=meds": {"site_columns": [], "running_totals": []},
        "dataset=ricu": {"shift_hours": False, "running_totals": [], "missing": []},
        "dataset=table": {"static_encoding": None, "running_totals": []},
        "task=circulatory_failure": {"phenylephrine": False},
        "task=creatinine": {"concept_is_input": False},
        "task=lactate": {"concept_is_input": False},
        "task=outcome": {"regression": False},
    },
}


def migrate_config(config: Mapping[str, Any], version: int) -> dict[str, Any]:
    """A config of format `version`, with the settings of all later formats filled in."""
    migrated = dict(config)
    for later_version in sorted(ADDED_SETTINGS):
        if later_version > version:
            for section, values in select_overlay(ADDED_SETTINGS[later_version], migrated).items():
                migrated[section] = deepcopy(values) | migrated.get(section, {})
    return migrated


def migrate_table(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """The stored result table `name`, with the columns that later formats added."""
    column = _STRATEGY_COLUMNS.get(name.rpartition("/")[2])
    if column not in frame or "strategy_label" in frame:
        return frame
    specs = frame[column].map(_FORMAT_1_STRATEGIES)
    return frame.assign(
        strategy_label=[label for label, _ in specs], strategy_family=[family for _, family in specs]
    )
