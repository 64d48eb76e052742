"""A moved or read-only store, and a read-only installation, with real processes and real permissions."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import requests

import icuboost
from tests.store_support import FIXTURES_DIRECTORY, MODEL_ID, RUN_IDS, create_release_project, read_tree
from tests.support import CONFIG_DIRECTORY

pytestmark = pytest.mark.slow

# Root ignores permission bits unless it drops this capability.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
ICUBOOST = [*UNPRIVILEGED, sys.executable, "-c", "from icuboost.cli import main; main()"]


@pytest.fixture
def make_read_only():
    if UNPRIVILEGED and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to test file permissions")
    protected = []

    def remove_write_permission(directory):
        protected.append(directory)
        subprocess.run(["chmod", "-R", "a-w", directory], check=True)

    yield remove_write_permission
    for directory in protected:
        subprocess.run(["chmod", "-R", "u+w", directory], check=True)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("read_only", [False, True])
def test_the_ui_serves_the_artifacts_of_a_moved_store(
    read_only, tmp_path, empty_store, free_port, wait_until, make_read_only
):
    create_release_project(tmp_path / "old", empty_store)
    project = (tmp_path / "old").rename(tmp_path / "ICU%20a ?b#c 'q\" Zürich @${x}")
    if read_only:
        make_read_only(project)
    before, run_id = read_tree(project), RUN_IDS["run"]
    (temporary := tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    server = subprocess.Popen([*ICUBOOST, "ui", "--port", str(free_port)], cwd=project, env=environment)

    def get_response(endpoint, **parameters):
        response = requests.get(f"http://127.0.0.1:{free_port}/{endpoint}", parameters, timeout=120)
        assert response.ok, response.text
        return response

    try:
        wait_until(lambda: is_listening(free_port), server)
        files = get_response("api/2.0/mlflow/artifacts/list", run_id=run_id).json()["files"]
        assert {"record.json", "figures"} <= {file["path"] for file in files}
        expected = (FIXTURES_DIRECTORY / "runs" / run_id / "artifacts" / "record.json").read_bytes()
        assert get_response("get-artifact", run_id=run_id, path="record.json").content == expected
        model_files = f"ajax-api/2.0/mlflow/logged-models/{MODEL_ID}/artifacts/files"
        assert "loader_module" in get_response(model_files, artifact_file_path="MLmodel").text
        assert (
            "loader_module"
            in get_response("model-versions/get-artifact", name="lactate", version=1, path="MLmodel").text
        )
    finally:
        server.terminate()
    assert server.wait(timeout=60) == 0
    assert not is_listening(free_port)
    assert not list(temporary.glob("icuboost-*"))
    assert {path.name for path in tmp_path.iterdir()} == {project.name, "tmp"}
    assert (read_tree(project) == before) == read_only


def test_a_read_only_installation_works_without_a_writable_home(tmp_path, make_read_only):
    image, project, temporary = (tmp_path / name for name in ("image", "project", "tmp"))
    shutil.copytree(
        Path(icuboost.__file__).parent, image / "icuboost", ignore=shutil.ignore_patterns("__pycache__")
    )
    shutil.copytree(CONFIG_DIRECTORY, image / "icuboost" / "conf", dirs_exist_ok=True)
    for directory in (image / "home", project, temporary):
        directory.mkdir()
    make_read_only(image)
    environment = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1", "PYTHONPATH": str(image)}
    environment |= {"HOME": str(image / "home"), "TMPDIR": str(temporary)}

    def run_cli(arguments):
        command = [*ICUBOOST, *arguments.split()]
        process = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    small_run_arguments = (
        "model=linear_anchor dataset.patients=150 evaluation=grouped_cv evaluation.folds=2 --json"
    )
    assert json.loads(run_cli(f"run {small_run_arguments}"))["metrics"]["mse"] > 0
    assert len(json.loads(run_cli(f"sweep gamma=1,2 {small_run_arguments}"))["runs"]) == 2
    make_read_only(project / "mlruns")
    run_cli("report latest --out page.html")
    assert "<html" in (project / "page.html").read_text(encoding="utf-8")
    (cache,) = temporary.glob("icuboost-*")
    assert list((cache / "jobs").iterdir())
    assert cache.stat().st_mode & 0o077 == 0
