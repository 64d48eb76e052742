"""Dispatch jobs to Dask workers.

The driver assigns each job to a worker. Dask's scheduler would send a table to a worker before its code was
checked, drop and resend copies of the table, and ignore a job's thread count.
"""

import pickle
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from distributed import Client, Future, KilledWorker

from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.execution.compute.base import RESUME_HINT, get_job_tables
from icuboost.execution.fingerprints import compute_code_fingerprint, get_package_versions
from icuboost.jobs import Failure, Job
from icuboost.report.terminal import log_message

_POLL_SECONDS = 1.0  # to detect workers that joined or left
_MAX_WORKER_FAILURES = 3  # a job that loses this many workers probably causes their failure
_WORKER_LOST = object()


@dataclass(frozen=True)
class _JobAssignment:
    key: str
    worker: str
    threads: int


class Dispatcher:
    """Runs jobs on the workers of `client`. Either callback may raise to abort the run.

    While there is no worker, `check_timeout` receives the `time.monotonic()` at which the wait began.
    `check_address` receives the address of each new worker.

    """

    def __init__(
        self,
        client: Client,
        min_threads: int,
        check_timeout: Callable[[float], None],
        check_address: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._client = client
        self._min_threads = min_threads
        self._check_timeout = check_timeout
        self._check_address = check_address
        # By checked worker and `id(table)`. The reference to the table prevents reuse of its id.
        self._sent_tables: dict[str, dict[int, tuple[TaskTable, Future]]] = {}
        _require_same_code("scheduler", lambda: client.run_on_scheduler(_get_code_versions))

    def wait_for_workers(self) -> dict[str, int]:
        """Block until there is a worker, check new ones, and return the thread counts by address."""
        wait_start = time.monotonic()
        while True:
            try:
                worker_threads = self._client.nthreads()
            except (OSError, RuntimeError) as error:
                raise ConnectionError(f"Lost the Dask scheduler: {error}. {RESUME_HINT}") from error
            self._sent_tables = {
                worker: tables for worker, tables in self._sent_tables.items() if worker in worker_threads
            }
            for worker in worker_threads.keys() - self._sent_tables.keys():
                with suppress(OSError):  # the worker has just exited
                    self._check_worker(worker)
                    self._sent_tables[worker] = {}
            if self._sent_tables:
                return {worker: worker_threads[worker] for worker in self._sent_tables}
            self._check_timeout(wait_start)
            time.sleep(_POLL_SECONDS)

    def run_jobs(self, jobs: Mapping[str, Job]) -> Generator[tuple[str, Any]]:
        pending_keys = deque(jobs)
        running: dict[Future, _JobAssignment] = {}
        failure_counts: Counter[str] = Counter()
        job_finished = threading.Event()
        while pending_keys or running:
            job_finished.clear()
            worker_threads, lost_assignments = self.wait_for_workers(), []
            for future, assignment in list(running.items()):
                if future.done() or assignment.worker not in worker_threads:
                    del running[future]
                    if (output := _get_job_output(future)) is _WORKER_LOST:
                        lost_assignments.append(assignment)
                    else:
                        yield assignment.key, output
            threads_per_job = max(self._min_threads, sum(worker_threads.values()) // len(jobs))
            for worker, threads in _list_free_slots(worker_threads, running.values(), threads_per_job)[
                : len(pending_keys)
            ]:
                assignment = _JobAssignment(pending_keys.popleft(), worker, threads)
                try:
                    future = self._submit_job(jobs[assignment.key], worker, threads)
                except OSError, CancelledError:
                    lost_assignments.append(assignment)
                else:
                    running[future] = assignment
                    future.add_done_callback(lambda _: job_finished.set())
            for assignment in lost_assignments:
                failure_counts[assignment.key] += 1
                if failure_counts[assignment.key] == _MAX_WORKER_FAILURES:
                    yield assignment.key, Failure.from_exception(_create_worker_failure_error())
                else:
                    log_message(
                        f"Lost a job with the worker {assignment.worker}. It will run again.", "yellow"
                    )
                    pending_keys.appendleft(assignment.key)
            if pending_keys or running:
                job_finished.wait(_POLL_SECONDS)

    def _check_worker(self, worker: str) -> None:
        self._check_address(worker)
        _require_same_code(
            f"worker {worker}", lambda: self._client.run(_get_code_versions, workers=[worker])[worker]
        )

    def _submit_job(self, job: Job, worker: str, threads: int) -> Future:
        tables, sent_tables = get_job_tables(job), self._sent_tables[worker]
        for table in tables.values():
            if id(table) not in sent_tables or sent_tables[id(table)][1].status != "finished":
                sent_tables[id(table)] = table, self._client.scatter(table, workers=[worker], hash=False)
        stripped_job = replace(job, shared=replace(job.shared, **dict.fromkeys(tables)))  # type: ignore[type-var]
        futures = {name: sent_tables[id(table)][1] for name, table in tables.items()}
        # As bytes, because Dask would search the arguments for tasks, and unpack them on the scheduler.
        return self._client.submit(
            _execute_job, pickle.dumps(stripped_job), futures, threads, workers=[worker], pure=False
        )


def _get_job_output(future: Future) -> Any:
    if not future.done():
        future.cancel()
        return _WORKER_LOST
    try:
        return future.result()
    except CancelledError, KilledWorker:
        return _WORKER_LOST
    except Exception as error:  # the output could not be sent
        return Failure.from_exception(error)


def _list_free_slots(
    worker_threads: Mapping[str, int], running: Collection[_JobAssignment], threads_per_job: int
) -> list[tuple[str, int]]:
    """A (worker, thread count) pair for each job that could start, in round-robin order of the workers."""
    slots = []
    for worker, thread_count in worker_threads.items():
        threads = min(threads_per_job, thread_count)
        busy_threads = sum(job.threads for job in running if job.worker == worker)
        slots += [
            (used_threads, worker, threads)
            for used_threads in range(busy_threads, thread_count - threads + 1, threads)
        ]
    return [(worker, threads) for _, worker, threads in sorted(slots)]


def _execute_job(job: bytes, tables: dict[str, TaskTable], threads: int) -> Any:
    stripped_job = pickle.loads(job)
    return replace(stripped_job, shared=replace(stripped_job.shared, **tables)).try_execute(threads)


def _get_code_versions() -> tuple[str, dict[str, str]]:
    return compute_code_fingerprint(), get_package_versions()


def _require_same_code(node_name: str, get_versions: Callable[[], tuple[str, dict[str, str]]]) -> None:
    remedy = "Install the same icuboost, plugins and package versions there, and restart it."
    try:
        fingerprint, remote_versions = get_versions()
    except (ImportError, AttributeError) as error:
        raise InputError(f"The Dask {node_name} cannot run this icuboost: {error}. {remedy}") from error
    if fingerprint != compute_code_fingerprint():
        local_versions = get_package_versions()
        differences = [
            f"{name} {remote_versions.get(name, 'is missing')} (here: {local_versions.get(name, 'missing')})"
            for name in sorted(local_versions | remote_versions)
            if local_versions.get(name) != remote_versions.get(name)
        ]
        summary = ", ".join(differences) or "the source code of icuboost or of a plugin"
        raise InputError(f"The Dask {node_name} differs from this installation: {summary}. {remedy}")


def _create_worker_failure_error() -> ChildProcessError:
    return ChildProcessError(
        f"{_MAX_WORKER_FAILURES} workers died while running one job, most often for lack of memory. "
        "Increase their memory, or increase compute.min_threads to run fewer jobs in parallel."
    )
