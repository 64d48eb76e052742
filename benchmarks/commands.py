"""Wall time of each command: one process each, in order, from an empty directory and cache."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATASET_2019 = "dataset=physionet2019 dataset.path=DIR/challenge-2019"
DATASET_2012 = "dataset=physionet2012 dataset.path=DIR/challenge-2012"
DEFAULT_COMMANDS = [
    ("--help", ""),
    ("list", ""),
    ("run model=v4 task=sao2", "creates the store"),
    ("sweep gamma=1,2,4,...", "compiles the kernels"),
    ("sweep gamma=1,2,4,... seed=1", ""),
    ("report latest", ""),
    (f"check {DATASET_2012}", "parses the archives"),
    (f"run model=v4 task=sao2 {DATASET_2012}", ""),
    (f"run model=v5 task=sao2 {DATASET_2012}", ""),
    (f"check {DATASET_2019}", "parses the archives"),
    (f"features {DATASET_2019} --out table.parquet", "from the cached cohort"),
    (f"sweep gamma=1,2,4,... {DATASET_2019}", ""),
    (f"run task=creatinine {DATASET_2019} evaluation=holdout evaluation.column=site evaluation.test=B", ""),
    ("export latest --out model.icuboost", ""),
    (f"predict model.icuboost {DATASET_2019} --site B --out hourly.parquet", ""),
    (f"adapt model.icuboost {DATASET_2019} --site B", ""),
]


def build_scaling_commands(patients: int) -> list[tuple[str, str]]:
    data = f"dataset=synthetic_multisite dataset.patients={patients}"
    model = "task=kidney_failure model.n_estimators=50 evaluation=holdout"
    commands = (
        f"check {data}",
        f"features task=kidney_failure {data} --out table.parquet",
        f"run {model} {data}",
        "report latest",
        "export latest --out model.icuboost",
        f"predict model.icuboost {data} --out hourly.parquet",
    )
    return [(command, f"{patients:,} patients") for command in commands]


def measure_command(arguments: list[str], directory: str, environment: dict[str, str]) -> tuple[float, int]:
    """Seconds, and the peak memory in bytes."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        command = [sys.executable, "-m", "icuboost", *arguments]
        process = subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - start, usage.ru_maxrss * (1024 if sys.platform == "linux" else 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument(
        "--data", type=Path, help="the directory that contains challenge-2012 and challenge-2019"
    )
    choice.add_argument(
        "--patients", type=int, nargs="+", help="or sizes of the simulator, to see the growth"
    )
    options = parser.parse_args()
    commands = (
        DEFAULT_COMMANDS
        if options.data
        else [case for size in options.patients for case in build_scaling_commands(size)]
    )
    print("| `icuboost …` | Note | Seconds | Peak memory, GB |\n|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"ICUBOOST_CACHE_DIR": f"{directory}/cache"}
        if options.data:
            environment["NUMBA_CACHE_DIR"] = f"{directory}/kernels"
            Path(directory, "DIR").symlink_to(options.data.resolve())
        for command, note in commands:
            seconds, peak = measure_command(shlex.split(command), directory, environment)
            print(f"| `{command}` | {note} | {seconds:.1f} | {peak / 1e9:.2f} |", flush=True)


if __name__ == "__main__":
    main()
