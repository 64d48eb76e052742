"""A moved or copied store is relocated, whatever characters its path contains."""

import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from icuboost.errors import InputError
from icuboost.tracking.run_directory import read_record
from icuboost.tracking.settings import TrackingSettings
from icuboost.tracking.store import Store
from icuboost.tracking.store_address import format_sqlite_uri, parse_local_path, resolve_address
from icuboost.tracking.store_database import relocate_default_store, relocate_store
from tests.store_support import (
    FIXTURES_DIRECTORY,
    RUN_IDS,
    add_experiment,
    add_run,
    create_release_project,
    dump_rows,
    execute_sql,
    load_logged_model,
    read_tree,
)

SPECIAL_CHARACTER_NAME = "ICU%20a%2Fb ?x=1#y 'q\" Zürich @${x} [1]&;"
EXTRA_RUN_ID = "e" * 32
DATABASE = Path("mlruns", "mlflow.db")


@pytest.fixture
def old_project(tmp_path, empty_store):
    create_release_project(tmp_path / "old", empty_store)
    return tmp_path / "old"


def open_store(uri=None, experiment="icuboost", create=True):
    return Store(TrackingSettings(uri=uri, experiment=experiment, upload_row_level=False), create)


def get_run_directory(database, run_id):
    ((uri,),) = execute_sql(database, "SELECT artifact_uri FROM runs WHERE run_uuid = ?", run_id)
    return parse_local_path(uri)


def get_experiment_directory(database, experiment_id):
    query = "SELECT artifact_location FROM experiments WHERE experiment_id = ?"
    return parse_local_path(execute_sql(database, query, experiment_id)[0][0])


def assert_self_contained(database):
    """Every absolute location in any table is in the store, and every run has its files."""
    rows = [row for row in dump_rows(database) if "file:" in row or "'/" in row]
    rows = [row for row in rows if "icuboost.former_root" not in row]
    assert len(rows) >= 12
    for row in rows:
        remainder = row.replace(f"'{database.parent.as_uri()}/", "")
        if "%" not in str(database):  # MLflow would decode a plain path
            remainder = remainder.replace(f"'{database.parent}/", "")
        assert "file:" not in remainder
        assert "'/" not in remainder
    for (run_id,) in execute_sql(database, "SELECT run_uuid FROM runs"):
        assert (get_run_directory(database, run_id) / "record.json").is_file()


@pytest.mark.filterwarnings("ignore::icuboost.DataWarning")
def test_every_command_works_in_a_copy_and_leaves_the_original_unchanged(cli, old_project, monkeypatch):
    new_project = shutil.copytree(old_project, old_project.with_name(SPECIAL_CHARACTER_NAME))
    for file in old_project.rglob("*/artifacts/*.*"):
        if file.is_file():
            file.write_text("reading this would fail")
    original = read_tree(old_project)
    monkeypatch.chdir(new_project)
    monkeypatch.setattr("icuboost.report.figures.render_stored_figures", lambda *_, **__: ())

    assert cli("report --out page.html", RUN_IDS["verdict"][:8]).code == 0
    assert cli("compare latest --json", RUN_IDS["tune"]).json["tables"]
    exported = cli("export --register lactate --json", RUN_IDS["run"]).json
    assert exported["model_uri"] == "models:/lactate/2"
    for version in (1, 2):
        assert load_logged_model(new_project / DATABASE, f"models:/lactate/{version}").metadata.signature
    config = FIXTURES_DIRECTORY / "runs" / RUN_IDS["run"] / "artifacts" / "config.yaml"
    assert Path(cli("run --json --config", config).json["artifacts"]).is_relative_to(new_project)

    assert_self_contained(new_project / DATABASE)
    assert read_tree(old_project) == original


def test_a_store_is_relocated_after_several_moves_and_a_move_back(old_project):
    root = old_project / "mlruns"
    for destination in ("mlruns_alone", "other/mlruns", "old/deeper/mlruns", "old/mlruns"):
        (target := old_project.parent / destination).parent.mkdir(exist_ok=True)
        root = root.rename(target)
        relocate_store(root / "mlflow.db")
        assert_self_contained(root / "mlflow.db")


def test_a_copy_inside_the_original_store_is_relocated_once(old_project):
    copy = shutil.copytree(old_project / "mlruns", old_project / "copy").rename(
        old_project / "mlruns" / "backup"
    )
    for _ in range(2):
        relocate_store(copy / "mlflow.db")
        assert_self_contained(copy / "mlflow.db")


def test_a_store_that_has_not_moved_is_not_written(old_project, monkeypatch):
    (link := old_project.with_name("link")).mkdir()
    (link / "mlruns").symlink_to(old_project / "mlruns")
    before = read_tree(old_project)
    for directory in (old_project, link):
        monkeypatch.chdir(directory)
        relocate_default_store()
    assert read_tree(old_project) == before


def test_a_symlink_at_the_former_path_can_be_removed_later(old_project, monkeypatch):
    new_project = old_project.rename(old_project.with_name("new"))
    old_project.symlink_to(new_project)
    monkeypatch.chdir(old_project)
    relocate_default_store()
    old_project.unlink()
    assert_self_contained(new_project / DATABASE)


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_the_runs_of_a_split_store_are_copied_into_it(transfer, old_project, capsys):
    transfer(old_project, new_project := old_project.with_name("new"))
    add_run(
        new_project / DATABASE, 1, EXTRA_RUN_ID, old_project / "mlruns" / "artifacts" / "icuboost"
    )  # as 0.1.0 did
    later = new_project / "mlruns" / "artifacts" / "later"
    add_experiment(new_project / DATABASE, 3, "later", later.as_uri())
    add_run(new_project / DATABASE, 3, "f" * 32, later)
    original = read_tree(old_project)

    newest_project = new_project.rename(old_project.with_name("newest"))
    relocate_store(newest_project / DATABASE)
    assert_self_contained(newest_project / DATABASE)
    assert get_run_directory(newest_project / DATABASE, EXTRA_RUN_ID).parent.stat().st_mode & 0o077 == 0
    assert read_tree(old_project) == original
    assert str(old_project) in capsys.readouterr().err


def test_a_run_omitted_from_a_copy_is_not_restored(old_project):
    new_project = shutil.copytree(
        old_project, old_project.with_name("new"), ignore=shutil.ignore_patterns(RUN_IDS["run"])
    )
    relocate_store(new_project / DATABASE)
    directory = get_run_directory(new_project / DATABASE, RUN_IDS["run"])
    assert directory.is_relative_to(new_project)
    assert not directory.exists()


@pytest.mark.parametrize(
    ("location", "tagged"),
    [("disk", False), ("disk/artifacts/own", False), ("disk/artifacts/own", True), ("old/mlruns2", False)],
)
def test_a_location_that_the_user_chose_is_kept(location, tagged, old_project):
    directory = old_project.parent / location
    add_experiment(old_project / DATABASE, 3, "own", directory.as_uri(), tagged)
    add_run(old_project / DATABASE, 3, EXTRA_RUN_ID, directory)
    add_experiment(old_project / DATABASE, 4, "bucket", "s3://bucket/mlruns/artifacts/bucket")
    root = (old_project / "mlruns").rename(old_project.with_name("mlruns"))
    relocate_store(root / "mlflow.db")
    assert get_experiment_directory(root / "mlflow.db", 1) == root / "artifacts" / "icuboost"
    assert get_experiment_directory(root / "mlflow.db", 3) == directory
    assert get_run_directory(root / "mlflow.db", EXTRA_RUN_ID) == directory / EXTRA_RUN_ID / "artifacts"
    assert any("'s3://bucket/mlruns/artifacts/bucket'" in row for row in dump_rows(root / "mlflow.db"))


@pytest.mark.parametrize("location", ["mlruns/3", "own/artifacts"])
def test_a_location_in_the_project_moves_with_it(location, old_project):
    add_experiment(old_project / DATABASE, 3, "own", str(old_project / location), tagged=False)
    add_run(old_project / DATABASE, 3, EXTRA_RUN_ID, old_project / location)
    new_project = old_project.rename(old_project.with_name("new"))
    relocate_store(new_project / DATABASE)
    assert (
        get_run_directory(new_project / DATABASE, EXTRA_RUN_ID)
        == new_project / location / EXTRA_RUN_ID / "artifacts"
    )


def test_a_failed_relocation_changes_no_row(old_project):
    database = old_project.rename(old_project.with_name("new")) / DATABASE
    trigger = "CREATE TRIGGER fail BEFORE UPDATE ON model_versions BEGIN SELECT RAISE(FAIL, 'disk full'); END"
    execute_sql(database, trigger)
    rows = dump_rows(database)
    with pytest.raises(sqlite3.Error, match="disk full"):
        relocate_store(database)
    assert dump_rows(database) == rows


def test_concurrent_processes_relocate_a_split_store(old_project):
    new_project = old_project.rename(old_project.with_name("new"))
    add_run(new_project / DATABASE, 1, EXTRA_RUN_ID, old_project / "mlruns" / "artifacts" / "icuboost")
    code = (
        "import pathlib; from icuboost.tracking.store_database import relocate_store; "
        "print(flush=True); input(); relocate_store(pathlib.Path('mlruns/mlflow.db').resolve())"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [subprocess.Popen([sys.executable, "-c", code], cwd=new_project, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    messages = b"".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0, 0], messages
    assert messages.count(b"Copied") == 1
    assert_self_contained(new_project / DATABASE)


def test_an_open_store_writes_to_no_other_location(old_project, monkeypatch):
    monkeypatch.chdir(old_project)
    store, record = open_store(), read_record(FIXTURES_DIRECTORY / "runs" / RUN_IDS["run"] / "artifacts")
    # As a process does that sees the directory under another mount point.
    statement = "UPDATE experiments SET artifact_location = replace(artifact_location, ?, ?)"
    execute_sql(
        old_project / DATABASE, statement, old_project.as_uri(), old_project.with_name("mount").as_uri()
    )
    with store.start_run("first") as run_id:
        assert store.get_run_directory(run_id).is_relative_to(old_project)

    old_project.rename(old_project.with_name("new"))
    with pytest.raises(OSError, match="moved or deleted"), store._translate_errors():
        store.log_record(record, run_id)
    assert not old_project.exists()


@pytest.mark.slow
def test_a_new_store_is_one_private_database_in_its_directory(tmp_path, monkeypatch):
    (project := tmp_path / SPECIAL_CHARACTER_NAME).mkdir()
    monkeypatch.chdir(project)
    for experiment in ("icuboost", "Default"):
        store = open_store(experiment=experiment)
        with store.start_run("run") as run_id:
            assert store.get_run_directory(run_id).is_relative_to(project / "mlruns")
    assert list(tmp_path.iterdir()) == [project]
    assert (project / DATABASE).stat().st_mode & 0o777 == 0o600
    assert len(execute_sql(project / DATABASE, "SELECT * FROM runs")) == 2


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(("name", "misplaced"), [("ICU%20data", "ICU data/mlruns/mlflow.db"), ("wh?t", "wh")])
def test_the_database_that_0_1_0_misplaced_is_found(name, misplaced, renamed, tmp_path, empty_store):
    project, misplaced = tmp_path / name, tmp_path / misplaced
    database = create_release_project(project, empty_store)
    misplaced.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(database, misplaced)
    shutil.copyfile(empty_store, database)
    execute_sql(database, "UPDATE experiments SET artifact_location = ?", str(project / "mlruns" / "0"))
    project = project.rename(tmp_path / "renamed") if renamed else project
    content = misplaced.read_bytes()

    relocate_store(project / DATABASE)
    assert_self_contained(project / DATABASE)
    assert (project / DATABASE).stat().st_mode & 0o777 == 0o600
    assert misplaced.read_bytes() == content


def test_another_projects_database_at_the_decoded_path_is_not_adopted(tmp_path, empty_store):
    create_release_project(tmp_path / "ICU data", empty_store)
    (tmp_path / "ICU%20data" / "mlruns" / "artifacts" / "icuboost").mkdir(parents=True)
    database = Path(shutil.copy(empty_store, tmp_path / "ICU%20data" / DATABASE))
    relocate_store(database)
    assert execute_sql(database, "SELECT * FROM runs") == []


@pytest.mark.parametrize(
    "uri",
    ["sqlite:///my%20runs.db", "sqlite:///a b/c#d.db", "sqlite:///runs.db?timeout=30", "sqlite:///5%.db"],
)
def test_a_configured_uri_is_parsed_as_in_sqlalchemy(uri, tmp_path, monkeypatch):
    from sqlalchemy import make_url

    (project := tmp_path / SPECIAL_CHARACTER_NAME).mkdir()
    monkeypatch.chdir(project)
    address, expected = resolve_address(uri), make_url(uri)
    assert address.database == project / expected.database
    assert make_url(address.uri) == expected.set(database=str(address.database))


def test_a_path_that_is_not_utf8_is_refused():
    with pytest.raises(InputError, match="not valid UTF-8"):
        format_sqlite_uri(Path("Z\udcfcrich/mlflow.db"))
