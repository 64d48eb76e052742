import pandas as pd
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.config.expand import parse_experiment
from icuboost.errors import InputError
from tests.support import create_plugin
from tests.table_support import (
    assert_same_data,
    load_table_file,
    simulate_wide_table,
    to_long_table,
    to_static_table,
    write_file,
)

FORMATS = [
    "long.csv",
    "wide.xlsx",
    "wide.parquet",
    "long.parquet",
    "wide.csv.gz",
    "shuffled.csv",
    "german.csv",
]


@pytest.fixture(scope="module")
def settings_by_format(tmp_path_factory):
    """The settings of one cohort in each file format."""
    directory, wide = tmp_path_factory.mktemp("forms"), simulate_wide_table()
    long = to_long_table(wide).sample(frac=1, random_state=1)
    for name in ("wide.csv", "wide.csv.gz"):
        wide.to_csv(directory / name, index=False)
    wide.sample(frac=1, random_state=2).iloc[:, ::-1].to_csv(directory / "shuffled.csv", index=False)
    wide.to_csv(directory / "german.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    wide.to_excel(directory / "wide.xlsx", index=False)
    wide.to_parquet(directory / "wide.parquet")
    long.to_csv(directory / "long.csv", index=False)
    long.to_parquet(directory / "long.parquet", index=False)
    to_static_table(wide).to_csv(directory / "static.csv", index=False)
    return {
        name: {"path": directory / name}
        | ({"static": str(directory / "static.csv")} if "long" in name else {})
        for name in ("wide.csv", *FORMATS)
    }


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_format_gives_the_same_cohort(settings_by_format, file_format):
    assert_same_data(
        load_table_file(**settings_by_format[file_format]), load_table_file(**settings_by_format["wide.csv"])
    )


def test_every_format_gives_the_same_metrics(settings_by_format, cli, monkeypatch, tmp_path):
    results = []
    for name, settings in settings_by_format.items():
        monkeypatch.setenv(
            "ICUBOOST_CACHE_DIR", str(tmp_path / name)
        )  # or the first run's jobs would be reused
        overrides = [f"dataset.{key}={value}" for key, value in settings.items()]
        results.append(
            cli("run task=lactate model=linear_anchor dataset=table compute.cores=1 --json", *overrides).json
        )
    assert results[0]["data"]["rows"] > 50
    assert all(
        (run["data"], run["metrics"]) == (results[0]["data"], results[0]["metrics"]) for run in results
    )


def test_the_columns_of_the_sao2_paper_give_the_simulator_s_task_table(tmp_path):
    simulated = create_plugin("dataset", "synthetic_ventilator", patients=4).load(load_concepts())
    names = ["SaO2m", "O2conc", "GM102B_Volts", "CO2xPower", "O2xPress", "O2xPressplusPEEP", "O2diffxPower"]
    parts = []
    for name in names:
        series = simulated.series[name.lower().replace("sao2m", "sao2")]
        stays = simulated.stays.take(series.stay)
        columns = {
            "patient_id": stays["stay_id"],
            "LocalTime": series.second // 3600,
            "Svoris": stays["weight"],
        }
        parts.append(pd.DataFrame(columns | {name: series.value}))
    pd.concat(parts).to_csv(tmp_path / "paper.csv", index=False)
    assert_same_data(
        load_table_file(tmp_path / "paper.csv"), load_table_file(tmp_path / "paper.csv", mapping="sao2_paper")
    )
    task = create_plugin("task", "sao2")
    table = task.build(load_table_file(tmp_path / "paper.csv", mapping="sao2_paper"))
    pd.testing.assert_frame_equal(table.features, task.build(simulated).features)
    assert table.recipe.uptake_signal == "o2diffxpower"


@pytest.mark.parametrize(
    "settings",
    [
        {"path": None},
        {"encoding": "utf-9"},
        {"timezone": "Zurich"},
        {"decimal": "dot"},
        {"mapping": "absent.yaml"},
    ],
)
def test_invalid_settings_are_rejected_before_reading(settings):
    with pytest.raises(InputError, match=rf"dataset\.{next(iter(settings))}"):
        create_plugin("dataset", "table", **{"path": "data.csv"} | settings)


@pytest.mark.parametrize(
    "text",
    [
        "patient_id,hour,hr,AKI Label\n1,0,80,0\n1,1,90,1\n",
        "patient_id,hour,variable,value\n1,0,hr,80\n1,0,AKI Label,0\n1,1,AKI Label,1\n",
    ],
)
def test_task_label_alone_names_an_hourly_label(tmp_path, text):
    path = write_file(tmp_path, text)
    experiment = parse_experiment(
        ["task=outcome", "task.label='AKI Label'", "dataset=table", f"dataset.path={path}"]
    )
    table = experiment.task.build(experiment.dataset.load(load_concepts()))
    assert list(table.label) == [0, 1]
    assert [concept.name for concept in table.recipe.concepts] == ["hr"]


def test_label_concept_is_excluded_from_features_case_insensitively(tmp_path):
    cohort = load_table_file(
        write_file(tmp_path, "patient_id,hour,hr,Lact\n1,0,80,1\n1,1,90,2.5\n"), task_label="Lact"
    )
    table = create_plugin("task", "outcome", label="Lact").build(cohort)
    assert [concept.name for concept in table.recipe.concepts] == ["hr"]
