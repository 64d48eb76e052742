import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest


@pytest.fixture
def start_cli(tmp_path):
    """Starts `icuboost ARGUMENTS` as a subprocess in tmp_path, with the plugin `faulty` installed."""
    dist_info = tmp_path / "installed" / "faulty-1.0.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text("Name: faulty\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[icuboost.model]\nfaulty = faulty:Faulty\n")
    # MLflow turns its telemetry off by itself under pytest and CI, which would mask a missing opt-out.
    excluded_prefixes = ("PYTEST", "CI", "GITHUB_ACTIONS", "MLFLOW", "DO_NOT_TRACK")
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(excluded_prefixes)
    } | {
        "PYTHONPATH": os.pathsep.join(map(str, [dist_info.parent, Path(__file__).parent / "plugin"])),
        "ICUBOOST_CACHE_DIR": str(tmp_path / "cache"),
    }
    processes = []

    def start_process(arguments, preamble="", **variables):
        command = [
            sys.executable,
            "-c",
            f"{preamble}\nfrom icuboost.cli import main\nmain()",
            *arguments.split(),
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment | variables, **pipes))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def wait_until():
    def wait_for_condition(condition, process):
        deadline = time.monotonic() + 180
        while not condition():
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_for_condition


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
