"""A run directory's shareable files, and its damaged ones."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from icuboost.errors import InputError
from icuboost.results import Counts, Record, Result, Table
from icuboost.tracking.run_directory import get_shareable_record, read_record, write_record
from tests.store_support import FIXTURES_DIRECTORY, RUN_IDS

SWEEP = "sweep task=outcome task.label=los model=linear_anchor dataset=table compute.cores=1 --json"
RUN = SWEEP.replace("sweep", "run")


def write_stays(path, small_site_count):
    """Two sites of 15 patients, and some of a single patient."""
    sites = ["A", "B"] * 15 + [f"Tinytown{index or ''}" for index in range(small_site_count)]
    rng, stays = np.random.default_rng(0), pd.DataFrame({"patient_id": range(len(sites)), "site": sites})
    stays["hr"], stays["los"] = rng.uniform(60, 120, len(sites)), rng.uniform(1, 3, len(sites))
    pd.concat([stays.assign(hour=0), stays.assign(hour=30)]).to_csv(path, index=False)


def read_shareable_text(directory):
    files = [path for path in Path(directory).rglob("*") if "row_level" not in path.parts]
    return "".join(path.read_text("utf-8") for path in files if path.suffix in (".json", ".csv", ".html"))


@pytest.mark.parametrize("swept", ["gamma=1,4", pytest.param("model.l1_ratio=0,1", marks=pytest.mark.slow)])
def test_a_sweep_redacts_a_one_patient_site_and_keeps_the_full_record(cli, swept):
    write_stays("smith.csv", 1)
    sweep = cli(f"{SWEEP} dataset.path=smith.csv {swept}").json
    assert cli("report", sweep["run_id"]).code == 0
    for run in (sweep, *sweep["runs"]):
        text = read_shareable_text(run["artifacts"])
        assert "Tinytown" not in text
        assert "smith" not in text
        assert "patients are excluded" in text
        assert read_record(Path(run["artifacts"])).findings.metrics == run["metrics"]

    run = sweep["runs"][0]
    directory, full = Path(run["artifacts"]), run["metrics"]
    shared = get_shareable_record(read_record(directory)).findings.metrics
    assert 3 * full["mse"] - full["env/A/mse"] - full["env/B/mse"] == pytest.approx(full["env/Tinytown/mse"])
    assert 2 * shared["mse"] == pytest.approx(full["env/A/mse"] + full["env/B/mse"])
    assert "Tinytown" in (directory / "row_level/tables/scores.csv").read_text("utf-8")

    tables = Path(sweep["artifacts"]) / "tables"
    compared = pd.read_csv(tables / ("gamma_curve.csv" if "gamma" in swept else "comparison.csv"))
    value = compared.groupby("group")["value"].first()
    assert value["(overall)"] == pytest.approx(shared["mse"])
    assert pd.read_csv(tables / "runs.csv")["model"][0] == pytest.approx(shared["mse"])

    copy = shutil.copytree(directory, "copy", ignore=lambda *_: ["row_level"])
    assert read_record(Path(copy)).findings.metrics == shared
    assert read_record(Path(copy)).config == read_record(directory).config
    assert cli("report", copy).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("swept", ["gamma=1,4", "model.l1_ratio=0,1"])
def test_a_sweep_over_files_with_many_small_sites_redacts_file_and_site_names(cli, swept):
    write_stays("smith5.csv", 5)
    write_stays("smith6.csv", 6)
    sweep = cli(f"{SWEEP} dataset.path=smith5.csv,smith6.csv {swept}").json
    assert cli("report", sweep["run_id"]).code == 0
    directory = Path(sweep["artifacts"])
    text = read_shareable_text(directory) + str(list((directory / "tables").rglob("*")))
    assert "Tinytown" not in text
    assert "smith" not in text
    assert pd.read_csv(directory / "tables/runs.csv")["model"].tolist() == pytest.approx(
        [run["metrics"]["mse"] for run in sweep["runs"]]
    )
    worst_group_pattern = r"does worst at \w+, where it [a-z ]+ a constant: MSE \S+"
    child_text = "".join(read_shareable_text(run["artifacts"]) for run in sweep["runs"])
    assert (
        set()
        < set(re.findall(worst_group_pattern, (directory / "record.json").read_text()))
        <= set(re.findall(worst_group_pattern, child_text))
    )
    copy = shutil.copytree(directory.parents[1], "copy", ignore=lambda *_: ["row_level", "report.html"])
    assert cli("report", Path(copy, sweep["run_id"], "artifacts")).code == 0


def test_the_terminal_and_the_page_warn_that_their_scores_differ(cli):
    write_stays("stays.csv", 1)
    output = cli(f"{RUN} dataset.path=stays.csv")
    directory = Path(output.json["artifacts"])
    shared, full = get_shareable_record(read_record(directory)).findings.metrics, output.json["metrics"]
    assert f"MSE {shared['mse']:.4f} instead of {full['mse']:.4f}" in output.err
    assert cli("report", "latest").code == 0
    page = (directory / "report.html").read_text("utf-8")
    assert page.index("These scores differ from") < page.index("MSE of the model")
    assert "the rows of small groups: withheld" in page


@pytest.mark.parametrize(
    "evaluation",
    [
        "evaluation=loeo",  # patient 0 has a stay at each site
        "evaluation=loeo evaluation.targets=[A]",
        "evaluation=holdout evaluation.column=year evaluation.test=[2021]",  # the last stay has no year
    ],
)
def test_the_training_mean_does_not_reveal_a_stay_that_training_omits(cli, evaluation):
    stays = pd.DataFrame(
        {"stay_id": range(31), "patient_id": [*range(30), 0], "site": ["A", "B"] * 15 + ["B"]}
    )
    rng = np.random.default_rng(0)
    stays["hr"], stays["los"] = rng.uniform(60, 120, 31), [*rng.uniform(1, 3, 30), 77.0]
    stays["year"] = [2021, 2020] * 15 + [None]
    pd.concat([stays.assign(hour=0), stays.assign(hour=30)]).to_csv("stays.csv", index=False)
    run = cli(f"{RUN} dataset.path=stays.csv dataset.patient_ids=global {evaluation}").json
    full = read_record(Path(run["artifacts"]))

    def is_revealed(findings):
        """A's constant is the mean of B without the last stay. Its MSE gives its distance from A's mean."""
        cohort = findings.tables["cohort"].frame.set_index("site")
        mse = findings.metrics.get("env/A/constant/mse", findings.metrics["constant/mse"])
        distance = np.sqrt(mse - cohort["label_sd"]["A"] ** 2 * 14 / 15) * np.array([-1, 1])
        return np.isclose(
            16 * cohort["label_mean"]["B"] - 15 * (cohort["label_mean"]["A"] + distance), 77
        ).any()

    assert is_revealed(full.findings)
    assert not is_revealed(get_shareable_record(full).findings)


@pytest.fixture
def run_directory(tmp_path):
    names = ["stay_id", "patient_id", "environment", "hour", "label", "group", "prediction"]
    rows = pd.DataFrame(dict.fromkeys(names, range(9)))
    tables = {"onsets": Table("", rows, row_level=True), "folds": Table("", pd.DataFrame({"fold": [1]}))}
    result = Result(counts=Counts(9, 9, 1), headline="mse", predictions=rows, tables=tables)
    write_record(Record(kind="run", title="", findings=result, config={}, command="", versions={}), tmp_path)
    assert read_record(tmp_path).findings.predictions.equals(rows)
    return tmp_path


@pytest.mark.parametrize(
    "name",
    [
        "record.json",
        "row_level/full_record.json",
        "row_level/predictions.parquet",
        "row_level/onsets.parquet",
    ],
)
@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format": "1"}', b"\xff\xfe{", "truncated"])
def test_a_damaged_or_missing_file_is_named_with_a_remedy(run_directory, name, content):
    path = run_directory / name
    if content is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:100] if content == "truncated" else content)
    with pytest.raises(InputError, match=rf"{path.name}.*repeat the run"):
        read_record(run_directory)


@pytest.mark.parametrize("row_count", [0, 8])
def test_predictions_of_other_rows_are_refused(run_directory, row_count):
    path = run_directory / "row_level/predictions.parquet"
    pd.read_parquet(path).head(row_count).to_parquet(path)
    with pytest.raises(InputError, match=f"predictions.parquet is damaged .it has {row_count} rows"):
        read_record(run_directory)


@pytest.mark.parametrize(
    ("section", "entry"),
    [
        *(("findings", entry) for entry in ({"metrics": []}, {"notes": 5}, {"counts": {"rows": 1}})),
        ("findings", {"tables": {"scores": {"title": "", "row_level": 0, "in_terminal": 0, "columns": {}}}}),
        *(("record", entry) for entry in ({"config": None}, {"unknown": 1}, {"children": ["a"]})),
    ],
)
def test_a_record_with_an_invalid_schema_is_refused(run_directory, section, entry):
    path = run_directory / "row_level/full_record.json"
    document = json.loads(path.read_bytes())
    document[section] |= entry
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="is damaged"):
        read_record(run_directory)


@pytest.fixture
def released_run(workspace):
    return shutil.copytree(FIXTURES_DIRECTORY / "runs" / RUN_IDS["run"] / "artifacts", workspace / "run")


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("findings", "headline", "unknown"),
        ("findings", "headline", "auroc"),  # a metric that this run did not compute
        ("record", "command", "icuboost run 'unclosed"),
        ("record", "command", "icuboost.run('unclosed'"),
    ],
)
def test_report_refuses_an_invalid_headline_or_command(cli, released_run, section, key, value):
    path = released_run / "record.json"
    document = json.loads(path.read_bytes())
    document[section][key] = value
    path.write_text(json.dumps(document))
    result = cli("report", released_run)
    assert result.code == 2
    assert f"record.json is damaged (its {key} " in " ".join(result.err.split())


@pytest.mark.parametrize("column", ["baseline/constant", "baseline/persistence"])
def test_report_refuses_predictions_without_a_baseline_column(cli, released_run, column):
    path = released_run / "row_level/predictions.parquet"
    pd.read_parquet(path).drop(columns=column).to_parquet(path)
    result = cli("report", released_run)
    assert result.code == 2
    assert f"predictions.parquet is damaged (it lacks the columns {column})" in " ".join(result.err.split())


def test_a_run_with_an_undefined_headline_metric_opens(released_run):
    path = released_run / "record.json"
    document = json.loads(path.read_bytes())
    del document["findings"]["metrics"]["mse"]
    path.write_text(json.dumps(document))
    assert read_record(released_run).findings.headline == "mse"
