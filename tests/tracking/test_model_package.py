"""A logged model includes the code of icuboost and of its plugins, and requires only published packages."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement

import icuboost
from icuboost.bundle.file import read_bundle, write_bundle
from icuboost.tracking.model_package import write_model_package

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "tests" / "bundle" / "formats" / "1"
PLUGIN_SOURCE = """
import numpy as np
from ward_constants import LEVEL
from icuboost.estimators.states import register

@register
class Constant:
    def predict(self, X): return np.full(len(X), LEVEL)
    def to_state(self): return {}
    @classmethod
    def from_state(cls, state): return cls()
"""
# Prints where icuboost was imported from, and the predictions of each model.
PREDICT_SCRIPT = """
import json, sys, mlflow.pyfunc, pandas
measurements = pandas.read_csv(sys.argv[1])
predictions = [list(mlflow.pyfunc.load_model(uri).predict(measurements).prediction) for uri in sys.argv[2:]]
import icuboost
print(json.dumps([icuboost.__file__, predictions]))
"""


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def log_model(cli, file):
    model_id = cli("export --log --json", file).json["model_uri"].removeprefix("models:/")
    return next(Path.cwd().glob(f"mlruns/artifacts/*/models/{model_id}/artifacts"))


def predict_in_subprocess(python, models):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    output = run_command(python, "-c", PREDICT_SCRIPT, MODELS / "measurements.csv", *models, env=environment)
    return json.loads(output)


@pytest.fixture
def plugin_model(tmp_path, monkeypatch):
    """A model file of a plugin that depends on another unpublished package. This process alone has them."""
    site = tmp_path / "site"
    files = {
        "ward_plugin/__init__.py": "",
        "ward_plugin/models.py": PLUGIN_SOURCE,
        "ward_plugin/patients.csv": "patient_id",
        "ward_plugin/conf/dataset/ward.yaml": f"path: {site}",
        "ward_plugin-1.dist-info/METADATA": "Name: ward-plugin\nVersion: 1\nRequires-Dist: icuboost>=0.1\n"
        'Requires-Dist: ward_constants\nRequires-Dist: ward-tools; extra == "dev"\n',
        "ward_plugin-1.dist-info/entry_points.txt": "[icuboost.task]\nward = ward_plugin.models:Constant\n",
        "ward_constants.py": "LEVEL = 0.25",
        "ward_constants-1.dist-info/METADATA": "Name: ward-constants\nVersion: 1\nRequires-Dist: pluggy\n",
        "ward_constants-1.dist-info/direct_url.json": json.dumps({"url": site.as_uri(), "dir_info": {}}),
    }
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr("icuboost.estimators.states._registered_classes", {})
    bundle, file = read_bundle(MODELS / "lightgbm.icuboost"), tmp_path / "plugin.icuboost"
    write_bundle(
        replace(bundle, estimators={bundle.gamma: import_module("ward_plugin.models").Constant()}), file
    )
    yield file
    for module in ("ward_plugin", "ward_plugin.models", "ward_constants"):
        del sys.modules[module]
    from icuboost.plugins import registry

    registry.list_plugin_entries.cache_clear()
    registry.list_config_directories.cache_clear()


def test_a_logged_model_names_no_unpublished_package_and_no_local_path(cli, workspace):
    for name in ("uv.lock", "pyproject.toml"):
        (workspace / name).write_text(f"# {workspace}")
    model = log_model(cli, MODELS / "lightgbm.icuboost")
    requirements = list(map(Requirement, (model / "requirements.txt").read_text().splitlines()))
    names = {requirement.name for requirement in requirements}
    assert {"mlflow", "numpy", "lightgbm"} <= names
    assert not {"icuboost", "pytest"} & names
    assert not any(requirement.url for requirement in requirements)
    with zipfile.ZipFile(model / "data" / "sources" / "icuboost.zip") as archive:
        assert {"icuboost/bundle/pyfunc.py", "icuboost/cohort/concepts.yaml"} <= set(archive.namelist())
        contents = list(map(archive.read, archive.namelist()))
    contents += [file.read_bytes() for file in model.rglob("*") if file.is_file()]
    for path in (workspace, ROOT, sys.prefix):
        assert not any(os.fsencode(f"{path}/") in content.replace(b"\n", b"/") for content in contents)


def test_a_plugin_is_shipped_with_its_unpublished_dependencies_and_without_its_data(plugin_model, tmp_path):
    package = write_model_package(plugin_model, tmp_path)
    names = {Requirement(requirement).name for requirement in package.requirements}
    assert "pluggy" in names
    assert not [name for name in names if name.startswith(("ward", "icuboost"))]
    shipped = {}
    for file in package.sources.glob("ward*.zip"):
        with zipfile.ZipFile(file) as archive:
            shipped[file.stem] = archive.namelist()
    assert shipped == {
        "ward_plugin": ["ward_plugin/__init__.py", "ward_plugin/models.py"],
        "ward_constants": ["ward_constants.py"],
    }


@pytest.mark.slow
def test_loading_does_not_shadow_an_installed_icuboost(cli, plugin_model):
    origin, (predictions,) = predict_in_subprocess(sys.executable, [log_model(cli, plugin_model)])
    assert origin == icuboost.__file__
    assert set(predictions) == {0.25}


@pytest.mark.slow
def test_logged_models_predict_the_same_in_a_fresh_environment(cli, plugin_model, tmp_path):
    """Needs a package index, for the model's requirements."""
    files = [*sorted(MODELS.glob("*.icuboost")), plugin_model]
    models = [shutil.move(log_model(cli, file), tmp_path / "models" / file.stem) for file in files]
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "venv" / "bin" / "python"
    requirements = tmp_path / "models" / "plugin" / "requirements.txt"
    assert "icuboost" not in requirements.read_text()
    assert "ward" not in requirements.read_text()
    run_command(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    run_command(*uv, "pip", "install", "--python", python, "--only-binary", ":all:", "-r", requirements)
    run_command(python, "-c", "import importlib.util; assert not importlib.util.find_spec('icuboost')")

    origin, predictions = predict_in_subprocess(python, models)
    assert not Path(origin).is_relative_to(ROOT)
    measurements = pd.read_csv(MODELS / "measurements.csv")
    for file, actual in zip(files, predictions, strict=True):
        expected = icuboost.load_model(file).predict(measurements)["prediction"]
        assert actual == pytest.approx(list(expected), rel=1e-12, nan_ok=True)
