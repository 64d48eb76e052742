import numpy as np
import pandas as pd
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.config.expand import compose_default_tasks
from icuboost.workflows.check import check_cohort
from tests.cohort_support import PAPER_CLEANING
from tests.support import create_plugin
from tests.table_support import load_table_file, simulate_wide_table


def check_with_default_tasks(cohort):
    return check_cohort(cohort, compose_default_tasks())


def simulate_valid_table(seed=0):
    frame, random = simulate_wide_table(seed=seed), np.random.default_rng(seed)
    distributions = {
        "crea": (1.2, 0.2),
        "fio2": (45, 6),
        "sao2": (95, 1),
        "spo2": (96, 1),
        "glu": (135, 20),
        "map": (75, 6),
    }
    frame["urine"] /= 10
    return frame.assign(
        **{
            name: random.normal(*parameters, len(frame)).round(1)
            for name, parameters in distributions.items()
        }
    )


def check_frame(directory, frame):
    frame.to_parquet(directory / "data.parquet")
    return check_with_default_tasks(load_table_file(directory / "data.parquet"))


def test_valid_data_are_described_and_not_flagged(tmp_path):
    frame = simulate_valid_table()
    findings = check_frame(tmp_path, frame)
    assert findings.tables["flags"].frame.empty
    assert findings.conclusions[-1] == "Nothing is flagged."
    spans = frame.groupby(["site", "patient_id"])["time"].agg(np.ptp) / pd.Timedelta(hours=1)
    sizes = findings.tables["environments"].frame
    assert list(sizes["hours"]) == list((np.ceil(spans) + 1).groupby("site").sum())
    assert list(sizes["patients"]) == [10, 10, 10]
    lactate = findings.tables["concepts"].frame.set_index("concept").loc["lact"]
    assert list(lactate[["values", "min", "median", "max"]]) == list(
        frame["lact"].agg(["count", "min", "median", "max"])
    )


def test_label_counts_are_those_of_a_run(tmp_path):
    tasks = check_frame(tmp_path, simulate_valid_table()).tables["tasks"].frame.set_index("task")
    cohort = load_table_file(tmp_path / "data.parquet")
    for name in ("lactate", "sao2", "outcome task.label=death"):
        table = create_plugin("task", name.split()[0]).build(cohort)
        assert (tasks["supported"][name], tasks["rows"][name]) == (True, len(table))
    assert tasks["prevalence"][name] == table.label.mean()
    assert "task.rule" in tasks["obstacle"]["kidney_failure"]


@pytest.mark.parametrize(
    ("concept", "change", "kind", "expected_text"),
    [
        ("crea", lambda values: values * 88.4, "unit", "The likely unit is µmol/L"),
        ("fio2", lambda values: values / 100, "unit", "The likely unit is fraction"),
        ("sao2", lambda values: values / 100, "unit", "The likely unit is fraction"),
        ("lact", lambda values: values * 9.008, "scale", "The likely unit is mg/dL"),
        ("glu", lambda values: values / 18.016, "unit", "The likely unit is mmol/L"),
        ("map", lambda values: values / 7.5, "unit", "The likely unit is kPa"),
        ("fio2", lambda values: values.mask(values.index % 4 == 1, values / 100), "range", "25% at Kaunas"),
        ("map", lambda values: values * np.nan, "absent", "never or hardly"),
        ("sao2", lambda values: values.mask(values.index % 5 == 0, 68), "venous", "partly venous"),
    ],
)
def test_a_fault_at_one_site_is_flagged_there_alone(tmp_path, concept, change, kind, expected_text):
    frame = simulate_valid_table()
    frame[concept] = frame[concept].mask(frame["site"] == "Kaunas", change(frame[concept]))
    findings = check_frame(tmp_path, frame)
    (flag,) = findings.tables["flags"].frame.itertuples()
    assert (flag.kind, flag.concept, flag.sites, flag.stops_run) == (
        kind,
        concept,
        ("Kaunas",),
        kind in ("unit", "scale"),
    )
    assert expected_text in findings.conclusions[1]


def test_a_plausible_wrong_unit_stops_a_run_unless_listed_in_units_checked(cli):
    frame = simulate_valid_table()
    frame.assign(lact=frame["lact"] * np.where(frame["site"] == "Kaunas", 9.008, 1)).to_parquet(
        "data.parquet"
    )
    run = "run model=linear_anchor dataset=table dataset.path=data.parquet"
    result = cli(run)
    assert result.code == 2
    assert "mg/dL" in result.err
    assert cli(run, "cohort.units_checked=[lact]").code == 0


def test_a_unit_of_one_site_that_is_declared_for_all(tmp_path):
    frame, path = simulate_valid_table(), tmp_path / "data.parquet"
    frame.assign(crea=frame["crea"] * np.where(frame["site"] == "Kaunas", 88.4, 1)).to_parquet(path)
    assert "Declare it by site" in load_table_file(path, units={"crea": "umol/L"}).unit_problems["crea"]
    assert not load_table_file(path, units={"crea": {"Kaunas": "umol/L"}}).unit_problems


def test_true_hypoxaemia_is_not_called_venous(tmp_path):
    frame = simulate_valid_table()
    frame.loc[frame["site"] == "Kaunas", ["sao2", "spo2"]] -= 20
    assert check_frame(tmp_path, frame).tables["flags"].frame.empty


def test_rows_that_were_exported_twice(tmp_path):
    findings = check_frame(tmp_path, pd.concat([simulate_valid_table()] * 2))
    assert "dropped as duplicates" in findings.conclusions[1]
    dataset = create_plugin("dataset", "table", path=str(tmp_path / "data.parquet"))
    flags = check_with_default_tasks(dataset.load(load_concepts({}, PAPER_CLEANING))).tables["flags"].frame
    assert flags[["kind", "concept"]].to_numpy().tolist() == [["repeats", "urine"]]


def test_paediatric_values_are_not_flagged_as_unit_errors():
    findings = check_with_default_tasks(create_plugin("dataset", "synthetic_multisite").load(load_concepts()))
    assert set(findings.tables["flags"].frame["kind"]) <= {"absent"}


def test_check_describes_what_a_run_refuses(cli, workspace):
    simulate_valid_table().eval("crea = crea * 88.4").to_csv("data.csv", index=False)
    run = cli("run task=creatinine dataset=table dataset.path=data.csv")
    assert run.code == 2
    assert "µmol/L" in run.err
    document = cli("check dataset=table dataset.path=data.csv --json").json
    tasks = {row["task"]: row for row in document["tables"]["tasks"]}
    assert (tasks["creatinine"]["supported"], tasks["lactate"]["supported"]) == (False, True)
    assert (document["metrics"]["unit_errors"], document["metrics"]["patients"]) == (1, 30)
    assert (
        "Nothing is flagged" in cli("check dataset=table dataset.path=data.csv dataset.units.crea=umol/L").out
    )


@pytest.mark.slow
def test_the_known_faults_of_the_2019_challenge(open_data):
    cohort = create_plugin("dataset", "physionet2019", path=str(open_data / "challenge-2019")).load(
        load_concepts()
    )
    flags = check_with_default_tasks(cohort).tables["flags"].frame
    flag_keys = {(flag.kind, flag.concept, *flag.sites) for flag in flags.itertuples()}
    assert ("absent", "etco2", "A") in flag_keys
    # In the raw files, the median troponin is 4.3 at A and 0.22 at B.
    assert {flag for flag in flag_keys if flag[0] != "absent"} == {
        ("venous", "sao2", "A"),
        ("scale", "tri", "A"),
    }
