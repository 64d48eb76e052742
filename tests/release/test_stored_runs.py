"""What release 0.1.0 wrote still opens, reports, compares, repeats and exports.

It wrote the files under formats/1 from synthetic data, which hold a few implausible values. Never edit them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icuboost
from icuboost.results import OVERALL
from icuboost.tracking.run_directory import read_record
from icuboost.workflows import data_check

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")

FIXTURES = Path(__file__).parent / "formats" / "1"
RUN_IDS = json.loads((FIXTURES / "run_ids.json").read_bytes())
JSON_KEYS = json.loads((FIXTURES / "json_keys.json").read_bytes())
NEW_SITE = ("dataset=table", "dataset.path=new_site.csv")


@pytest.fixture(autouse=True)
def copy_fixtures(workspace):
    shutil.copytree(FIXTURES, workspace, dirs_exist_ok=True)


def get_run_directory(name):
    return Path("runs", RUN_IDS.get(name, name), "artifacts")


def read_stored_record(name):
    return json.loads((get_run_directory(name) / "record.json").read_bytes())


def assert_same_scores(metrics, name):
    """Intervals are excluded, since their method may improve."""
    stored = read_stored_record(name)["findings"]["metrics"]
    expected = {key: value for key, value in stored.items() if not key.endswith(("_low", "_high"))}
    assert len(expected) > 2
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, rel=1e-5)


def assert_same_predictions(model_file, expected_file):
    predictions, expected = icuboost.predict(model_file, *NEW_SITE), pd.read_csv(expected_file)
    pd.testing.assert_frame_equal(predictions, expected, check_dtype=False, rtol=1e-5)


@pytest.mark.parametrize("name", RUN_IDS)
def test_a_run_loads_completely_and_reports(name, cli):
    stored, findings = read_stored_record(name)["findings"], read_record(get_run_directory(name)).findings
    assert (findings.metrics, findings.conclusions) == (stored["metrics"], stored["conclusions"])
    assert findings.tables.keys() >= stored["tables"].keys()
    for key, table in stored["tables"].items():
        for column, values in table.get("columns", {}).items():
            actual = findings.tables[key].frame[column]
            assert actual.astype(object).where(actual.notna(), None).tolist() == values
    result = cli("report --out page.html", get_run_directory(name))
    assert result.code == 0, result.err
    assert RUN_IDS[name][:8] in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "metric"), [("sweep", "auprc"), ("tune", "mse")])
def test_runs_compare(name, metric, cli):
    names = read_stored_record(name)["record"]["children"] or [name, "run"]
    tables = cli("compare --json", *map(get_run_directory, names)).json["tables"]
    scores = [
        row["value"] for row in tables["comparison"] if (row["group"], row["metric"]) == (OVERALL, metric)
    ]
    assert scores[0] == pytest.approx(read_stored_record(names[0])["findings"]["metrics"][metric])


@pytest.mark.parametrize(("name", "tolerance"), [("run", 1e-5), ("sweep", 0.1)])
def test_a_run_exports_the_same_model_as_the_release(name, tolerance):
    """The sweep's trees differ slightly, since export now merges the leaves that few patients reach."""
    exported = icuboost.export(get_run_directory(name), out="model.icuboost")
    assert exported.gammas == icuboost.load_model(f"{name}.icuboost").gammas
    assert not any("unverified" in note for note in exported.notes)
    predictions = icuboost.predict("model.icuboost", *NEW_SITE)["prediction"]
    expected = pd.read_csv(f"{name}_predictions.csv")["prediction"]
    assert (predictions - expected).abs().mean() < tolerance * expected.std()


@pytest.mark.parametrize("name", ["verdict", "tune", "sensor"])
def test_other_runs_export(name, cli):
    document = cli("export --json --out model.icuboost", get_run_directory(name)).json
    assert document.keys() >= set(JSON_KEYS["export"])
    settings = icuboost.load_model("model.icuboost").bundle.settings
    assert settings["task"].items() >= read_stored_record(name)["record"]["config"]["task"].items()


def set_library_versions(monkeypatch, **changes):
    stored = read_stored_record("run")["record"]["versions"]
    monkeypatch.setattr(data_check, "get_package_versions", lambda: stored | changes)


@pytest.mark.parametrize("edit", ["label", "row", "site", "input"])
def test_a_run_on_other_data_is_not_exported(edit, monkeypatch):
    set_library_versions(monkeypatch, mlflow="99")
    data = pd.read_csv("measurements.csv")
    if edit == "label":  # preserves the mean
        data.loc[[8, 20], "lact"] = data.loc[[20, 8], "lact"].to_numpy()
    if edit == "input":
        data["hr"] = data["hr"].to_numpy()[::-1]
    data = {"input": data, "label": data, "row": data.drop(index=11), "site": data.replace("West", "East")}[
        edit
    ]
    data.to_csv("measurements.csv", index=False)
    with pytest.raises(icuboost.InputError, match="data have changed"):
        icuboost.export(get_run_directory("run"), out="model.icuboost")


def test_other_predictions_under_other_libraries_only_warn(monkeypatch):
    set_library_versions(monkeypatch, lightgbm="99")
    data = pd.read_csv("measurements.csv")
    data.assign(hr=data["hr"].to_numpy()[::-1]).to_csv("measurements.csv", index=False)
    exported = icuboost.export(get_run_directory("run"), out="model.icuboost")
    assert any("unverified" in note for note in exported.notes)


def test_a_changed_holdout_column_is_detected_without_a_fingerprint(cli, monkeypatch):
    """The held-out patients would enter the exported model."""
    data = pd.read_csv("measurements.csv")
    patient_number = data["patient_id"].str[1:].astype(int)
    data.assign(part=np.where(patient_number % 2, "a", "b")).to_csv("parts.csv", index=False)
    arguments = "evaluation=holdout evaluation.column=part evaluation.test=[b] model=linear_anchor"
    run = cli(f"run --json dataset=table dataset.path=parts.csv {arguments}").json["artifacts"]
    monkeypatch.setattr(data_check, "FINGERPRINT_PREFIX", "other")
    monkeypatch.setattr(data_check, "get_package_versions", lambda: {"icuboost": "99"})
    data.assign(part=np.where(patient_number % 4, "a", "b")).to_csv("parts.csv", index=False)
    with pytest.raises(icuboost.InputError, match="data have changed"):
        icuboost.export(run, out="model.icuboost")
    data.assign(part=np.where(patient_number % 2, "a", "b"), unused=1).to_csv("parts.csv", index=False)
    assert not any("unverified" in note for note in icuboost.export(run, out="model.icuboost").notes)


@pytest.mark.parametrize("name", ["run", "sensor", "sweep"])
def test_a_stored_config_reproduces_its_run(name, cli):
    name = (read_stored_record(name)["record"]["children"] or [name])[-1]
    document = cli("run --json --config", get_run_directory(name) / "config.yaml").json
    assert document.keys() >= set(JSON_KEYS["run"])
    assert_same_scores(document["metrics"], name)
    stored, repeated = (
        read_record(Path(directory)).findings
        for directory in (get_run_directory(name), document["artifacts"])
    )
    assert list(repeated.predictions)[: stored.predictions.shape[1]] == list(stored.predictions)


def test_the_fixtures_need_the_migration(cli):
    document = cli(
        "run --json cleaning.values=convert --config", get_run_directory("run") / "config.yaml"
    ).json
    assert document["metrics"]["mse"] != pytest.approx(
        read_stored_record("run")["findings"]["metrics"]["mse"], rel=1e-3
    )


def test_a_locked_config_detects_its_tuning_patients(cli):
    document = cli("run --json --config", get_run_directory("tune") / "locked.yaml").json
    assert any("tuned on the same patients" in warning for warning in document["warnings"])


@pytest.mark.parametrize("name", ["run", "sweep"])
def test_a_model_file_reproduces_its_predictions(name):
    assert_same_predictions(f"{name}.icuboost", f"{name}_predictions.csv")


def test_a_model_file_reproduces_its_verdict(cli):
    document = cli("adapt run.icuboost dataset=table dataset.path=verdict_site.csv --json").json
    assert document.keys() >= set(JSON_KEYS["verdict"])
    assert [document["recommendation"]] == read_stored_record("verdict")["findings"]["tables"]["verdict"][
        "columns"
    ]["recommendation"]
    assert_same_scores(document["metrics"], "verdict")


def test_a_model_file_still_recognizes_its_training_data():
    """North has implausible labels, which the default cleaning drops."""
    with pytest.raises(icuboost.InputError, match="North"):
        icuboost.adapt("run.icuboost", "dataset=table", "dataset.path=measurements.csv", sites="North")


def test_a_logged_model_reproduces_its_predictions():
    import mlflow.pyfunc

    measurements = pd.read_csv("new_site.csv").rename(columns={"patient_id": "stay_id"}).drop(columns="site")
    predictions = mlflow.pyfunc.load_model("logged_model").predict(measurements)
    np.testing.assert_allclose(
        predictions["prediction"], pd.read_csv("run_predictions.csv")["prediction"], rtol=1e-5
    )
