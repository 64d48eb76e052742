from types import SimpleNamespace

import psutil
import pytest
from joblib.externals.loky import get_reusable_executor

from icuboost.errors import InputError
from icuboost.execution.executor import execute_plans, execute_plans_or_raise
from tests.job_support import (
    SharedInput,
    build_staged_plan,
    build_wide_table,
    compute_reciprocal,
    create_local_compute,
    get_worker_info,
    kill_process,
    raise_unpicklable_error,
)

TABLE = build_wide_table()


def collect_worker_infos(job_count, **settings):
    return execute_plans_or_raise(
        [build_staged_plan(get_worker_info, range(job_count), shared=SharedInput(TABLE))],
        create_local_compute(**settings),
    )[0]


@pytest.fixture(scope="module", autouse=True)
def shut_down_workers():
    yield
    get_reusable_executor().shutdown()


@pytest.mark.parametrize(
    ("cores", "job_count", "min_threads", "threads"),
    [(4, 9, 1, 1), (4, 2, 1, 2), (4, 3, 1, 1), (4, 1, 1, 4), (4, 9, 2, 2), (2, 9, 8, 2)],
)
def test_jobs_share_the_cores_without_exceeding_them(cores, job_count, min_threads, threads):
    import lightgbm  # noqa: F401  (loads OpenMP)

    for info in collect_worker_infos(job_count, cores=cores, min_threads=min_threads):
        assert info["threads"] == threads
        assert info["pools"] == {("blas", 1), ("openmp", threads)}


def test_fewer_jobs_run_in_parallel_when_memory_is_low(monkeypatch):
    for table_count, threads in ((5, 2), (0, 4)):
        memory = SimpleNamespace(available=table_count * TABLE.features.size * 4)
        monkeypatch.setattr(psutil, "virtual_memory", lambda memory=memory: memory)
        assert {info["threads"] for info in collect_worker_infos(8, cores=4)} == {threads}


def test_threads_share_the_drivers_table():
    assert {info["address"] for info in collect_worker_infos(4, cores=2)} == {
        TABLE.features[0].to_numpy().ctypes.data
    }


def test_processes_map_one_file_and_do_not_write_to_stdout(capfd):
    (file,) = {info["file"] for info in collect_worker_infos(4, cores=2, backend="loky")}
    assert file is not None
    assert capfd.readouterr().out == ""


def test_errors_propagate_from_processes_with_their_tracebacks():
    plans = [
        build_staged_plan(compute_reciprocal, [0]),
        build_staged_plan(raise_unpicklable_error, [0]),
        build_staged_plan(compute_reciprocal, [2]),
    ]
    picklable_failure, unpicklable_failure, outputs = execute_plans(
        plans, create_local_compute(cores=2, backend="loky")
    )
    assert isinstance(picklable_failure.error, ZeroDivisionError)
    assert "1 / number" in picklable_failure.to_exception().__notes__[0]
    assert str(unpicklable_failure.error) == "UnpicklableError: this and that"
    assert outputs == [0.5]


def test_processes_and_threads_give_equal_metrics(cli):
    command = "run dataset.patients=150 model.n_estimators=9 gamma=2 compute.cache_gb=0 --json"
    metrics = [
        cli(command, *overrides).json["metrics"]
        for overrides in (
            ["compute.cores=1"],
            ["compute.cores=2"],
            ["compute.cores=2", "compute.min_threads=2"],
            ["compute.cores=2", "compute.backend=loky"],
        )
    ]
    assert metrics[1:] == metrics[:1] * 3


def test_a_killed_process_raises_child_process_error():
    with pytest.raises(ChildProcessError, match=r"memory.*compute\.min_threads=2"):
        execute_plans(
            [build_staged_plan(kill_process, [1, 2])], create_local_compute(cores=2, backend="loky")
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cores": 0}, "compute.cores"),
        ({"min_threads": 0}, "compute.min_threads"),
        ({"cache_gb": -1}, "compute.cache_gb"),
        ({"backend": "multiprocessing"}, "threading or loky"),
        ({"backend": "dask"}, "compute=dask"),
        ({"backend": "lokey"}, "loky"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        create_local_compute(**settings)
