import weakref
from contextlib import contextmanager

import pytest

from icuboost.execution.compute.local import LocalCompute
from icuboost.execution.executor import execute_plans, execute_plans_or_raise
from icuboost.jobs import Failure, Job
from tests.job_support import (
    SharedInput,
    build_staged_plan,
    build_wide_table,
    compute_reciprocal,
    create_local_compute,
)

calls = []


def record_call(shared, number, *, threads):
    calls.append(number)
    if number == "stop":
        raise KeyboardInterrupt
    return compute_reciprocal(shared, number, threads=threads)


@pytest.fixture(autouse=True)
def reset_cache_and_calls(tmp_path, monkeypatch):
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(tmp_path))
    calls.clear()


def test_each_plan_gets_its_own_outputs_in_submission_order():
    plans = [
        build_staged_plan(record_call, [4, 1, 2], [8]),
        build_staged_plan(record_call),
        build_staged_plan(record_call, [], [2, 2]),
    ]
    assert execute_plans_or_raise(plans, create_local_compute(cores=2)) == [
        [0.25, 1, 0.5, 0.125],
        [],
        [0.5, 0.5],
    ]


def test_a_job_that_several_plans_request_runs_once():
    execute_plans_or_raise(
        [build_staged_plan(record_call, [1, 2, 2]), build_staged_plan(record_call, [2, 4])],
        create_local_compute(),
    )
    assert sorted(calls) == [1, 2, 4]


def test_the_costliest_jobs_start_first():
    def build_plan():
        yield [Job(record_call, SharedInput(), (cost,), cost) for cost in (2, 9, 1, 5)]

    execute_plans_or_raise([build_plan()], create_local_compute())
    assert calls == [9, 5, 2, 1]


def test_a_failure_aborts_only_its_plan_and_is_not_cached():
    def build_failing_plan():
        yield []
        raise KeyError("in the plan")

    for _ in range(2):
        plans = [
            build_staged_plan(record_call, [0], [5]),
            build_staged_plan(record_call, [1], [2]),
            build_failing_plan(),
        ]
        job_failure, outputs, plan_failure = execute_plans(plans, create_local_compute(cache_gb=1))
        assert isinstance(job_failure.error, ZeroDivisionError)
        assert "1 / number" in job_failure.traceback
        assert outputs == [1, 0.5]
        assert isinstance(plan_failure.error, KeyError)
    assert sorted(calls) == [0, 0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        execute_plans_or_raise([build_staged_plan(record_call, [1, 0])], create_local_compute())


def test_a_failure_releases_the_jobs_memory():
    copies = []

    def allocate_and_raise(shared, *, threads):
        table = build_wide_table(10)
        copies.append(weakref.ref(table))
        raise ValueError

    failure = Job(allocate_and_raise, SharedInput()).try_execute(1)
    assert isinstance(failure, Failure)
    assert copies[0]() is None


def test_an_interrupted_command_resumes_from_its_finished_jobs():
    def build_plan(last_argument):
        return (
            yield [
                Job(record_call, SharedInput(), (1,), cost=2),
                Job(record_call, SharedInput(), (last_argument,)),
            ]
        )

    with pytest.raises(KeyboardInterrupt):
        execute_plans_or_raise([build_plan("stop")], create_local_compute(cache_gb=1))
    assert execute_plans_or_raise([build_plan(2)], create_local_compute(cache_gb=1)) == [[1, 0.5]]
    assert calls == [1, "stop", 2]


def test_workers_start_once_for_all_stages_and_not_at_all_for_cached_jobs(monkeypatch):
    events, open_workers = [], LocalCompute.open_workers

    @contextmanager
    def open_recorded_workers(compute):
        events.append("start")
        with open_workers(compute) as job_runner:
            yield job_runner
        events.append("stop")

    monkeypatch.setattr(LocalCompute, "open_workers", open_recorded_workers)
    for _ in range(2):
        execute_plans_or_raise([build_staged_plan(record_call, [1], [2])], create_local_compute(cache_gb=1))
    assert events == ["start", "stop"]
