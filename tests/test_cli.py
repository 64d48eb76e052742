"""The commands, as a user runs them."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient

from icuboost.cli import app
from icuboost.tracking.run_directory import read_record

SENSOR = "task=sao2 dataset.patients=12 model.n_estimators=10"
LINEAR = "model=linear_anchor dataset.patients=400"


@pytest.fixture
def mlflow(workspace):
    return MlflowClient(f"sqlite:///{workspace}/mlruns/mlflow.db")


def test_a_run_prints_what_mlflow_holds(cli, mlflow):
    document = cli(f"run model=v4 {SENSOR} --json").json
    stored = mlflow.get_run(document["run_id"])
    assert stored.info.status == "FINISHED"
    assert stored.data.metrics == document["metrics"]
    assert {"mape_macro", "persistence/mape_macro", "constant/mape_macro"} <= set(document["metrics"])
    assert (stored.data.params["model"], stored.data.params["model.n_estimators"]) == ("v4", "10")
    assert stored.data.tags["synthetic"] == "true"
    assert stored.data.tags["version.numpy"]
    files = {artifact.path for artifact in mlflow.list_artifacts(document["run_id"])}
    assert files == {"config.yaml", "record.json", "tables", "figures", "row_level"}

    directory = Path(document["artifacts"])
    rows = pd.read_parquet(directory / "row_level" / "predictions.parquet")
    assert document["data"] == {"rows": len(rows), "patients": 12, "environments": 1}
    errors = 100 * (rows["label"] - rows["prediction"]).abs() / rows["label"]
    assert errors.groupby(rows["patient_id"]).mean().mean() == pytest.approx(
        document["metrics"]["mape_macro"]
    )
    assert directory.stat().st_mode & 0o077 == 0
    assert read_record(directory).findings.metrics == document["metrics"]

    repeated = cli("run compute.cache_gb=0 --config", directory / "config.yaml", "--json").json
    assert repeated["metrics"] == document["metrics"]


def test_a_sweep_is_a_parent_with_a_child_for_each_gamma(cli, mlflow):
    result = cli(f"sweep gamma=1,2,4,...,8 {LINEAR} --json")
    document = result.json
    assert "gamma=1,2,4,8" in result.err
    assert [run["overrides"] for run in document["runs"]] == [[f"gamma={gamma}"] for gamma in (1, 2, 4, 8)]
    stored = [mlflow.get_run(run["run_id"]).data for run in document["runs"]]
    assert {run.tags["mlflow.parentRunId"] for run in stored} == {document["run_id"]}
    assert [float(run.params["gamma"]) for run in stored] == [1, 2, 4, 8]
    assert (Path(document["artifacts"]) / "figures" / "gamma_curve.png").exists()

    single_run = cli(f"run gamma=4 {LINEAR} --json").json
    assert single_run["metrics"] == pytest.approx(document["runs"][2]["metrics"], rel=1e-6)

    curve = pd.read_csv(Path(document["artifacts"]) / "tables" / "gamma_curve.csv")
    compared = cli("compare", document["runs"][0]["run_id"][:8], "latest", "--json").json["tables"][
        "comparison"
    ]
    from_sweep = curve.query("gamma == 4 and group == '(overall)'").iloc[0]
    assert compared[-1]["difference"] == pytest.approx(
        single_run["metrics"]["mse"] - stored[0].metrics["mse"]
    )
    assert compared[-1]["difference_low"] == pytest.approx(from_sweep["difference_low"], abs=1e-7)


def test_each_gamma_is_paired_with_one(cli):
    directory = Path(cli(f"sweep gamma=0.5,1,2 {LINEAR} evaluation=holdout --json").json["artifacts"])
    curve = pd.read_csv(directory / "tables" / "gamma_curve.csv").set_index("gamma")
    assert list(curve["difference"]) == pytest.approx(list(curve["value"] - curve["value"][1]))


def test_every_experiment_is_validated_before_any_is_trained(cli, mlflow):
    result = cli(f"sweep gamma=1,2 anchor=environment,none {LINEAR}")
    assert result.code == 2
    assert "gamma=2 needs an anchor" in result.err
    assert not mlflow.get_experiment_by_name("icuboost")


def test_compare_refuses_runs_that_scored_other_rows(cli):
    runs = [cli(f"run {LINEAR} evaluation=holdout dataset.seed={seed} --json").json for seed in (0, 1)]
    result = cli("compare", *(run["artifacts"] for run in runs))
    assert (result.code, result.out) == (2, "")
    assert "scored different rows" in result.err
    assert "No runs match" in cli("compare ffffffff latest").err


def test_tune_locks_settings_that_repeat_and_are_labelled_optimistic(cli):
    tuned = cli(f"tune model=v4 {SENSOR} evaluation.folds=2 --trials 3 --out locked.yaml --json").json
    assert not any("Optimistic" in warning for warning in tuned["warnings"])
    assert yaml.safe_load(Path("locked.yaml").read_text(encoding="utf-8"))["model"]["n_estimators"] == 10
    first, second = (cli("run compute.cache_gb=0 --config locked.yaml --json").json for _ in range(2))
    assert first["metrics"] == second["metrics"]
    assert any("tuned on the same patients" in warning for warning in first["warnings"])
    other_patients = cli("run dataset.seed=5 --config locked.yaml --json").json
    assert not any("Optimistic" in warning for warning in other_patients["warnings"])


def test_the_papers_protocol_is_labelled(cli):
    result = cli(f"run {SENSOR} protocol=paper")
    assert "Optimistic" in result.out
    assert "Synthetic data" in result.out
    assert result.out.splitlines()[-1].startswith("Stored as run")


def test_a_study_without_a_valid_experiment_is_rejected(cli):
    study = "sweep experiment=anchor_study_quick task=lactate model=linear_anchor anchor=patient"
    result = cli(study, "dataset=synthetic_ventilator")
    assert result.code == 2
    assert "lact" in result.err.partition("Error:")[2]


@pytest.mark.slow
def test_a_study_names_the_kidney_rule_that_challenge_2019_allows(cli, open_data):
    data = f"dataset=physionet2019 dataset.path={open_data}/challenge-2019"
    result = cli(f"sweep experiment=anchor_study task=kidney_failure {data}")
    assert result.code == 2
    assert "task.rule=creatinine_only" in result.err


def test_a_study_skips_and_reports_invalid_experiments(cli):
    result = cli(
        "sweep experiment=anchor_study_quick task=lactate model=linear_anchor gamma=4 anchor=patient,columns",
        *("anchor.columns=nowhere", "dataset.patients=300", "evaluation.targets=alder"),
        *("evaluation.select=none", "evaluation.seeds=1", "--json"),
    )
    swept = [run["overrides"] for run in result.json["runs"]]
    assert swept == [[], ["anchor=patient"], []]
    assert "Skipped anchors: anchor=columns" in result.err


def test_features_are_written_with_their_keys(cli):
    assert cli("features task=lactate dataset.patients=100 --out table.parquet").code == 0
    assert list(pd.read_parquet("table.parquet").columns[:3]) == ["stay_id", "hour", "label"]
    assert "must end in" in cli("features --out table.txt").err
    assert "does not use gamma" in cli("features gamma=2 --out table.parquet").err


def test_list_shows_every_kind_and_a_plugins_settings(cli):
    listed = cli("list --json").json
    assert {"x0", "xp", "v4", "v5", "anchor_boosting"} <= set(listed["model"])
    assert not [
        text for options in listed.values() for text in options.values() if not text or "BROKEN" in text
    ]
    assert "beta:" in cli("list model v4").out


def test_help_and_list_import_nothing_slow():
    code = (
        "import sys; from icuboost.cli import app; app(['list'], standalone_mode=False);"
        "assert not {'numpy', 'pandas', 'mlflow', 'hydra'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize(
    "command", [entry.name or entry.callback.__name__ for entry in app.registered_commands]
)
def test_each_commands_help_has_an_example(cli, command):
    assert f"Example: icuboost {command}" in cli(f"{command} --help").out


def test_features_and_tune_replace_no_file_of_the_users(cli):
    for command, name, text in (
        ("features dataset.patients=60", "data.csv", "stay_id,hour,label,lact\n1,0,0,2\n"),
        ("tune model=linear_anchor", "mapping.yaml", "columns: {}\n"),
    ):
        Path(name).write_text(text)
        assert "not a previous output" in cli(f"{command} --out {name}").err
        assert Path(name).read_text() == text
    for name in ("table.csv", "table.parquet") * 2:
        assert cli(f"features dataset.patients=60 --out {name}").code == 0


def test_no_note_names_a_stay_that_the_static_table_lacks(cli):
    rows = [f"secret{stay},{hour},{1 + (stay + hour) % 3}" for stay in range(12) for hour in range(8)]
    Path("timed.csv").write_text("\n".join(["stay_id,hour,lact", *rows]))
    Path("static.csv").write_text("\n".join(["stay_id,age", *(f"secret{stay},60" for stay in range(11))]))
    data = "dataset=table dataset.path=timed.csv dataset.static=static.csv"
    notes = " ".join(cli(f"features {data} --out table.csv --json").json["notes"])
    assert "no row for 1 of 12 stays" in notes
    assert "secret" not in notes
