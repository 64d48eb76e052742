import errno
import json

import pandas as pd
import pytest
from mlflow import MlflowClient

SMALL_RUN_ARGUMENTS = "dataset.patients=150 evaluation=grouped_cv evaluation.folds=2"


@pytest.mark.slow
def test_a_store_at_the_file_size_limit_gives_a_message(start_cli):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    process = start_cli(f"run model=faulty {SMALL_RUN_ARGUMENTS}", preamble=limit)
    _, stderr = process.communicate()
    assert process.returncode == 1
    assert "Traceback" not in stderr
    assert "disk" in stderr

    process = start_cli(f"run model=faulty {SMALL_RUN_ARGUMENTS} --json")
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert json.loads(stdout)["metrics"]["mse"] > 0


@pytest.fixture
def full_disk(monkeypatch):
    def write_partially(frame, path, **_):
        path.write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(pd.DataFrame, "to_parquet", write_partially)


def test_a_full_disk_fails_the_run_with_a_message(cli, workspace, full_disk):
    result = cli(f"run model=linear_anchor {SMALL_RUN_ARGUMENTS}")
    assert result.code == 1
    assert "No space left" in result.err
    (run,) = MlflowClient(f"sqlite:///{workspace}/mlruns/mlflow.db").search_runs(["1"])
    assert (run.info.status, run.data.metrics) == ("FAILED", {})


def test_a_full_disk_keeps_the_earlier_output_file(cli, workspace, full_disk):
    (workspace / "table.parquet").write_text(earlier := "stay_id,hour,label,time__hours")
    assert cli("features dataset.patients=60 --out table.parquet").code == 1
    assert (workspace / "table.parquet").read_text() == earlier
    assert {path.name for path in workspace.iterdir()} == {"mlruns", "table.parquet"}


def test_damaged_cached_jobs_are_run_again(cli, workspace, monkeypatch):
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(workspace / "cache"))
    first = cli(f"run model=linear_anchor {SMALL_RUN_ARGUMENTS} --json").json
    truncated_file, corrupted_file = (workspace / "cache" / "jobs").iterdir()
    truncated_file.write_bytes(truncated_file.read_bytes()[:100])
    content = bytearray(corrupted_file.read_bytes())
    content[len(content) // 2] ^= 0x40
    corrupted_file.write_bytes(content)
    second = cli(f"run model=linear_anchor {SMALL_RUN_ARGUMENTS} --json")
    assert "Reusing" not in second.err
    assert second.json["metrics"] == first["metrics"]


def test_a_damaged_store_is_named(cli, workspace):
    (workspace / "mlruns" / "mlflow.db").write_bytes(b"not a database" * 100)
    result = cli(f"run model=linear_anchor {SMALL_RUN_ARGUMENTS}")
    assert result.code != 0
    assert "mlflow.db" in result.err
