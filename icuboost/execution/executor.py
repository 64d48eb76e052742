"""The executor: it advances plans stage by stage, and caches and distributes their jobs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cache
from typing import Any
from warnings import catch_warnings

from threadpoolctl import threadpool_limits

from icuboost.execution.compute import Compute, JobRunner
from icuboost.execution.job_cache import JobCache, compute_job_key
from icuboost.jobs import Failure, Job, Plan
from icuboost.report.terminal import open_progress_bar


def execute_plans[T](plans: Sequence[Plan[T]], compute: Compute) -> list[T | Failure]:
    """Each plan's result. A failure aborts only the plan that it occurs in."""
    job_cache = JobCache(compute.cache_gb)
    results: dict[int, T | Failure] = {}
    plan_inputs: dict[int, Any] = dict.fromkeys(range(len(plans)))
    # BLAS results in the plans, as in the jobs, must not depend on the core count.
    # scikit-learn swaps the warning filters, and in threads may leave the caller with the wrong ones.
    with threadpool_limits(1, "blas"), catch_warnings(), ExitStack() as stack:
        # A cluster starts only if a job is not cached, and then serves every stage.
        get_job_runner = cache(lambda: stack.enter_context(compute.open_workers()))
        while plan_inputs:
            stages: dict[int, list[tuple[str, Job]]] = {}
            for index, plan_input in plan_inputs.items():
                try:
                    stages[index] = [(compute_job_key(job), job) for job in plans[index].send(plan_input)]
                except StopIteration as stop:
                    results[index] = stop.value
                except Exception as error:
                    results[index] = Failure.from_exception(error)
            outputs = _run_jobs(
                {key: job for stage in stages.values() for key, job in stage}, get_job_runner, job_cache
            )
            plan_inputs = {index: [outputs[key] for key, _ in stage] for index, stage in stages.items()}
            for index in stages:
                if failures := [output for output in plan_inputs[index] if isinstance(output, Failure)]:
                    results[index] = failures[0]
                    del plan_inputs[index]
    job_cache.evict_entries()
    return [results[index] for index in range(len(plans))]


def execute_plans_or_raise[T](plans: Sequence[Plan[T]], compute: Compute) -> list[T]:
    """Each plan's result, or the first error."""
    results = []
    for result in execute_plans(plans, compute):
        if isinstance(result, Failure):
            raise result.to_exception()
        results.append(result)
    return results


def _run_jobs(
    jobs: dict[str, Job], get_job_runner: Callable[[], JobRunner], job_cache: JobCache
) -> dict[str, Any]:
    outputs = job_cache.load_outputs(set(jobs))
    # Highest cost first, so that no long job starts last and leaves the other cores idle.
    pending_keys = sorted(jobs.keys() - outputs.keys(), key=lambda key: (-jobs[key].cost, key))
    with open_progress_bar([jobs[key].cost for key in pending_keys], reused=len(outputs)) as advance_progress:
        if not pending_keys:
            return outputs
        with closing(get_job_runner()({key: jobs[key] for key in pending_keys})) as completed_jobs:
            for key, output in completed_jobs:
                if not isinstance(output, Failure):
                    job_cache.store_output(key, output)
                outputs[key] = output
                advance_progress(jobs[key].cost)
    return outputs
