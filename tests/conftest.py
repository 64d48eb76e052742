import json
import os
import shlex
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import icuboost  # noqa: F401  (turns telemetry off before anything imports MLflow)

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

OPEN_DATA_DIRECTORY = Path(
    os.environ.get("ICUBOOST_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
)


@pytest.fixture(scope="session", autouse=True)
def isolate_environment(tmp_path_factory):
    """Isolate the tests from the user's cache and MLflow store, and from the PhysioNet server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ICUBOOST_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ICUBOOST_PHYSIONET_URL", "http://127.0.0.1:9")
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield


@pytest.fixture(scope="session")
def open_data():
    if not OPEN_DATA_DIRECTORY.is_dir():
        pytest.skip("the open ICU data are absent; set ICUBOOST_TEST_DATA to their directory")
    return OPEN_DATA_DIRECTORY


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A database to copy, as creating one takes seconds."""
    from mlflow import MlflowClient

    database = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{database}").search_experiments()
    return database


@pytest.fixture
def workspace(tmp_path, monkeypatch, empty_store):
    """An empty working directory with a new store."""
    (tmp_path / "mlruns").mkdir()
    shutil.copy(empty_store, tmp_path / "mlruns")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(workspace, monkeypatch, capsys):
    """Runs `icuboost COMMAND ARGUMENTS` in this process. A traceback fails the test."""
    from icuboost.cli import main

    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run_cli(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["icuboost", *shlex.split(command), *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_cli
