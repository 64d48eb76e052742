"""Jobs on Dask workers that Slurm starts for this command alone."""

import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from icuboost.errors import InputError, require, require_choice
from icuboost.execution.compute.base import RESUME_HINT, Compute, JobRunner, require_cluster_packages
from icuboost.files import get_cache_directory
from icuboost.report.terminal import log_message

if TYPE_CHECKING:
    from distributed import Security

# Dask always opens an HTTP port, outside TLS. Ours are on loopback, and the scheduler's serves no page.
_HTTP_ADDRESS = "127.0.0.1:0"
_NO_HTTP_ROUTES: dict[str, Any] = {"distributed.scheduler.http.routes": []}
_POLL_INTERVAL_SECONDS = 10  # limits the load on Slurm's shared controller


@dataclass(frozen=True, kw_only=True)
class SlurmCompute(Compute):
    allocations: int
    cores: int
    memory_gb: float
    hours: float
    partition: str | None
    account: str | None
    sbatch: list[str]
    prologue: list[str]
    interface: str | None
    folder: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_cluster_packages("slurm", "distributed", "dask_jobqueue", "cryptography")
        for setting in ("allocations", "cores", "memory_gb", "hours"):
            require(getattr(self, setting) > 0, f"compute.{setting}", getattr(self, setting), "positive")
        if self.interface is not None:
            require_choice("compute.interface", self.interface, psutil.net_if_addrs())

    def check_availability(self) -> None:
        super().check_availability()
        if shutil.which("sbatch") is None:
            raise InputError("compute=slurm needs the command sbatch. Run icuboost on a login node.")
        from dask_jobqueue.slurm import SLURMJob

        script = SLURMJob(**self._build_job_options(self._resolve_shared_directory())).job_script()
        dry_run = subprocess.run(["sbatch", "--test-only"], input=script, capture_output=True, text=True)
        if dry_run.returncode:
            raise InputError(
                f"sbatch rejected the workers' job script:\n{dry_run.stderr.strip()}\n"
                "`icuboost list compute slurm` shows the settings."
            )

    @contextmanager
    def open_workers(self) -> Iterator[JobRunner]:
        import dask.config
        from dask_jobqueue import SLURMCluster
        from distributed import Client

        from icuboost.execution.compute.dispatch import Dispatcher

        directory = Path(tempfile.mkdtemp(prefix="icuboost-", dir=self._resolve_shared_directory()))
        bind_options = {"interface": self.interface} if self.interface else {"host": socket.gethostname()}
        with (
            dask.config.set(_NO_HTTP_ROUTES),
            _create_tls_credentials(directory) as security,
            SLURMCluster(
                security=security,
                protocol="tls",
                scheduler_options=bind_options | {"dashboard": False, "dashboard_address": _HTTP_ADDRESS},
                **self._build_job_options(directory),
            ) as cluster,
            Client(cluster, set_as_default=False, direct_to_workers=True) as client,
        ):
            cluster.scale(jobs=self.allocations)
            cluster.sync(_wait_for_submission, cluster)
            log_message(
                f"Asked Slurm for {self.allocations} × {self.cores} cores. "
                f"The workers' logs go to {directory}."
            )
            yield Dispatcher(client, self.min_threads, _QueueMonitor(directory).require_allocation).run_jobs

    def _resolve_shared_directory(self) -> Path:
        directory = (
            Path(self.folder).expanduser().resolve()
            if self.folder
            else get_cache_directory("slurm").resolve()
        )
        # dask-jobqueue writes paths into its script unquoted.
        is_valid = directory.is_dir() and shlex.quote(str(directory)) == str(directory)
        require(is_valid, "compute.folder", str(directory), "a directory whose path needs no shell quoting")
        return directory

    def _build_job_options(self, directory: Path) -> dict[str, Any]:
        return {
            "job_name": directory.name,
            "cores": self.cores,
            "processes": 1,  # whose threads share one copy of the table
            "memory": f"{self.memory_gb}GiB",
            "walltime": str(max(1, round(60 * self.hours))),
            "queue": self.partition,
            "account": self.account,
            "job_extra_directives": self.sbatch,
            "job_script_prologue": self.prologue,
            "interface": self.interface,
            "log_directory": str(directory),
            "worker_extra_args": [
                # Slurm enforces the memory. Under a limit of its own, Dask would spill patient data to disk.
                "--memory-limit=0",
                "--no-dashboard",
                f"--dashboard-address={_HTTP_ADDRESS}",
                # Without a host, Dask listens on every interface and looks up the route to a public address.
                *([] if self.interface else ['--host="$(hostname)"']),
            ],
        }


@contextmanager
def _create_tls_credentials(directory: Path) -> Iterator[Security]:
    """One temporary key for all roles. dask-jobqueue's key files would remain after an interrupt."""
    from distributed import Security

    with tempfile.TemporaryDirectory(prefix=".key-", dir=directory) as key_directory:
        certificate, key = Path(key_directory, "cert.pem"), Path(key_directory, "key.pem")
        tls_config = Security.temporary().get_tls_config_for_role("worker")
        certificate.write_text(tls_config["cert"])
        key.write_text(tls_config["key"])
        files = {
            f"tls_{role}_{part}": str(file)
            for role in ("client", "scheduler", "worker")
            for part, file in (("cert", certificate), ("key", key))
        }
        yield Security(require_encryption=True, tls_ca_file=str(certificate), **files)


async def _wait_for_submission(cluster: Any) -> None:
    """Scaling happens in the background, where an error of sbatch would only be logged."""
    try:
        await cluster
    except RuntimeError as error:
        raise InputError(f"sbatch rejected the workers' job script:\n{error}") from error


class _QueueMonitor:
    """Waiting in Slurm's queue has no timeout, so this detects when all allocations have ended."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._last_query_time = time.monotonic()

    def require_allocation(self, wait_start: float) -> None:
        if time.monotonic() - max(wait_start, self._last_query_time) < _POLL_INTERVAL_SECONDS:
            return
        self._last_query_time = time.monotonic()
        queue = subprocess.run(["squeue", "--noheader", "--name", self._directory.name], capture_output=True)
        if queue.returncode == 0 and not queue.stdout.strip():
            raise ChildProcessError(
                f"All Slurm allocations ended with jobs pending. See the logs in {self._directory}: "
                "compute.hours or compute.memory_gb may be too low, or the nodes may not reach this "
                f"machine (see compute.interface). {RESUME_HINT}"
            )
