"""Measure icuboost and its peers in one run, each side in its own process with the same threads."""

import argparse
import importlib
import multiprocessing
import os
import pkgutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import benchmarks
from benchmarks.case import BenchmarkConfig, BenchmarkResult, Case, ProcessResult, run_benchmark
from benchmarks.peer_environment import (
    REPOSITORY_ROOT,
    SKIP_REASON,
    call_in_peer_environment,
    has_peer_environment,
)
from benchmarks.table import HEADER, BenchmarkComparison, write_rows

RESULTS_PAGE = REPOSITORY_ROOT / "docs" / "performance.md"
DATA_DIRECTORY = Path(os.environ.get("ICUBOOST_TEST_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def collect_cases() -> dict[str, Case]:
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
    modules = [importlib.import_module(f"benchmarks.{name}") for name in names]
    return {case.name: case for module in modules for case in getattr(module, "CASES", ())}


def filter_cases(cases: dict[str, Case], filters: list[str]) -> list[Case]:
    """A filter matches one case by its exact name, or else by substring. No filter selects all cases."""
    return [
        case
        for name, case in cases.items()
        if any(part == name if part in cases else part in name for part in filters or [""])
    ]


def main() -> int:
    cases = collect_cases()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "filters", nargs="*", metavar="FILTER", help=f"a case's name, or part of one: {', '.join(cases)}"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--data", type=Path, default=DATA_DIRECTORY, help="the directory that contains challenge-2019"
    )
    parser.add_argument("--write", action="store_true", help=f"update the table in docs/{RESULTS_PAGE.name}")
    options = parser.parse_args()
    if unknown := [part for part in options.filters if not filter_cases(cases, [part])]:
        parser.error(f"no case matches {unknown[0]}; choose from {', '.join(cases)}")
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(options.threads)))
    config, scores_match = BenchmarkConfig(options.threads, options.data), True

    print(HEADER)
    for case in filter_cases(cases, options.filters):
        if case.needs_data and not (config.data / "challenge-2019").is_dir():
            print(f"Skipped {case.name}: {config.data} has no challenge-2019. Give --data.", file=sys.stderr)
            continue
        if case.needs_peer_environment and not has_peer_environment():
            print(f"Skipped {case.name}: {SKIP_REASON}.", file=sys.stderr)
            continue
        measure_peer = (
            partial(call_in_peer_environment, run_benchmark)
            if case.needs_peer_environment
            else measure_in_subprocess
        )
        comparison = BenchmarkComparison(
            case, measure_in_subprocess(case.ours, config), measure_peer(case.peer, config)
        )
        print(comparison.format_row(), flush=True)
        scores_match &= comparison.has_matching_scores
        if options.write:
            write_rows(RESULTS_PAGE, {case.name: comparison.format_row()}, list(cases))
    return 0 if scores_match else 1


def measure_in_subprocess(
    benchmark: Callable[[BenchmarkConfig], BenchmarkResult], config: BenchmarkConfig
) -> ProcessResult:
    # A forked child would inherit OpenMP's state, and this process's memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(run_benchmark, benchmark, config).result()


if __name__ == "__main__":
    sys.exit(main())
