"""Benchmark cases and their measurement. Any module in this package may list cases in `CASES`."""

import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class BenchmarkConfig:
    threads: int
    data: Path  # contains the directory challenge-2019


@dataclass(frozen=True)
class BenchmarkResult:
    seconds: float
    score: float  # on held-out rows, or another statistic on which both sides must agree


@dataclass(frozen=True, kw_only=True)
class Case:
    """Each side runs in a new process. It makes its own input, warms up, and times only the work.

    The sides are functions at module level, or `functools.partial`s of such functions.
    """

    name: str  # on the command line
    title: str  # in the table
    ours: Callable[[BenchmarkConfig], BenchmarkResult]
    peer: Callable[[BenchmarkConfig], BenchmarkResult]
    peer_name: str
    target: float = 1.0  # the minimum expected ratio of the peer's time to ours
    tolerance: float = 0.01  # of the scores' relative difference
    needs_data: bool = False
    needs_peer_environment: bool = False


def time_call[T](workload: Callable[[], T]) -> tuple[float, T]:
    """Seconds and the result. On Linux, the peak memory counts from here on."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    start = time.perf_counter()
    result = workload()
    return time.perf_counter() - start, result


@dataclass(frozen=True)
class ProcessResult:
    outcome: BenchmarkResult
    peak_bytes: int  # of the whole process, with its input and libraries


def run_benchmark(
    benchmark: Callable[[BenchmarkConfig], BenchmarkResult], config: BenchmarkConfig
) -> ProcessResult:
    outcome = benchmark(config)
    return ProcessResult(outcome, get_peak_bytes())


def get_peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes on macOS
    # Here, getrusage would count the parent process's peak too.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
