"""Slurm's three commands are shell scripts here. The scheduler and the workers are real."""

import os
import shutil
from pathlib import Path

import psutil
import pytest

from icuboost.config.expand import parse_experiment
from icuboost.errors import InputError
from icuboost.execution.compute import slurm
from icuboost.execution.executor import execute_plans_or_raise
from tests.job_support import (
    SharedInput,
    build_staged_plan,
    build_wide_table,
    compute_reciprocal,
    get_worker_info,
)
from tests.support import CONFIG_DIRECTORY

pytest.importorskip("dask_jobqueue")

LOOPBACK_INTERFACE = next(
    name
    for name, entries in psutil.net_if_addrs().items()
    if "127.0.0.1" in (entry.address for entry in entries)
)
COMMANDS = {
    "sbatch": """
        if [ "$1" = --test-only ]; then cat > request; else cp "$1" request; fi
        if grep -q -- '-p closed' request; then echo 'invalid partition' >&2; exit 1; fi
        [ "$1" = --test-only ] && exit
        sed 's/^\\(.*dask_worker\\)/exec \\1/' "$1" > "script-$$"
        bash "script-$$" > "log-$$" 2>&1 &
        echo "Submitted batch job $!"
    """,
    "scancel": 'echo "$1" >> cancelled; kill "$1"',
    "squeue": "[ -e ended ] || echo running",
}


@pytest.fixture
def create_compute(tmp_path, monkeypatch):
    for name, body in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(CONFIG_DIRECTORY.parent), prepend=os.pathsep)
    base_arguments = ["compute=slurm", f"compute.interface={LOOPBACK_INTERFACE}", "compute.cache_gb=0"]
    return lambda *arguments: parse_experiment([*base_arguments, *arguments]).compute


def test_the_job_script_contains_the_settings(create_compute):
    arguments = (
        "compute.cores=5 compute.memory_gb=12 compute.hours=1.5 compute.partition=icu compute.account=lab"
    )
    create_compute(
        *arguments.split(), "compute.sbatch=['--qos=short']", "compute.prologue=['module load python']"
    ).check_availability()
    lines = Path("request").read_text().splitlines()
    options = ["--cpus-per-task=5", "--mem=12G", "-t 90", "-p icu", "-A lab", "--qos=short"]
    assert {"module load python", *(f"#SBATCH {option}" for option in options)} <= set(lines)
    assert "--nthreads 5" in lines[-1]


def test_a_rejected_job_script_raises_input_error(create_compute):
    with pytest.raises(InputError, match="invalid partition"):
        create_compute("compute.partition=closed").check_availability()


def test_a_machine_without_slurm_raises_input_error(create_compute, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(InputError, match="login node"):
        create_compute().check_availability()


@pytest.mark.parametrize("setting", ["allocations=0", "cores=0", "memory_gb=0", "hours=-1", "folder=absent"])
def test_invalid_settings_are_refused(create_compute, setting):
    with pytest.raises(InputError, match=f"compute.{setting.partition('=')[0]} must be"):
        create_compute(f"compute.{setting}").check_availability()


def test_allocations_that_end_early_abort_the_wait(create_compute, monkeypatch):
    monkeypatch.setattr(slurm, "_POLL_INTERVAL_SECONDS", 0)
    Path("ended").touch()
    with pytest.raises(ChildProcessError, match="See the logs in"):
        execute_plans_or_raise(
            [build_staged_plan(compute_reciprocal, [1])], create_compute("compute.prologue=[exit]")
        )


@pytest.mark.slow
def test_workers_use_tls_and_leave_neither_allocations_nor_keys(create_compute, tmp_path):
    plan = build_staged_plan(get_worker_info, [1], [2], shared=SharedInput(build_wide_table()))
    (worker_infos,) = execute_plans_or_raise(
        [plan], create_compute("compute.allocations=1", "compute.cores=2", f"compute.folder={tmp_path}")
    )
    assert [info["threads"] for info in worker_infos] == [2, 2]
    assert len({info["copy"] for info in worker_infos}) == 1
    command = Path("request").read_text().splitlines()[-1]
    assert all(part in command for part in ("tls://127.0.0.1:", "--tls-key", "--no-dashboard"))
    assert Path("cancelled").read_text()
    assert not list(tmp_path.glob("icuboost-*/.*"))
