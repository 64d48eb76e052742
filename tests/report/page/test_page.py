import re
import shutil
import stat
from pathlib import Path
from xml.etree import ElementTree

import pytest

from icuboost.tracking.store import Store


@pytest.fixture(scope="module")
def run_page(reports, sweep):
    return reports.write_page(sweep["runs"][0])


@pytest.fixture(scope="module")
def sensor_sweep(reports):
    return reports(
        "sweep model=v4,xp task=sao2 dataset.patients=10 model.n_estimators=5 protocol=paper compute.cores=1"
    )


def test_a_classifiers_page_opens_with_the_finding_and_holds_the_runs_numbers(run_page, sweep):
    assert run_page.headings == [
        *("The finding", "The data", "Scores", "Calibration", "Acting on the risks", "Alarm workload"),
        *("What drives the model", "Notes", "Methods", "Reproducing it"),
    ]
    metrics, counts = sweep["runs"][0]["metrics"], sweep["runs"][0]["data"]
    assert (
        "At hospitals left out of training, the model did better than one fixed prediction" in run_page.text
    )
    assert f"the higher risk {100 * metrics['auroc']:.0f} times in 100" in run_page.text
    assert f"rows scored, of {counts['patients'] - 3} patients" in run_page.text  # less the small site's
    assert "groups of fewer than 5 patients are excluded" in run_page.text
    assert "93 stays read" in run_page.text  # those of the withheld site too
    assert "sex female" in run_page.text
    assert "research software" in run_page.text
    assert "Synthetic" not in run_page.all_text
    assert "icuboost sweep gamma=1,4 task=circulatory_failure" in run_page.text


def test_a_sweeps_page_shows_gamma_and_calls_its_best_setting_an_oracle(sweep_page, sweep):
    best = max(sweep["runs"], key=lambda run: run["metrics"]["auprc"])
    assert f"In full: {best['overrides'][0]}" in sweep_page.headings
    assert "picked on the scored data (oracle)" in sweep_page.text
    assert "Score against γ" in sweep_page.text
    assert "How the drivers shift with γ" in sweep_page.text
    assert "γ was 1, 4" in sweep_page.text
    assert Path(sweep_page.path) == Path(sweep["artifacts"]) / "report.html"


@pytest.mark.parametrize("name", ["run_page", "sweep_page"])
def test_a_page_can_be_shared(request, name, reports):
    page = request.getfixturevalue(name)
    for private in ("secret-", "Tinytown", "under 18", "smith", "export", str(reports.directory.parent)):
        assert private not in page.all_text
    assert "dataset.path=PRIVATE" in page.text
    assert "Groups of fewer than 5 patients are not shown." in page.text


def test_site_names_stay_text_in_tables_and_figures(sweep_page):
    assert "<b>" not in sweep_page.html
    assert "<script" not in sweep_page.html
    figure_text = "".join(
        text for svg in sweep_page.figures for text in ElementTree.fromstring(svg).itertext()
    )
    for name in ("MIMIC-III (CV)", "Zürich $x$", "<b>北京"):
        assert name in sweep_page.text
        assert name in figure_text


def test_a_row_level_page_shows_small_groups_and_is_stored_privately(reports, sweep, run_page):
    page = reports.write_page(sweep["runs"][0], "--row-level")
    assert "Tinytown" in page.text
    assert "Confidential" in page.text
    assert Path(page.path).parent.name == "row_level"
    assert stat.S_IMODE(Path(page.path).stat().st_mode) == 0o600
    assert Path(run_page.path).read_text(encoding="utf-8") == run_page.html


def test_a_sensors_readings_show_only_on_request_and_never_go_to_a_remote_store(
    reports, sensor_sweep, monkeypatch
):
    run, uploaded = sensor_sweep["runs"][0], []
    run_directory = Path(run["artifacts"])
    monkeypatch.setattr(Store, "_find_local_artifacts", lambda *_: None)
    monkeypatch.setattr(Store, "get_run_directory", lambda *_: run_directory)
    for method in ("log_artifact", "log_artifacts"):
        monkeypatch.setattr(
            f"mlflow.MlflowClient.{method}", lambda _, run_id, path, *more: uploaded.append(Path(path))
        )

    shared, confidential = reports.write_page(run), reports.write_page(run, "--row-level")
    assert uploaded == [run_directory / "report.html"]
    assert "image/png" not in shared.html
    assert "Under protocol=paper, which is optimistic" in shared.text
    assert "Agreement of predictions and readings" in confidential.text
    assert "Agreement of predictions and readings" not in shared.text
    for warning in ("Synthetic data", "Optimistic"):
        assert warning in shared.text
        assert all(warning in figure for figure in shared.figures)


def test_a_sweep_opens_from_its_directory(reports, sensor_sweep, tmp_path):
    page = reports.write_page({"run_id": sensor_sweep["artifacts"]}, "--out", tmp_path / "page.html")
    assert Path(page.path) == tmp_path / "page.html"
    assert "Paired differences from model=v4" in page.text
    assert sum(heading.startswith("The sensor") for heading in page.headings) == 2
    isolated_copy = shutil.copytree(sensor_sweep["artifacts"], tmp_path / "alone")
    assert reports("report", isolated_copy, f"tracking.uri=sqlite:///{tmp_path}/absent.db") == 2


def test_a_run_without_predictions_warns_and_keeps_the_stored_page(reports, sweep, run_page, tmp_path):
    copy = shutil.copytree(sweep["runs"][0]["artifacts"], tmp_path / "run", ignore=lambda *_: ["row_level"])
    page = reports.write_page({"run_id": copy}, "--out", tmp_path / "page.html")
    assert "not on this machine" in page.text
    assert "Calibration" not in page.headings
    assert (copy / "report.html").read_text(encoding="utf-8") == run_page.html


def test_a_study_has_a_section_for_each_task(reports):
    page = reports.write_page(
        reports(
            "sweep task=lactate,creatinine model=linear_anchor dataset.patients=200 "
            "evaluation=holdout compute.cores=1"
        )
    )
    assert [heading for heading in page.headings if " in " in heading] == [
        "Lactate in 4 h",
        "Creatinine in 24 h",
    ] * 2
    assert page.headings.count("The data") == 2
    assert re.search(r"rows: not in the held-out part", page.text)


def test_a_verdict_opens_with_its_recommendation(reports, sweep):
    reports("export", sweep["runs"][0]["run_id"], "--out", "dr-smith.icuboost")
    verdict = reports(
        "adapt dr-smith.icuboost dataset=synthetic_multisite dataset.patients=900 --site birch",
        "compute.cores=1",
    )
    page = reports.write_page(verdict)
    assert f"The finding {verdict['conclusions'][0]}" in page.text
    assert page.headings[1] == "The options"
    assert "smith" not in page.all_text


def test_invalid_arguments_are_rejected(reports, sweep):
    for arguments in ("--out page.txt", "--out missing/page.html", "gamma=2"):
        assert reports(f"report {sweep['run_id']} {arguments}") == 2
    small_run = reports(
        "run task=sao2 dataset.patients=4 evaluation.folds=2 model.n_estimators=2 compute.cores=1"
    )
    assert reports("report", small_run["run_id"]) == 2
    assert "cannot be judged" in reports.write_page(small_run, "--row-level").text


def test_only_an_earlier_page_is_replaced(reports, sweep, run_page, tmp_path):
    run, existing_report, unrelated_file = (
        sweep["runs"][0],
        shutil.copy(run_page.path, tmp_path),
        tmp_path / "index.html",
    )
    unrelated_file.write_text("<!DOCTYPE html>\n<p>Our ward</p>")
    assert reports("report", run["run_id"], "--out", unrelated_file) == 2
    assert "Our ward" in unrelated_file.read_text()
    assert reports.write_page(run, "--out", existing_report).headings == run_page.headings
