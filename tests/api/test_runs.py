import pickle
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import icuboost
from icuboost import InputError

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")

TASK = "task=lactate", "task.inputs=[lact,hr,age]"
STUDY = *TASK, "model=linear_anchor"
FILES = "dataset=table dataset.path=measurements.csv dataset.static=stays.csv"


@pytest.fixture(autouse=True)
def skip_stored_figures(monkeypatch):
    monkeypatch.setattr("icuboost.report.figures.render_stored_figures", lambda *_, **__: ())


def test_frame_study_equals_the_command_line(cli, measurements, stays, monkeypatch):
    measurements.to_csv("measurements.csv", index=False)
    stays.to_csv("stays.csv", index=False)
    document = cli(f"run {FILES} gamma=2 compute.cache_gb=0 --json", *STUDY).json
    monkeypatch.setattr(sys, "argv", ["notebook", "--token=secret"])
    result = icuboost.run_experiment(
        *STUDY, "gamma=2", "compute.cache_gb=0", dataset=measurements, static=stays
    )
    assert result.metrics == document["metrics"]
    assert result.conclusions == document["conclusions"]
    stored = pd.read_parquet(Path(document["artifacts"], "row_level", "predictions.parquet"))
    pd.testing.assert_frame_equal(result.predictions, stored)
    assert result.record.command == (
        "icuboost.run_experiment('task=lactate', 'task.inputs=[lact,hr,age]', 'model=linear_anchor', "
        "'gamma=2', 'dataset=table', dataset=DataFrame(...), static=DataFrame(...))"
    )
    comparison = icuboost.compare_runs(document["run_id"], result)
    expected = cli("compare --json", document["run_id"], result.run_id).json
    assert comparison.conclusions == expected["conclusions"] != []
    assert list(comparison.tables) == list(expected["tables"]) != []


@pytest.mark.slow
def test_frame_run_needs_its_frames_to_repeat_and_export(cli, measurements, stays):
    frame = measurements.rename(columns={"lact": "Wert"})
    result = icuboost.run_experiment(*STUDY, "dataset.columns.lact=Wert", dataset=frame, static=stays)
    config = result.directory / "config.yaml"
    assert "patient0" not in config.read_text()
    for command in (f"run --config {config}", "export latest --out model.icuboost"):
        refused = cli(command)
        assert refused.code == 2
        assert "dataset.path was a DataFrame" in refused.err
    with pytest.raises(InputError, match="static=DataFrame"):
        icuboost.run_experiment(config=config, dataset=frame)
    repeated = icuboost.run_experiment(config=config, dataset=frame, static=stays, log=False)
    assert repeated.metrics == result.metrics
    with pytest.raises(InputError, match="data have changed"):
        icuboost.export(result, dataset=frame.assign(hr=frame["hr"] + 1), static=stays, out="model.icuboost")
    icuboost.export(result, dataset=frame, static=stays, out="model.icuboost")

    measurements.to_csv("measurements.csv", index=False)
    stays.to_csv("stays.csv", index=False)
    expected = icuboost.predict("model.icuboost", *FILES.split())
    pd.testing.assert_frame_equal(icuboost.predict("model.icuboost", measurements, static=stays), expected)
    with pytest.raises(InputError, match="already"):
        icuboost.adapt("model.icuboost", dataset=measurements, static=stays, sites="north")
    new_site = measurements.assign(site="west", lact=measurements["lact"] * 1.5)
    verdict = icuboost.adapt(
        "model.icuboost", dataset=new_site, static=stays, option="refit", out="local.icuboost", log=False
    )
    assert (verdict.run_id, verdict.file) == (None, Path("local.icuboost"))
    adapted = icuboost.predict(verdict.file, measurements, static=stays)
    assert (adapted["prediction"] != expected["prediction"]).any()


@pytest.mark.slow
def test_estimator_run_is_reported_but_never_pickled(cli, measurements, tmp_path):
    measurements.to_csv(path := tmp_path / "secret_ward.csv", index=False)
    result = icuboost.run_experiment(*TASK, dataset=path, model=Ridge(alpha=30.0))
    assert result.config["model"]["parameters"]["alpha"] == 30
    page = icuboost.write_report(result).read_text()
    assert "model=Ridge(...)" in page
    assert "secret_ward" not in page
    with pytest.raises(InputError, match="pickle"):
        icuboost.export(result, out="model.icuboost")
    assert "Pass it again" in cli("run --config", result.directory / "config.yaml").err


def test_unlogged_result_has_an_escaped_display_without_rows(measurements, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = measurements.replace({"site": {"north": "<script>north"}})
    result = icuboost.run_experiment(*STUDY, dataset=frame, log=False)
    assert not any(tmp_path.iterdir())
    assert "&lt;script&gt;north" in result._repr_html_()
    assert "<script>" not in result._repr_html_()
    assert f"{result.metrics['mse']:.3g}" in repr(result)
    assert "patient0" not in result._repr_html_() + repr(result) + repr(result.tables)
    assert {"patient_id", "stay_id", "site", "hour", "label", "prediction"} <= set(result.predictions)
    assert {type(figure) for figure in result.figures.values()} == {Figure}
    assert pickle.loads(pickle.dumps(result)).metrics == result.metrics
    with pytest.raises(KeyError, match="Did you mean scores"):
        result.tables["score"]


@pytest.mark.slow
def test_tuning_locks_a_config_for_the_same_frame(measurements, tmp_path):
    locked = tmp_path / "ward7=1.yaml"
    icuboost.tune_model(*STUDY, "evaluation.folds=2", dataset=measurements, trials=1, out=locked, log=False)
    result = icuboost.run_experiment(config=locked, dataset=measurements, log=False)
    assert "ward7" not in icuboost.write_report(result, out=tmp_path / "report.html").read_text()
    assert any("tuned on the same patients" in warning for warning in result.warnings)


@pytest.mark.slow
def test_unlogged_runs_write_nothing_and_need_no_mlflow(measurements, tmp_path):
    measurements.to_csv(tmp_path / "data.csv", index=False)
    (directory := tmp_path / "empty").mkdir()
    script = f"""
import sys
import icuboost
assert "pandas" not in sys.modules
import pandas as pd
sweep = icuboost.run_sweep(*{STUDY}, "gamma=1,4", dataset=pd.read_csv("../data.csv"), log=False)
assert sweep.run_id is None and icuboost.compare_runs(*sweep.runs.values()).conclusions
icuboost.write_report(sweep, out="../report.html")
assert "mlflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=directory, check=True)
    assert not any(directory.iterdir())
    assert "icuboost.run_sweep(" in (tmp_path / "report.html").read_text()


def test_tutorial_runs(workspace):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    namespace = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)), namespace)
    assert namespace["result"].metrics["mse"] < namespace["result"].metrics["constant/mse"]
    assert namespace["hourly"]["prediction"].notna().all()
