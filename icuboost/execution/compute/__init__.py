"""The compute backends."""

from icuboost.execution.compute.base import Compute, JobRunner
from icuboost.execution.compute.dask import DaskCompute
from icuboost.execution.compute.local import LocalCompute
from icuboost.execution.compute.slurm import SlurmCompute

__all__ = ["COMPUTE_BACKENDS", "Compute", "JobRunner"]

COMPUTE_BACKENDS: dict[str, type[Compute]] = {
    "local": LocalCompute,
    "dask": DaskCompute,
    "slurm": SlurmCompute,
}
