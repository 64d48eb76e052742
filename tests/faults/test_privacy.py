"""Patient data stay on this machine. The tests start every server that they use, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import yaml

SENSOR_ARGUMENTS = "task=sao2 dataset.patients=10 model.n_estimators=5"
# Records each attempt to use the network, in any thread, and stops it before it is made.
NETWORK_AUDIT_HOOK = """
import sys
def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open("network-attempts", "a") as log:
            print(event, arguments, file=log)
        raise OSError("the network is off")
sys.addaudithook(block_network)
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_an_ordinary_run_opens_no_connection(start_cli, workspace, free_port):
    process = start_cli(f"run {SENSOR_ARGUMENTS}", preamble=NETWORK_AUDIT_HOOK)
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert not (workspace / "network-attempts").exists()

    retries = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    start_cli(
        f"run {SENSOR_ARGUMENTS} tracking.uri=http://127.0.0.1:{free_port}", NETWORK_AUDIT_HOOK, **retries
    ).communicate()
    assert "127.0.0.1" in (workspace / "network-attempts").read_text()  # the hook records attempts


def test_an_unreachable_server_is_detected_before_training(start_cli, tmp_path, free_port):
    address = f"http://me:secret@127.0.0.1:{free_port}"
    process = start_cli("run model=faulty dataset.patients=150", MLFLOW_TRACKING_URI=address)
    _, stderr = process.communicate()
    assert process.returncode == 2
    assert f"127.0.0.1:{free_port}" in stderr
    assert "secret" not in stderr
    assert "Traceback" not in stderr
    assert not (tmp_path / "training-started").exists()


@pytest.fixture
def server(tmp_path, empty_store, free_port, wait_until):
    directory = tmp_path / "server"
    directory.mkdir()
    (directory / "mlflow.db").write_bytes(empty_store.read_bytes())
    options = f"--host 127.0.0.1 --port {free_port} --workers 1 --backend-store-uri sqlite:///mlflow.db"
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options.split()],
        cwd=directory,
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_until(lambda: is_listening(free_port), process)
        yield f"http://127.0.0.1:{free_port}", directory
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_no_row_level_file_reaches_a_remote_store_by_default(cli, server, monkeypatch):
    address, directory = server
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    runs = cli(f"sweep model=v4,xp {SENSOR_ARGUMENTS} --json").json["runs"]
    row_level_directory = Path(runs[0]["artifacts"]) / "row_level"
    assert cli("compare", *(run["run_id"] for run in runs)).code == 0
    assert cli("report", runs[0]["run_id"]).code == 0

    uploaded_files = [file for file in directory.rglob("*") if file.is_file()]
    assert {"record.json", "scores.csv", "report.html"} <= {file.name for file in uploaded_files}
    assert not {file.name for file in row_level_directory.iterdir()} & {file.name for file in uploaded_files}
    patients = [
        name.encode()
        for name in pd.read_parquet(row_level_directory / "predictions.parquet")["patient_id"].unique()
    ]
    texts = [file.read_bytes() for file in uploaded_files if file.suffix in (".json", ".csv", ".yaml", ".db")]
    assert not any(name in text for name in patients for text in texts)

    locked = (
        Path(cli(f"tune {SENSOR_ARGUMENTS} evaluation.folds=2 --trials 1 --json").json["artifacts"])
        / "locked.yaml"
    )
    assert cli("run --config", locked).code == 0
    digest = yaml.safe_load(locked.read_bytes())["tuned_on"][0].encode()
    assert not [file for file in directory.rglob("*") if file.is_file() and digest in file.read_bytes()]
    (remote,) = directory.rglob("locked.yaml")
    assert "Optimistic" in cli("run --config", remote).out

    cli(f"run {SENSOR_ARGUMENTS} tracking.upload_row_level=true")
    assert list(directory.rglob("predictions.parquet"))


def test_the_ui_serves_the_stored_runs_on_loopback(cli, start_cli, free_port, wait_until):
    run_id = cli(f"run {SENSOR_ARGUMENTS} --json").json["run_id"]
    process = start_cli(f"ui --port {free_port}")
    wait_until(lambda: is_listening(free_port), process)
    try:
        with urllib.request.urlopen(
            f"http://127.0.0.1:{free_port}/api/2.0/mlflow/runs/get?run_id={run_id}"
        ) as response:
            assert json.load(response)["run"]["info"]["status"] == "FINISHED"
        assert "not free" in cli(f"ui --port {free_port}").err
    finally:
        process.terminate()
    process.communicate(timeout=60)
    assert not is_listening(free_port)
