"""The example package is built, installed into a temporary directory, and used as its README says."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support import CONFIG_DIRECTORY

EXAMPLE = CONFIG_DIRECTORY.parent / "examples" / "icuboost-example"


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, directory / "source")  # building leaves files behind
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", directory / "site", source], check=True
    )
    shutil.rmtree(source)
    return directory / "site"


@pytest.fixture
def run_python(site_directory, workspace):
    def run(command_line, *extra_arguments, has_plugin=True):
        search_path = os.pathsep.join([str(site_directory)] * has_plugin + [str(CONFIG_DIRECTORY.parent)])
        process = subprocess.run(
            [sys.executable, "-m", *command_line.split(), *extra_arguments],
            env=os.environ | {"PYTHONPATH": search_path},
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run


def test_a_sweep_uses_its_dataset_and_its_model(run_python):
    assert "The recent mean of a concept" in run_python("icuboost list model")
    sweep = "icuboost sweep dataset=three_wards model=shrunk_persistence model.prior_weight=0,0.1,1e9 --json"
    runs = json.loads(run_python(sweep))["runs"]
    unshrunk, shrunk, constant = (run["metrics"] for run in runs)
    assert runs[0]["data"]["environments"] == 3
    assert constant["mse"] == pytest.approx(constant["constant/mse"], rel=1e-5)
    assert shrunk["mse"] < min(unshrunk["mse"], constant["mse"])


@pytest.mark.slow
def test_its_own_contract_tests_pass(run_python, workspace):
    tests = shutil.copytree(EXAMPLE / "tests", workspace / "tests")
    assert "3 passed" in run_python("pytest", tests)


@pytest.mark.slow
def test_its_model_is_exported_and_predicts(run_python, workspace):
    run_python("icuboost run dataset=three_wards model=shrunk_persistence")
    run_python("icuboost export latest --out model.icuboost")
    run_python("icuboost predict model.icuboost dataset=three_wards dataset.seed=1 --out hourly.csv")
    assert len((workspace / "hourly.csv").read_text().splitlines()) > 1000


DATA = "dataset=three_wards dataset.patients=900"
STRATEGIES = "strategy.names=[recalibrate_slope,residual_ridge]"


@pytest.mark.slow
def test_its_strategy_gets_a_learning_curve_and_a_crossing(run_python):
    sizes = "evaluation.targets=[north] evaluation.seeds=2 evaluation.patients=[25,200]"
    command = f"icuboost run {DATA} model=shrunk_persistence evaluation=regime {sizes} {STRATEGIES} --json"
    assert (
        "At north, refitting beats the external model" in json.loads(run_python(command))["conclusions"][-1]
    )


@pytest.mark.slow
def test_its_strategy_is_recommended_written_and_reported_without_the_plugin(run_python, workspace):
    assert "local residuals" in run_python("icuboost list strategy")
    run_python("icuboost run dataset=three_wards model=shrunk_persistence")
    run_python("icuboost export latest --out source.icuboost")
    adapt = f"icuboost adapt source.icuboost {DATA} dataset.seed=1 --site north --json"
    assert not any("residual_ridge" in name for name in json.loads(run_python(adapt))["metrics"])
    verdict = json.loads(run_python(f"{adapt} {STRATEGIES} --out local.icuboost"))
    assert verdict["recommendation"] == "residual_ridge"
    assert "add a linear correction to the model" in verdict["conclusions"][0]

    run_python("icuboost report latest --out report.html", has_plugin=False)
    assert "residual correction" in (workspace / "report.html").read_text()

    # The heart rate reveals the latent severity, which the source model ignores.
    run_python("icuboost features dataset=three_wards dataset.seed=2 --out rows.csv")
    rows, errors = pd.read_csv(workspace / "rows.csv"), {}
    for name in ("source", "local"):
        run_python(f"icuboost predict {name}.icuboost dataset=three_wards dataset.seed=2 --out {name}.csv")
        scored = rows.merge(pd.read_csv(workspace / f"{name}.csv"), on=["stay_id", "hour"])
        errors[name] = np.mean((scored["prediction"] - scored["label"]) ** 2)
    assert errors["local"] < 0.95 * errors["source"]
