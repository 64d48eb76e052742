"""A stored config finds the data files of its project after a move, and from another working directory."""

import shutil

import pytest

from icuboost.config.expand import parse_experiment, parse_sweep
from icuboost.tracking.config_file import format_config
from icuboost.tracking.store_database import relocate_store
from tests.store_support import RUN_IDS, create_release_project

CONFIG = f"mlruns/artifacts/icuboost/{RUN_IDS['run']}/artifacts/config.yaml"


@pytest.fixture
def project(tmp_path, empty_store, monkeypatch):
    create_release_project(tmp_path / "old", empty_store)
    (tmp_path / "old" / "static.csv").touch()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return tmp_path / "old"


def write_config(file, path, static):
    experiment = parse_experiment(["dataset=table", f"dataset.path={path}", f"dataset.static={static}"])
    file.write_text(format_config(experiment.config), encoding="utf-8")


def read_paths(file, *arguments):
    dataset = parse_experiment(arguments, file).dataset
    return [dataset.path, dataset.static]


@pytest.mark.parametrize("relocated", [False, True])
@pytest.mark.parametrize("config", [CONFIG, "locked.yaml"])
def test_paths_are_relocated_after_two_project_moves(project, config, relocated):
    write_config(project / config, project / "measurements.csv", "static.csv")
    for name in ("second", "third, 50%"):
        project = project.rename(project.with_name(name))
        if relocated:
            relocate_store(project / "mlruns" / "mlflow.db")
    expected = [str(project / "measurements.csv"), str(project / "static.csv")]
    assert read_paths(project / config) == expected
    assert parse_sweep(["seed=1,2"], project / config)[0].dataset.path == expected[0]


def test_a_path_that_exists_is_kept(project):
    write_config(project / CONFIG, project / "measurements.csv", project / "static.csv")
    copy = shutil.copytree(project, project.with_name("copy"))
    assert read_paths(copy / CONFIG) == [str(project / "measurements.csv"), str(project / "static.csv")]


def test_a_file_of_the_same_name_does_not_replace_one_outside_the_project(project, capsys):
    outside = project.parent / "unmounted" / "measurements.csv"
    write_config(project / CONFIG, outside, "static.csv")
    project = project.rename(project.with_name("new"))
    assert read_paths(project / CONFIG)[0] == str(outside)
    assert "dataset.path=NEW_PATH" in capsys.readouterr().err
    assert read_paths(project / CONFIG, "dataset.path=given.csv")[0] == "given.csv"
    assert "NEW_PATH" not in capsys.readouterr().err


def test_relative_paths_are_not_taken_from_two_directories(project):
    write_config(project / CONFIG, "measurements.csv", "static.csv")
    (project.parent / "elsewhere" / "measurements.csv").touch()
    assert read_paths(project / CONFIG) == ["measurements.csv", "static.csv"]


@pytest.mark.filterwarnings("ignore::icuboost.DataWarning")
def test_a_run_exports_from_another_directory(project, cli):
    result = cli("export --out model.icuboost", (project / CONFIG).parent)
    assert result.code == 0, result.err
