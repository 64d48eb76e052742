"""A real scheduler and real workers, each in a separate process on loopback, with TLS."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from icuboost.config.expand import parse_experiment
from icuboost.errors import InputError
from icuboost.execution import fingerprints
from icuboost.execution.executor import execute_plans, execute_plans_or_raise
from icuboost.jobs import Failure
from icuboost.plugins.datasets.synthetic_multisite import SyntheticMultisite
from tests.job_support import (
    SharedInput,
    build_staged_plan,
    build_wide_table,
    compute_reciprocal,
    get_worker_info,
    kill_process,
    raise_unpicklable_error,
    return_unpicklable_value,
)
from tests.support import CONFIG_DIRECTORY

distributed = pytest.importorskip("distributed")
dispatch = pytest.importorskip("icuboost.execution.compute.dispatch")

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, directory):
        self.directory, self.processes = directory, {}
        self.security = distributed.Security.temporary()
        self.files = {name: directory / f"{name}.pem" for name in ("ca_file", "cert", "key")}
        for name, file in self.files.items():
            file.write_text(self.security.get_tls_config_for_role("client")[name])
        (directory / "home").mkdir()
        scheduler_file = directory / "scheduler.json"
        self.scheduler = self._start_process("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        deadline = time.monotonic() + 120
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.05)
        self.address = json.loads(scheduler_file.read_text())["address"]
        self.client = distributed.Client(self.address, security=self.security, set_as_default=False)
        tls_options = (f"compute.tls_{name}={file}" for name, file in self.files.items())
        self.arguments = [
            "compute=dask",
            f"compute.address={self.address}",
            "compute.cache_gb=0",
            *tls_options,
        ]

    def _start_process(self, role, *options):
        tls_options = (f"--tls-{name.replace('_', '-')}={file}" for name, file in self.files.items())
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.dask_{role}",
            *options,
            *LOOPBACK_OPTIONS,
            *tls_options,
        ]
        variables = {
            "PYTHONPATH": str(CONFIG_DIRECTORY.parent),
            "ICUBOOST_CACHE_DIR": str(self.directory / "home" / "cache"),
        }
        process = subprocess.Popen(command, cwd=self.directory / "home", env=os.environ | variables)
        self.processes[process.pid] = process
        return process

    def scale_to(self, worker_count):
        for _ in range(worker_count - len(self.client.nthreads())):
            self._start_process("worker", self.address, "--nthreads=1", "--no-nanny", "--memory-limit=0")
        self.client.wait_for_workers(worker_count, timeout=120)

    def kill_worker(self, worker):
        process = self.processes[self.client.run(os.getpid, workers=[worker])[worker]]
        process.kill()
        process.wait()

    def create_compute(self, *overrides):
        return parse_experiment([*self.arguments, *overrides], None).compute

    def close(self):
        self.client.close()
        for process in self.processes.values():
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(scheduler):
    scheduler.scale_to(2)
    return scheduler


def test_each_worker_gets_the_table_once_for_all_stages_and_inputs(cluster):
    table = build_wide_table()
    plans = [
        build_staged_plan(get_worker_info, range(4), range(4, 8), shared=SharedInput(table, name))
        for name in "ab"
    ]
    worker_infos = [
        info for outputs in execute_plans_or_raise(plans, cluster.create_compute()) for info in outputs
    ]
    assert len({info["process"] for info in worker_infos}) == 2
    assert len({info["copy"] for info in worker_infos}) == 2
    assert {info["threads"] for info in worker_infos} == {1}


def test_an_error_propagates_and_aborts_only_its_plan(cluster):
    plans = [
        build_staged_plan(compute_reciprocal, [0]),
        build_staged_plan(raise_unpicklable_error, [0]),
        build_staged_plan(return_unpicklable_value, [0]),
        build_staged_plan(compute_reciprocal, [2]),
    ]
    picklable_failure, unpicklable_failure, output_failure, outputs = execute_plans(
        plans, cluster.create_compute()
    )
    assert isinstance(picklable_failure.error, ZeroDivisionError)
    assert "1 / number" in picklable_failure.traceback
    assert "this and that" in str(unpicklable_failure.error)
    assert isinstance(output_failure, Failure)
    assert outputs == [0.5]


@pytest.mark.parametrize(
    ("change", "expected_message"), [("source", "source code"), ("library", r"numpy 0\.1 \(here")]
)
def test_a_worker_with_other_code_is_refused_before_it_gets_data(
    cluster, change, expected_message, monkeypatch
):
    def patch_fingerprint(change):
        from icuboost.execution import fingerprints
        from icuboost.plugins import registry

        fingerprints.get_package_versions.cache_clear()
        fingerprints.compute_code_fingerprint.cache_clear()
        with pytest.MonkeyPatch.context() as patch:
            if change == "source":
                patch.setattr(registry, "find_package_directories", lambda _: [])
            elif change == "library":
                patch.setitem(fingerprints.get_package_versions(), "numpy", "0.1")
            fingerprints.compute_code_fingerprint()
        if change == "library":
            fingerprints.get_package_versions()["numpy"] = "0.1"

    modified_worker = max(cluster.client.nthreads())
    monkeypatch.setattr(distributed.Client, "scatter", lambda *_, **__: pytest.fail("data were sent"))
    cluster.client.run(patch_fingerprint, change, workers=[modified_worker])
    try:
        with pytest.raises(InputError, match=f"worker {modified_worker} differs.*{expected_message}"):
            execute_plans(
                [build_staged_plan(get_worker_info, range(4), shared=SharedInput(build_wide_table()))],
                cluster.create_compute(),
            )
    finally:
        cluster.client.run(patch_fingerprint, None, workers=[modified_worker])


def test_a_scheduler_with_other_versions_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(dispatch, "compute_code_fingerprint", lambda: "other")
    monkeypatch.setattr(
        dispatch, "get_package_versions", lambda: fingerprints.get_package_versions() | {"a-plugin": "1.0"}
    )
    with pytest.raises(InputError, match=r"scheduler differs.*a-plugin is missing \(here: 1\.0\)"):
        cluster.create_compute().check_availability()


def test_invalid_or_missing_certificates_raise_input_error(scheduler, tmp_path):
    (tmp_path / "other.pem").write_text(distributed.Security.temporary().tls_ca_file)
    with pytest.raises(InputError, match="certificates"):
        replace(
            scheduler.create_compute(), tls_ca_file=str(tmp_path / "other.pem"), wait_seconds=1
        ).check_availability()
    with pytest.raises(InputError, match=r"needs compute\.tls_ca_file"):
        parse_experiment(scheduler.arguments[:2], None).compute.check_availability()


def test_a_sweep_that_loses_a_worker_matches_the_local_metrics(cluster, cli, monkeypatch, tmp_path):
    sweep = "sweep gamma=1,4 seed=1,2 dataset.patients=200 model.n_estimators=20 --json"
    local = cli(sweep, "compute.cores=1", "compute.cache_gb=0").json
    submit, assigned_workers = dispatch.Dispatcher._submit_job, []

    def submit_then_kill(self, job, worker, threads):
        assigned_workers.append(worker)
        if len(assigned_workers) == 6:
            process = cluster.processes[cluster.client.run(os.getpid, workers=[worker])[worker]]
            process.send_signal(signal.SIGSTOP)  # so that it cannot finish first
        future = submit(self, job, worker, threads)
        if len(assigned_workers) == 6:
            process.kill()
        return future

    monkeypatch.setattr(dispatch.Dispatcher, "_submit_job", submit_then_kill)
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(tmp_path / "cache"))
    result = cli(sweep, *[argument for argument in cluster.arguments if "cache_gb" not in argument])

    assert [run["metrics"] for run in result.json["runs"]] == [run["metrics"] for run in local["runs"]]
    assert len(local["runs"]) == 4
    assert result.err.count("Lost a job") == 1
    assert len(set(assigned_workers[:6])) == 2
    assert assigned_workers[5] not in assigned_workers[6:]
    assert len(cluster.client.nthreads()) == 1
    assert len(list((tmp_path / "cache" / "jobs").iterdir())) == len(assigned_workers) - 1
    assert not list((cluster.directory / "home").iterdir()), "only the driver writes runs and jobs"


@pytest.mark.slow
def test_a_job_that_kills_its_workers_fails_and_the_others_finish(cluster):
    cluster.scale_to(4)
    failure, outputs = execute_plans(
        [build_staged_plan(kill_process, [0]), build_staged_plan(compute_reciprocal, [1], [2])],
        cluster.create_compute(),
    )
    assert "3 workers died" in str(failure.error)
    assert outputs == [1, 0.5]


def test_a_scheduler_without_workers_times_out(scheduler):
    for worker in scheduler.client.nthreads():
        scheduler.kill_worker(worker)
    with pytest.raises(InputError, match="no workers for 2 s"):
        scheduler.create_compute("compute.wait_seconds=2").check_availability()


def test_an_unreachable_scheduler_is_detected_before_the_data_are_read(cli, monkeypatch):
    monkeypatch.setattr(SyntheticMultisite, "load", lambda *_: pytest.fail("data were read"))
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        arguments = f"compute=dask compute.address={address} compute.wait_seconds=0.2 model=lightgbm"
        for command in ("run", "sweep seed=1,2", "tune"):
            result = cli(f"{command} {arguments}")
            assert result.code == 2
            assert f"{address} cannot be reached" in " ".join(result.err.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "compute.address=tls://HOST:8786"),
        ("compute.address=localhost", "compute.address=tls://HOST:8786"),
        ("compute.address=tcp://127.0.0.2:1", "unencrypted"),
        ("compute.address=tls://localhost:1 compute.tls_key=absent.pem", "tls_key must be a file"),
        (f"compute.address=tcp://localhost:1 compute.tls_key={__file__}", "must be tls://"),
    ],
)
def test_invalid_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        parse_experiment(["compute=dask", *arguments.split()], None)


@pytest.mark.parametrize("compute", ["dask", "slurm"])
def test_a_missing_extra_raises_input_error(compute, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"needs distributed.*checkout.*'\.\[cluster\]'"):
        parse_experiment([f"compute={compute}"], None)


def test_slots_are_assigned_round_robin_within_each_workers_thread_count():
    running = [dispatch._JobAssignment("key", "big", 2)]
    slots = dispatch._list_free_slots({"big": 7, "small": 1, "even": 4}, running, threads_per_job=2)
    assert slots == [("even", 2), ("small", 1), ("big", 2), ("even", 2), ("big", 2)]
