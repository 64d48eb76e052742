"""Job functions and inputs for the executor tests. Worker processes import this module too."""

import os
import signal
import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info

from icuboost.cohort.data import Rows
from icuboost.cohort.table import TaskTable
from icuboost.execution.compute.local import LocalCompute
from icuboost.jobs import Job


@dataclass(frozen=True)
class SharedInput:
    table: TaskTable | None = None
    fingerprint: str = "input"


def create_local_compute(**settings):
    return LocalCompute(**{"cores": 1, "backend": "threading", "min_threads": 1, "cache_gb": 0} | settings)


def build_wide_table(row_count=40_000):
    features = pd.DataFrame(np.ones((10, row_count), np.float32).T, copy=False)
    row_index = Rows(np.zeros(row_count, np.int32), np.zeros(row_count, np.int32))
    return TaskTable(row_index, features, np.zeros(row_count), pd.DataFrame(), False, "label", ("mse",))


def build_staged_plan(function, *arguments_by_stage, shared=None):
    """A plan with one job for each argument. It returns all the outputs."""
    outputs = []
    for arguments in arguments_by_stage:
        outputs += yield [Job(function, shared or SharedInput(), (argument,)) for argument in arguments]
    return outputs


class UnpicklableError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def compute_reciprocal(shared, number, *, threads):
    return 1 / number


def raise_unpicklable_error(shared, number, *, threads):
    raise UnpicklableError("this", "that")


def return_unpicklable_value(shared, number, *, threads):
    return threading.Lock()


def kill_process(shared, number, *, threads):
    os.kill(os.getpid(), signal.SIGKILL)


def get_worker_info(shared, number, *, threads):
    print("worker output")
    values = shared.table.features[0].to_numpy()
    base_arrays = [values]
    while getattr(base_arrays[-1], "base", None) is not None:
        base_arrays.append(base_arrays[-1].base)
    return {
        "process": os.getpid(),
        "threads": threads,
        "pools": {(pool["user_api"], pool["num_threads"]) for pool in threadpool_info()},
        "address": values.ctypes.data,
        "file": next((array.filename for array in base_arrays if isinstance(array, np.memmap)), None),
        # Each deserialized copy of the table gets a unique id.
        "copy": vars(shared.table).setdefault("copy_id", os.urandom(8)),
    }
