"""Runs and configs of every released format still open. The files under formats/ are never edited."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from icuboost.config.expand import parse_experiment
from icuboost.results import RUN_FORMAT_VERSION
from icuboost.tracking.run_directory import read_record

FORMAT_DIRECTORIES = [
    Path(__file__).parent / "formats" / str(version) for version in range(1, RUN_FORMAT_VERSION + 1)
]


@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda directory: directory.name)
def test_a_stored_run_loads_completely(directory, cli):
    stored = json.loads((directory / "record.json").read_bytes())["findings"]
    findings = read_record(directory).findings
    assert (findings.metrics, findings.conclusions) == (stored["metrics"], stored["conclusions"])
    assert findings.tables["scores"].frame["value"].tolist() == stored["tables"]["scores"]["columns"]["value"]

    shutil.copytree(directory, "run")
    assert cli("report run --out page.html").code == 0
    assert "tuned on the same patients" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda directory: directory.name)
def test_a_locked_config_keeps_every_setting(directory):
    stored = yaml.safe_load((directory / "config.yaml").read_bytes())
    config = parse_experiment([], directory / "config.yaml").config
    for key in stored.keys() - {"format"}:
        is_section = isinstance(stored[key], dict)
        assert stored[key].items() <= config[key].items() if is_section else stored[key] == config[key]
