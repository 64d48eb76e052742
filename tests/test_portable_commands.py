"""export, predict and adapt, as a user runs them."""

import json
import shutil
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest

import icuboost
from icuboost.bundle.file import write_bundle
from icuboost.cohort.concepts import load_concepts
from icuboost.plugins.datasets.synthetic_multisite import SyntheticMultisite
from icuboost.tracking.config_file import read_config
from icuboost.tracking.run_directory import read_record
from tests.ground_truth import GroundTruthDataset, fit_external_model

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")

FORMAT_1 = Path(__file__).parent / "bundle" / "formats" / "1"
LINEAR = "model=linear_anchor task.inputs=[lact,age] dataset.patients=200"
TARGET_DATASET = "dataset=synthetic_multisite dataset.patients=300 dataset.seed=9"


@pytest.fixture(autouse=True)
def skip_stored_figures(monkeypatch, request):
    if "figures" not in request.node.name:
        monkeypatch.setattr("icuboost.report.figures.render_stored_figures", lambda *_, **__: ())


@pytest.fixture
def model(workspace):
    return shutil.copy(FORMAT_1 / "anchor_boosting.icuboost", "model.icuboost")


@pytest.fixture(scope="module")
def sites():
    return SyntheticMultisite(patients=300, seed=9).load(load_concepts()).stays["site"].value_counts().index


def get_input_error(result):
    assert result.code == 2, result.err
    return result.err


def test_export_fits_what_the_run_fitted_and_refuses_changed_data(cli):
    run = cli(f"run {LINEAR} gamma=4 evaluation=holdout --json").json
    exported = cli("export latest --out model.icuboost --json").json
    assert (exported["run_id"], exported["gammas"]) == (run["run_id"], [4])
    assert (
        cli("predict model.icuboost dataset=synthetic_multisite dataset.patients=200 --out p.parquet").code
        == 0
    )
    scored = read_record(Path(run["artifacts"])).findings.predictions.astype({"stay_id": "str"})
    merged = scored.merge(pd.read_parquet("p.parquet"), on=["stay_id", "hour"], validate="1:1")
    assert len(merged) == len(scored)
    np.testing.assert_allclose(merged["prediction_x"], merged["prediction_y"], rtol=1e-6)

    before = Path("model.icuboost").read_bytes()
    assert "data have changed" in get_input_error(cli("export latest dataset.seed=1 --out model.icuboost"))
    assert "fixed by the run's config" in get_input_error(
        cli("export latest model.l1_ratio=1 --out model.icuboost")
    )
    assert Path("model.icuboost").read_bytes() == before
    listed = cli("export latest gamma=1,2,4,...,8 --out model.icuboost --json").json
    assert (listed["gammas"], listed["gamma"]) == ([1, 2, 4, 8], 4)


def test_a_sweep_exports_all_gammas_with_the_default_of_nested_selection(cli):
    """Choosing over all sites by leaving each out is what the sweep's own overall scores do."""
    nested = "evaluation.select=mean evaluation.evaluation_only=[]"
    sweep = cli(f"sweep {LINEAR} gamma=0.01,3,1000 {nested} --json").json
    exported = cli("export latest --out model.icuboost --json").json
    assert exported["gammas"] == [0.01, 3, 1000]
    assert "least mean loss" in exported["notes"][0]
    assert (
        exported["gamma"] == exported["gammas"][np.argmin([run["metrics"]["mse"] for run in sweep["runs"]])]
    )
    assert cli(f"export {sweep['runs'][2]['run_id']} --out model.icuboost --json").json["gammas"] == [1000]


def test_a_sweep_of_other_settings_names_its_runs_and_a_tuned_run_exports_what_it_locked(cli):
    cli(f"sweep {LINEAR} model.l1_ratio=0,1 evaluation=holdout")
    assert "model.l1_ratio=0" in get_input_error(cli("export latest --out model.icuboost"))
    tuned = cli(
        f"tune {LINEAR} model.lambda_ratio=0.01 evaluation=holdout --trials 4 --out locked.yaml --json"
    ).json
    assert cli("export latest --out model.icuboost --json").json["run_id"] == tuned["run_id"]
    assert (
        icuboost.load_model("model.icuboost").bundle.settings["model"]
        == read_config(Path("locked.yaml"))["model"]
    )


def test_adapt_rejects_a_site_that_was_used_for_tuning(cli):
    data = "dataset=synthetic_multisite dataset.patients=900"
    settings = f"{data} model=linear_anchor task.inputs=[lact,age] evaluation=loeo evaluation.targets=alder"
    for command, code in (("run", 0), ("tune --trials 1", 2)):
        assert cli(f"{command} {settings}").code == 0
        assert cli(f"export latest --out {code}.icuboost").code == 0
        result = cli(f"adapt {code}.icuboost {data} --site paediatric")
        assert (result.code, "has learnt from" in result.err) == (code, bool(code))


def test_a_file_converts_to_lightgbm_and_to_a_registered_model(cli, model, workspace):
    measurements = pd.read_csv(FORMAT_1 / "measurements.csv")
    loaded_model = icuboost.load_model(model, gamma=4)
    expected = loaded_model.predict(measurements)
    assert cli(f"export {model} gamma=4 --format lightgbm --out model.txt").code == 0
    native_prediction = lightgbm.Booster(model_file="model.txt").predict(loaded_model.features(measurements))
    np.testing.assert_allclose(native_prediction, expected["prediction"])

    uris = [
        cli(f"export {model} {flags} --json").json["model_uri"]
        for flags in ("--log", "--register lactate", "--register lactate")
    ]
    assert uris[1:] == ["models:/lactate/1", "models:/lactate/2"]
    mlflow.set_tracking_uri(f"sqlite:///{workspace}/mlruns/mlflow.db")
    try:
        logged, registered = map(mlflow.pyfunc.load_model, uris[:2])
    finally:
        mlflow.set_tracking_uri(None)
    pd.testing.assert_frame_equal(
        logged.predict(measurements), icuboost.load_model(model).predict(measurements)
    )
    converted = measurements.assign(lact=measurements["lact"] * 9.008)
    actual = registered.predict(converted, params={"gamma": 4.0, "units": ["lact=mg/dL"]})
    pd.testing.assert_frame_equal(actual, expected)
    assert not [
        file for file in (workspace / "mlruns").rglob("*") if file.suffix == ".pkl" or "example" in file.name
    ]


def test_predict_writes_what_python_returns(cli, model, sites):
    for _ in range(2):
        document = cli(f"predict {model} {TARGET_DATASET} gamma=4 --site {sites[0]} --out p.csv --json").json
    returned = icuboost.predict(model, *TARGET_DATASET.split(), "gamma=4", sites=sites[0])
    pd.testing.assert_frame_equal(pd.read_csv("p.csv", dtype={"stay_id": "str"}), returned)
    assert document["metrics"] == {"rows": len(returned), "stays": returned["stay_id"].nunique()}
    assert any(note.startswith("Synthetic origin") for note in document["notes"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model.icuboost --out p.csv", "dataset is required"),
        (f"predict model.icuboost {TARGET_DATASET} gamma=2 --out p.csv", "It holds: 1, 4."),
        (f"predict model.icuboost {TARGET_DATASET} cohort.min_hours=5 --out p.csv", "cannot be set here"),
        (f"predict model.icuboost {TARGET_DATASET} --out data.csv", "not a previous output"),
        (f"predict data.csv {TARGET_DATASET} --out p.csv", "not an icuboost model"),
        (
            f"adapt model.icuboost {TARGET_DATASET} --out ./model.icuboost",
            "the model that this command reads",
        ),
        (f"adapt model.icuboost {TARGET_DATASET} --out data.csv", "not a previous output"),
        (f"adapt model.icuboost {TARGET_DATASET}", "A verdict is for one site"),
        (f"adapt model.icuboost {TARGET_DATASET} --site nowhere", "--site cannot be"),
        (f"adapt model.icuboost {TARGET_DATASET} --option refitted", "Did you mean refit?"),
        (f"adapt model.icuboost {TARGET_DATASET} task.horizon_hours=1", "fixed by the model file"),
        ("export model.icuboost", "needs a destination"),
        ("export other.icuboost --log", "no file or directory"),
        ("export model.icuboost --out model.icuboost", "the model that this command reads"),
        ("export model.icuboost --format xgboost --out model.json", "no xgboost form"),
        ("export model.icuboost --register a/b", "--register must be"),
    ],
)
def test_wrong_input_is_explained_and_destroys_nothing(cli, model, workspace, command, message):
    Path("data.csv").write_text("stay_id,hour,lact\n1,0,2\n")
    before = {file: file.read_bytes() for file in workspace.glob("*.*")}
    assert message in get_input_error(cli(command))
    assert {file: file.read_bytes() for file in workspace.glob("*.*")} == before


def test_adapt_stores_a_verdict_with_figures_and_a_model(cli, model, sites):
    command = f"adapt {model} {TARGET_DATASET} --site {sites[0]} --site {sites[1]} --out local.icuboost"
    document = cli(f"{command} --json").json
    record = read_record(Path(document["artifacts"]))
    assert (record.kind, record.findings.conclusions) == ("adapt", document["conclusions"])
    assert document["conclusions"][0].startswith("Verdict for")
    assert any(text.startswith("Extrapolation") for text in document["conclusions"])
    assert {"options", "local_curve", "compatibility"} <= {
        file.stem for file in record.folder.glob("figures/*")
    }
    # The source model has three trees and underfits, so another strategy must score better.
    adapted = icuboost.load_model("local.icuboost").bundle
    assert adapted.history[-1].method == document["recommendation"] != "source_only"
    assert document["metrics"]["mse"] == document["metrics"][f"{document['recommendation']}/mse"]
    assert cli("export latest --out copy.icuboost").code == 0
    assert Path("copy.icuboost").read_bytes() == Path("local.icuboost").read_bytes()


def test_adapt_reuses_its_jobs_and_writes_the_option_that_is_asked_for(cli, model, sites):
    command = f"adapt {model} {TARGET_DATASET} --site {sites[0]} --out local.icuboost --json"
    first, second = cli(command), cli(f"{command} --option recalibrate_intercept")
    assert "finished jobs; 0 to run" in second.err
    assert second.json["metrics"] == first.json["metrics"]
    assert icuboost.load_model("local.icuboost").bundle.history[-1].method == "recalibrate_intercept"


@pytest.mark.parametrize("events", [0, 1])
def test_15_patients_get_no_verdict_and_no_model(cli, monkeypatch, events):
    write_bundle(
        fit_external_model("model=linear_anchor", 0, patients=200, event_above=2.0), Path("model.icuboost")
    )
    local = GroundTruthDataset(15, (0, 1), event_above=2.0 if events else 99)
    monkeypatch.setattr(SyntheticMultisite, "load", lambda _, concepts: local.load(concepts))
    document = cli("adapt model.icuboost dataset=synthetic_multisite --out local.icuboost --json").json
    assert (document["recommendation"], document["file"]) == ("too_few", None)
    assert "too few patients or events to tell" in document["conclusions"][0]
    assert ("log_loss" in document["metrics"]) == bool(events)
    assert not Path("local.icuboost").exists()
    assert "has no model" in get_input_error(cli("export latest --out local.icuboost"))


def test_two_tables_without_site_names_count_as_different_sites(cli, workspace):
    for name, seed in (("ward_7", 0), ("elsewhere", 1)):
        rng = np.random.default_rng(seed)
        columns = {"stay_id": np.repeat(np.arange(30), 6), "hour": np.tile(np.arange(6), 30)}
        pd.DataFrame(columns | {"lact": rng.uniform(1, 3, 180)}).to_csv(f"{name}.csv", index=False)
    cli("run model=linear_anchor evaluation=grouped_cv dataset=table", f"dataset.path={workspace}/ward_7.csv")
    Path("ward_7.csv").rename("moved.csv")
    assert cli("export latest dataset.path=moved.csv --out model.icuboost").code == 0
    assert "ward_7" not in Path("model.icuboost").read_text()
    assert "has learnt from" in get_input_error(
        cli("adapt model.icuboost dataset=table dataset.path=moved.csv")
    )
    document = cli("adapt model.icuboost dataset=table dataset.path=elsewhere.csv --json").json
    assert document["warnings"] == []
    assert document["conclusions"][0].startswith("Verdict for this site, from 30 patients")


def test_a_sensor_gets_a_verdict(workspace):
    verdict = icuboost.adapt(
        FORMAT_1 / "v4.icuboost", "dataset=synthetic_ventilator", "dataset.seed=3", "dataset.patients=24"
    )
    options = set(verdict.record.findings.tables["options"].frame["option"])
    assert options == {"source_only", "recalibrate_intercept", "recalibrate_slope", "target_only"}
    assert verdict.record.command.endswith("'dataset.seed=3', 'dataset.patients=24')")
    assert "persistence/mape_macro" in verdict.record.findings.metrics


@pytest.mark.slow
def test_a_creatinine_model_transfers_from_hospital_a_to_hospital_b(cli, open_data, workspace, monkeypatch):
    for site in "AB":
        (workspace / site).mkdir()
        shutil.copy(open_data / "challenge-2019" / f"training_set{site}.tar.gz", workspace / site)
    assert cli("run task=creatinine dataset=physionet2019 dataset.path=A model.n_estimators=100").code == 0
    assert cli("export latest --out B/model.icuboost").code == 0
    assert "has learnt from the patients of A" in get_input_error(
        cli("adapt B/model.icuboost dataset=physionet2019 dataset.path=A")
    )
    monkeypatch.chdir("B")
    data = "model.icuboost dataset=physionet2019 dataset.path=."
    assert cli(f"predict {data} --out p.parquet --json").json["metrics"] == {"rows": 761_995, "stays": 20_000}
    verdict = cli(f"adapt {data} --json").json
    assert (verdict["data"]["rows"], verdict["data"]["patients"]) == (16_197, 10_671)
    assert verdict["metrics"]["mse"] < verdict["metrics"]["constant/mse"]
    assert json.loads(Path(verdict["file"]).read_bytes())["version"] == 2
