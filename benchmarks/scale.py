"""The anchor paper's size on one machine: simulate a cohort, build the kidney task, fit a probit model."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import joblib

from benchmarks.case import get_peak_bytes, time_call
from icuboost.config.expand import parse_experiment
from icuboost.plugins.contracts import Training
from icuboost.workflows.prepare import load_cohort

TARGET_MEMORY_RATIO = 2.0  # peak memory over the float32 feature matrix


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--patients", type=int, default=400_000)
    parser.add_argument("--trees", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    options = parser.parse_args()
    arguments = (
        f"task=kidney_failure gamma=2 dataset.patients={options.patients} model.n_estimators={options.trees}"
    )
    experiment = parse_experiment(arguments.split())
    peaks = []

    def time_stage[T](name: str, workload: Callable[[], T]) -> T:
        cpu_start = time.process_time()
        seconds, result = time_call(workload)
        peaks.append(get_peak_bytes())
        print(
            f"| {name} | {seconds:.1f} | {time.process_time() - cpu_start:.1f} | {peaks[-1] / 1e9:.2f} |",
            flush=True,
        )
        return result

    print("| Stage | Seconds | CPU seconds | Peak memory, GB |\n|---|--:|--:|--:|")
    cohort = time_stage("Simulate the cohort", lambda: load_cohort(experiment))
    table = time_stage("Labels and features", partial(experiment.task.build, cohort))
    del cohort  # as `icuboost run` does
    training = Training(table, experiment.anchor.build(table), experiment.config["seed"], options.threads)
    fitted = time_stage("Fit", lambda: experiment.model.fit(training))

    rows, columns = table.features.shape
    matrix_bytes = 4 * rows * columns
    print(
        f"\n{options.patients:,} patients, {rows:,} rows × {columns} features, "
        f"{fitted.n_estimators_:,} trees, {options.threads} threads.\n"
        f"The peak of {max(peaks) / 1e9:.2f} GB is {max(peaks) / matrix_bytes:.2f} times the float32 feature "
        f"matrix of {matrix_bytes / 1e9:.2f} GB. The target at full size is {TARGET_MEMORY_RATIO:g} or less."
    )


if __name__ == "__main__":
    main()
