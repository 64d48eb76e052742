"""Jobs on this machine, through joblib."""

import os
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import joblib
import psutil

from icuboost.errors import InputError, require
from icuboost.execution.compute.base import RESUME_HINT, Compute, JobRunner, get_job_tables
from icuboost.jobs import Job

# A job's memory as a multiple of its table's: the training rows, and the model's representation of them.
_TABLES_PER_JOB = 2


@dataclass(frozen=True, kw_only=True)
class LocalCompute(Compute):
    cores: int | None
    backend: str

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.cores is None or self.cores >= 1, "compute.cores", self.cores, "at least 1")
        # It forks, which hangs once OpenMP has run, and it cannot return results as they finish.
        require(self.backend != "multiprocessing", "compute.backend", self.backend, "threading or loky")
        if self.backend == "dask":
            raise InputError("Use compute=dask instead of compute.backend=dask.")
        try:
            with joblib.parallel_config(backend=self.backend):
                pass
        except ValueError as error:
            raise InputError(f"compute.backend: {error}") from error

    def open_workers(self) -> AbstractContextManager[JobRunner]:
        return nullcontext(self._run_jobs)

    def _run_jobs(self, jobs: Mapping[str, Job]) -> Generator[tuple[str, Any]]:
        cores = self.cores or joblib.cpu_count()
        parallel_job_count = max(
            1, min(cores // self.min_threads, len(jobs), _compute_max_parallel_jobs(jobs.values()))
        )
        options = {"initializer": _redirect_stdout_to_stderr} if self.backend == "loky" else {}
        parallel = joblib.Parallel(
            parallel_job_count, self.backend, return_as="generator_unordered", batch_size=1, **options
        )
        try:
            yield from parallel(
                joblib.delayed(_execute_job)(key, job, cores // parallel_job_count)
                for key, job in jobs.items()
            )
        except BrokenExecutor as error:
            raise ChildProcessError(
                "A worker process died, most often for lack of memory. "
                f"Run fewer jobs in parallel with compute.min_threads={2 * (cores // parallel_job_count)}. "
                f"{RESUME_HINT}"
            ) from error


def _compute_max_parallel_jobs(jobs: Iterable[Job]) -> int:
    tables = {id(table): table for job in jobs for table in get_job_tables(job).values()}
    max_table_bytes = max((int(table.features.memory_usage().sum()) for table in tables.values()), default=1)
    return psutil.virtual_memory().available // (_TABLES_PER_JOB * max_table_bytes)


def _execute_job(key: str, job: Job, threads: int) -> tuple[str, Any]:
    return key, job.try_execute(threads)


def _redirect_stdout_to_stderr() -> None:
    """With --json, only the driver may write to standard output."""
    os.dup2(2, 1)
