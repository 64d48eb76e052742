"""The built-in plugins satisfy the plugin contracts."""

import pytest

from icuboost.plugins import registry
from icuboost.testing import check_plugin
from tests.sources import test_meds, test_ricu

SMALL = "dataset.patients=200"
FEW_INPUTS = f"{SMALL} task.inputs=[age,lact,map,hr]"
BINARY = f"task=circulatory_failure {FEW_INPUTS}"
TREES = "model.n_estimators=8"
SENSOR = f"task=sao2 dataset.patients=9 {TREES}"
CASES = {
    "dataset": {
        "synthetic_multisite": ["dataset.patients=60 concepts.hr.high=250"],
        "synthetic_ventilator": ["dataset.patients=3"],
    },
    "task": {
        "sao2": ["dataset.patients=6"],
        "lactate": [SMALL],
        "creatinine": [SMALL],
        "outcome": [SMALL],
        "circulatory_failure": [SMALL],
        "kidney_failure": [SMALL],
    },
    "anchor": {name: [FEW_INPUTS] for name in ("none", "environment", "patient", "metadata", "icd")}
    | {"columns": [f"{FEW_INPUTS} anchor.columns=[site,age]"]},
    "model": {name: [SENSOR] for name in ("x0", "xp", "v4", "v5")}
    | {
        name: [f"{FEW_INPUTS} {TREES}", f"{BINARY} {TREES}"]
        for name in ("anchor_boosting", "lightgbm", "xgboost")
    }
    | {"linear_anchor": [FEW_INPUTS, BINARY], "logistic": [BINARY]},
    "evaluation": {
        "grouped_cv": [FEW_INPUTS, BINARY],
        "holdout": [FEW_INPUTS],
        "loeo": [FEW_INPUTS],
        "regime": [f"{FEW_INPUTS} evaluation.seeds=2 evaluation.targets=[alder] evaluation.patients=[10,20]"],
    },
    "strategy": {
        name: [f"{FEW_INPUTS} {TREES}", f"{BINARY} model=logistic"]
        for name in ("source_only", "recalibrate_intercept", "recalibrate_slope", "refit", "target_only")
    },
}
NEED_FILES = {"physionet2012", "physionet2019", "table", "ricu", "meds"}  # each has a test below


@pytest.mark.parametrize(
    ("kind", "name", "overrides"),
    [(kind, name, overrides) for kind, cases in CASES.items() for name in cases for overrides in cases[name]],
)
def test_contract(kind, name, overrides):
    check_plugin(kind, name, *overrides.split())


def test_every_built_in_is_covered():
    built_in = {
        (entry.kind, entry.name) for entry in registry.list_plugin_entries() if entry.package == "icuboost"
    }
    checked = {(kind, name) for kind, cases in CASES.items() for name in cases}
    assert built_in - checked == {("dataset", name) for name in NEED_FILES}


def test_the_table_dataset(tmp_path):
    lines = [f"{stay},{hour},{70 + stay + hour}" for stay in range(3) for hour in range(5)]
    (tmp_path / "export.csv").write_text("\n".join(["stay_id,hour,hr", *lines]))
    check_plugin("dataset", "table", f"dataset.path={tmp_path / 'export.csv'}")


def test_the_meds_dataset(tmp_path):
    test_meds.write_shard(tmp_path, test_meds.STAY)
    check_plugin("dataset", "meds", f"dataset.path={tmp_path}")


def test_the_ricu_dataset(tmp_path):
    test_ricu.write_export(tmp_path / "site", hr=[80, 85, 90, 70])
    check_plugin("dataset", "ricu", f"dataset.path={tmp_path}")


@pytest.mark.slow
@pytest.mark.parametrize("year", [2012, 2019])
def test_the_physionet_datasets(open_data, year):
    check_plugin("dataset", f"physionet{year}", f"dataset.path={open_data / f'challenge-{year}'}")
