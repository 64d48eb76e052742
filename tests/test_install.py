"""The main commands work outside the checkout, from a wheel and from a git URL. Needs a package index."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_uv(*arguments):
    return run_command(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module", params=["git", "wheel"])
def icuboost(request, tmp_path_factory):
    """The command, installed with pip from the last commit."""
    directory = tmp_path_factory.mktemp("installation")
    run_command(sys.executable, "-m", "venv", directory / "venv")
    package = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        run_command("git", "clone", ROOT, directory / "clone")
        run_uv("build", "--wheel", "--python", sys.executable, directory / "clone", "--out-dir", directory)
        (package,) = directory.glob("*.whl")
    run_command(directory / "venv" / "bin" / "pip", "install", "--only-binary", ":all:", package)
    return directory / "venv" / "bin" / "icuboost"


def test_the_main_commands_run_on_open_data(icuboost, open_data, tmp_path):
    def run_on_dataset(arguments, year):
        dataset = [f"dataset=physionet{year}", f"dataset.path={open_data / f'challenge-{year}'}"]
        return json.loads(run_command(icuboost, *arguments.split(), *dataset, "--json", cwd=tmp_path))

    run = run_on_dataset("run model=v4 task=sao2", 2012)
    assert run["metrics"]["mape_macro"] < run["metrics"]["persistence/mape_macro"]
    children = run_on_dataset("sweep gamma=1,2,4,... task=lactate", 2019)["runs"]
    assert len(children) == 5
    config = yaml.safe_load(Path(children[0]["artifacts"], "config.yaml").read_bytes())
    assert config["model"]["grower"] == "shallow"


def test_an_installed_icuboost_runs_in_an_empty_directory(icuboost, tmp_path):
    run = json.loads(run_command(icuboost, "run", "model=v4", "task=sao2", "--json", cwd=tmp_path))
    assert run["metrics"]["mape_macro"] > 0
    sweep = json.loads(run_command(icuboost, "sweep", "gamma=1,2,4,...", "--json", cwd=tmp_path))
    assert len(sweep["runs"]) == 5
    run_command(icuboost, "report", "latest", "--out", "report.html", cwd=tmp_path)
    assert "<html" in (tmp_path / "report.html").read_text(encoding="utf-8")
    completion_variables = {
        "_ICUBOOST_COMPLETE": "complete_bash",
        "COMP_WORDS": "icuboost sw",
        "COMP_CWORD": "1",
    }
    assert run_command(icuboost, env=os.environ | completion_variables).split() == ["sweep"]
