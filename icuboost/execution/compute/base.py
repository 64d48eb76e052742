"""The base class and shared helpers of the compute backends."""

import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from typing import Any

from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require
from icuboost.execution.fingerprints import compute_code_fingerprint
from icuboost.jobs import Job

RESUME_HINT = "Finished jobs are cached: repeat the command to resume."

# Starts jobs in the given order, and yields each one's key and output as it finishes.
type JobRunner = Callable[[Mapping[str, Job]], Generator[tuple[str, Any]]]


@dataclass(frozen=True, kw_only=True)
class Compute(ABC):
    min_threads: int
    cache_gb: float

    def __post_init__(self) -> None:
        require(self.min_threads >= 1, "compute.min_threads", self.min_threads, "at least 1")
        require(self.cache_gb >= 0, "compute.cache_gb", self.cache_gb, "0 or more")

    def check_availability(self) -> None:
        """Raise if the backend cannot run jobs. Called before any data are read."""
        compute_code_fingerprint()  # cached now, as the source may be edited while the data load

    @abstractmethod
    def open_workers(self) -> AbstractContextManager[JobRunner]: ...


def get_job_tables(job: Job) -> dict[str, TaskTable]:
    """The TaskTable fields of `job.shared`, by field name."""
    values = {field.name: getattr(job.shared, field.name) for field in fields(job.shared)}  # type: ignore[arg-type]
    return {name: value for name, value in values.items() if isinstance(value, TaskTable)}


def require_cluster_packages(compute: str, *packages: str) -> None:
    if missing := [package for package in packages if importlib.util.find_spec(package) is None]:
        raise InputError(
            f"compute={compute} needs {' and '.join(missing)}. "
            "In icuboost's checkout, run: pip install '.[cluster]'"
        )
