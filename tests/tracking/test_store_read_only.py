"""A store that cannot be written can be read, and a command that must write fails before training."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from icuboost.files import get_cache_directory
from tests.store_support import RUN_IDS, add_run, create_release_project, execute_sql, read_tree

RUN = "run model=linear_anchor dataset.patients=100 evaluation=grouped_cv evaluation.folds=2"


@pytest.fixture
def make_read_only(monkeypatch):
    """Removes write permission from a tree. `os.access` is patched to report that for root too."""
    protected, access = [], os.access

    def check_access(path, mode, **options):
        return access(path, mode, **options) and not (
            mode & os.W_OK and not Path(path).stat().st_mode & 0o200
        )

    def remove_write_permission(directory):
        for path in (directory, *directory.rglob("*")):
            protected.append(path)
            path.chmod(path.stat().st_mode & ~0o222)

    monkeypatch.setattr(os, "access", check_access)
    yield remove_write_permission
    for path in protected:
        path.chmod(0o700)


@pytest.fixture
def read_only_store(workspace, tmp_path, empty_store, make_read_only, monkeypatch):
    """A store that was moved, and split by release 0.1.0. The test fails if it changes either location."""
    old, new = tmp_path / "old", tmp_path / "new"
    create_release_project(old, empty_store)
    old.rename(new)
    add_run(new / "mlruns" / "mlflow.db", 1, "e" * 32, old / "mlruns" / "artifacts" / "icuboost")
    make_read_only(new / "mlruns")
    before = read_tree(new / "mlruns") | read_tree(old)
    monkeypatch.chdir(new)
    yield
    assert read_tree(new / "mlruns") | read_tree(old) == before


def test_runs_in_a_read_only_store_compare(cli, read_only_store):
    assert cli("compare --json latest", RUN_IDS["tune"]).json["tables"]


@pytest.mark.slow
def test_a_read_only_store_exports_and_reports_to_files(cli, read_only_store):
    assert cli("export --out model.icuboost --json", RUN_IDS["run"]).json["gammas"]
    for run in (RUN_IDS["sweep"], "eeee"):  # the second is still at the former location
        result = cli("report --out page.html", run)
        assert result.code == 0, result.err
    for command in ("report latest", RUN, "export model.icuboost --log"):
        result = cli(command)
        assert result.code == 2
        assert "read-only" in result.err


@pytest.mark.parametrize("command", ["export latest --register name", "run --config config.yaml"])
def test_a_command_that_writes_fails_before_training(
    command, cli, tmp_path, empty_store, make_read_only, monkeypatch
):
    database = create_release_project(project := tmp_path / "project", empty_store)
    shutil.copy(next(project.rglob(f"{RUN_IDS['run']}/artifacts/config.yaml")), project)
    make_read_only(database.parent / "artifacts")
    monkeypatch.chdir(project)
    monkeypatch.setattr(
        "icuboost.execution.job_cache.JobCache.load_outputs", lambda *_: pytest.fail("training began")
    )
    runs = execute_sql(database, "SELECT * FROM runs")
    result = cli(command)
    assert result.code == 2
    assert "read-only" in result.err
    assert execute_sql(database, "SELECT * FROM runs") == runs


@pytest.fixture
def read_only_home(tmp_path, monkeypatch, make_read_only):
    """Returns the temporary directory."""
    (tmp_path / "home" / ".cache" / "icuboost" / "downloads").mkdir(parents=True)
    make_read_only(tmp_path / "home")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "home" / ".cache" / name)
    monkeypatch.delenv("ICUBOOST_CACHE_DIR")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def test_without_a_writable_home_the_cache_is_a_private_temporary_directory(read_only_home, tmp_path):
    directory = get_cache_directory("jobs")
    assert directory == get_cache_directory("jobs")
    assert directory.parent.parent == read_only_home
    assert {path.stat().st_mode & 0o777 for path in (directory, directory.parent)} == {0o700}
    assert get_cache_directory("downloads").is_relative_to(tmp_path / "home")


@pytest.mark.parametrize("kind", ["symlink", "shared", "foreign"])
def test_a_temporary_cache_that_others_control_is_refused(kind, read_only_home, monkeypatch):
    user_id = os.geteuid() + (kind == "foreign")
    monkeypatch.setattr(os, "geteuid", lambda: user_id)
    root = read_only_home / f"icuboost-{user_id}"
    if kind == "symlink":
        root.symlink_to(tempfile.mkdtemp())
    else:
        root.mkdir()
        root.chmod(0o777 if kind == "shared" else 0o700)
    with pytest.raises(OSError, match="ICUBOOST_CACHE_DIR"):
        get_cache_directory("jobs")
    assert not list(root.iterdir())


def test_a_configured_cache_has_no_fallback(read_only_home, tmp_path, monkeypatch):
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(tmp_path / "home"))
    with pytest.raises(OSError, match="ICUBOOST_CACHE_DIR"):
        get_cache_directory("jobs")
    assert not list(read_only_home.iterdir())


def test_a_user_without_a_home_directory_gets_one_that_mlflow_can_resolve():
    code = (
        "import os, pathlib; os.environ.pop('HOME', None); os.getuid = lambda: 2**31 - 7; "
        "import icuboost; print(pathlib.Path.home())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "/"
