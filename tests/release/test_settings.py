"""Released settings keep working, and each later one has a migration."""

from pathlib import Path

import pytest
import yaml

from icuboost.config import compose
from icuboost.config.expand import parse_experiment, parse_sweep
from icuboost.migrations import ADDED_SETTINGS, migrate_config
from icuboost.plugins import registry
from icuboost.tracking.config_file import CONFIG_FORMAT_VERSION
from tests.support import CONFIG_DIRECTORY

FIXTURES = Path(__file__).parent / "formats" / "1"
RELEASED_SETTINGS = yaml.safe_load((FIXTURES / "settings.yaml").read_bytes())


def list_settings(target):
    section, _, plugin = target.partition("=")
    if plugin:
        values = yaml.safe_load(registry.find_config_files(section)[plugin].read_bytes())
        return (values[section] if "defaults" in values else values).keys() - {"name"}
    config = yaml.safe_load((CONFIG_DIRECTORY / "config.yaml").read_bytes())
    return set(config[section] if section else config) - {"defaults", *RELEASED_SETTINGS}


@pytest.mark.parametrize("target", RELEASED_SETTINGS)
def test_no_setting_is_removed_or_added_without_a_migration(target):
    expected = set(RELEASED_SETTINGS[target])
    assert expected <= list_settings(target)
    for overlay in ADDED_SETTINGS.values():
        expected |= set(overlay.get(target, ())) if target else {key for key in overlay if "=" not in key}
    if not target.startswith(("compute", "tracking")):  # no config stores these
        assert list_settings(target) <= expected, "Add the value that repeats earlier runs to ADDED_SETTINGS."


def test_the_last_migration_targets_the_current_format():
    assert max(ADDED_SETTINGS) == CONFIG_FORMAT_VERSION


def test_a_migration_fills_only_what_the_config_lacks():
    config = {"dataset": {"name": "ricu"}, "cleaning": {"times": "exact"}}
    migrated = migrate_config(config, 1)
    assert migrated["dataset"]["shift_hours"] is False
    assert migrated["cleaning"] == {"values": "clip", "times": "exact"}
    assert migrate_config(config, CONFIG_FORMAT_VERSION) == config
    assert "shift_hours" not in migrate_config({"dataset": {"name": "meds"}}, 1)["dataset"]


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("runs/*/*/locked.yaml")), ids=["locked"])
def test_changed_defaults_do_not_affect_a_stored_config(file, monkeypatch):
    expected, compose_defaults = parse_experiment([], file).config, compose._compose_defaults

    def compose_other_defaults(choices):
        defaults = compose_defaults(choices)
        sections = {
            key: dict.fromkeys(defaults[key], "changed") for key in (*registry.KINDS, "cleaning", "cohort")
        }
        return defaults | sections | {"seed": 1, "gamma": 3}

    monkeypatch.setattr(compose, "_compose_defaults", compose_other_defaults)
    assert parse_experiment([], file).config == expected


def test_the_paper_preset_overrides_defaults_and_arguments_override_it():
    default, paper = parse_sweep(["preset=default,paper", "task=kidney_failure", "cleaning.times=exact"])
    assert (default.task.rule, default.config["cleaning"]) == (
        "guideline",
        {"values": "convert", "times": "exact"},
    )
    assert (paper.task.rule, paper.config["cleaning"]) == ("published", {"values": "clip", "times": "exact"})
    assert parse_experiment(["preset=paper", "dataset=ricu", "dataset.path=."]).dataset.shift_hours is False
