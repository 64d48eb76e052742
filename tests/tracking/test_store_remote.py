"""What reaches a remote store. The `sqlite+pysqlite` scheme counts as remote, and needs no server."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from icuboost.errors import InputError
from icuboost.results import Findings
from icuboost.tracking.run_directory import read_record
from icuboost.tracking.settings import TrackingSettings
from icuboost.tracking.store import Store
from tests.store_support import FIXTURES_DIRECTORY, RUN_IDS, add_experiment, dump_rows


@pytest.fixture
def server(tmp_path, empty_store, monkeypatch):
    """The remote store's directory. The working directory is another one."""
    for name in ("server", "project"):
        (tmp_path / name).mkdir()
    database = shutil.copy(empty_store, tmp_path / "server")
    add_experiment(database, 1, "icuboost", (tmp_path / "server" / "files").as_uri())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite+pysqlite:///{database}")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr("icuboost.report.figures.render_stored_figures", lambda *_, **__: ())
    return tmp_path / "server"


def open_store(create=True, upload_row_level=False):
    return Store(TrackingSettings(uri=None, experiment="icuboost", upload_row_level=upload_row_level), create)


def log_run(store, name="run", **dataset_settings):
    record = read_record(FIXTURES_DIRECTORY / "runs" / RUN_IDS["run"] / "artifacts")
    record.config["dataset"] |= dataset_settings
    with store.start_run(name) as run_id:
        store.log_config(run_id, record.config)
        store.log_record(record, run_id)
    return record


def read_store_contents(server):
    files = [file.read_bytes() for file in (server / "files").rglob("*") if file.is_file()]
    return "\n".join(
        [*dump_rows(server / "mlflow.db"), *(content.decode(errors="replace") for content in files)]
    )


@pytest.mark.parametrize("upload_row_level", [False, True])
def test_only_shareable_metrics_and_files_are_sent_by_default(upload_row_level, server, monkeypatch):
    shareable = SimpleNamespace(findings=Findings(metrics={"shareable": 1.0}), warnings=["redacted"])
    monkeypatch.setattr("icuboost.tracking.store.get_shareable_record", lambda _: shareable)
    store = open_store(upload_row_level=upload_row_level)
    record = log_run(store)
    (page := record.folder / "row_level" / "page.html").write_text("confidential")
    store.upload_artifacts(record.run_id, page)

    stored = store.client.get_run(record.run_id).data
    assert (stored.tags["mlflow.note.content"] == "redacted") != upload_row_level
    assert stored.metrics == (record.findings.metrics if upload_row_level else {"shareable": 1.0})
    uploaded = {file.name for file in server.rglob("*")}
    assert "record.json" in uploaded
    for name in ("predictions.parquet", "page.html", "row_level"):
        assert (name in uploaded) == upload_row_level


def test_no_credential_and_no_error_text_is_sent(server):
    store = open_store()
    settings = {"password": "hunter2", "source": "postgresql://me:hunter3@127.0.0.1/icu?token=hunter4"}
    log_run(store, "dataset.password=hunter2", **settings)
    with pytest.raises(InputError), store.start_run("failing"):
        raise InputError("stay 90210 has no time")
    uploaded = read_store_contents(server)
    assert "dataset.password" in uploaded
    assert "FAILED" in uploaded
    assert "hunter" not in uploaded
    assert "stay 90210" not in uploaded


def test_local_run_directories_move_with_the_project(server, monkeypatch):
    run_id, old = log_run(open_store()).run_id, Path.cwd()
    monkeypatch.chdir(new := old.rename(old.with_name("new")))
    record = open_store(create=False).load_record("latest")
    assert record.folder == new / "mlruns" / "local" / run_id
    assert len(record.findings.predictions)
    assert not old.exists()


def test_an_interrupted_download_is_repeated(server, monkeypatch):
    logged = log_run(open_store())
    shutil.rmtree("mlruns")
    store = open_store(create=False)

    def download_partially(_, run_id, path, destination):
        Path(destination, "config.yaml").touch()
        raise MlflowException("connection reset")

    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "download_artifacts", download_partially)
        with pytest.raises(OSError, match="connection reset"):
            store.load_record("latest")
    assert store.load_record("latest").findings.metrics["mse"] == logged.findings.metrics["mse"]


def test_a_read_only_working_directory_can_read_runs_but_not_store_them(server, monkeypatch):
    run_id = log_run(open_store()).run_id
    shutil.rmtree("mlruns")
    monkeypatch.setattr("icuboost.tracking.store.is_writable", lambda _: False)
    with pytest.raises(InputError, match="read-only"):
        open_store()
    record = open_store(create=False).load_record("latest")
    assert record.run_id == run_id
    assert record.folder.parent.stat().st_mode & 0o077 == 0
    assert not Path("mlruns").exists()
