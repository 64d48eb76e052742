"""Every name that the docs of release 0.1.0 give stays importable. Entries are added, never removed."""

import inspect
from importlib import import_module
from importlib.metadata import entry_points
from operator import attrgetter

import pytest

import icuboost

PUBLIC_NAMES = {
    "icuboost": "AnchorBoostingClassifier AnchorBoostingRegressor AnchorProbit AnchorRegression DataWarning "
    "InputError adapt export load_model predict",
    "icuboost.errors": "InputError require",
    "icuboost.arrays": "FloatArray State",
    "icuboost.bundle.pyfunc": "_load_pyfunc",
    "icuboost.cohort.builder": "Measurements build_cohort",
    "icuboost.cohort.concepts": "Concept",
    "icuboost.cohort.data": "Cohort",
    "icuboost.cohort.table": "TaskTable",
    "icuboost.cohort.labels.labels": "Labels window_table",
    "icuboost.plugins.anchors.groups": "group_of_rows",
    "icuboost.plugins.evaluations.scored": "Fold evaluate_folds",
    "icuboost.plugins.contracts": "Anchor Dataset Evaluation Model Problem Task Training",
    "icuboost.plugins.capabilities": "Analyses.analyse ChecksTable.check FitsPaths.fit_path HasGamma.gamma "
    "TrainsLocally.local_candidates Tunable.suggest",
    "icuboost.estimators.capabilities": "Explains.contributions ExportsLightGbm.to_lightgbm "
    "ExportsXgBoost.to_xgboost HasDetails.details HasSummary.fit_summary Refittable.refit "
    "Refittable.refitter Refitter.predictions Saveable.from_state Saveable.to_state",
    "icuboost.estimators.states": "register",
    "icuboost.estimators.linear": "AnchorProbit AnchorRegression LogisticElasticNet",
    "icuboost.estimators.plain_boosting": "PlainLightGbm PlainXgBoost",
    "icuboost.testing": "ContractError check_anchor check_dataset check_evaluation check_model check_plugin "
    "check_task",
}
PLUGIN_NAMES = {
    "dataset": "meds physionet2012 physionet2019 ricu synthetic_multisite synthetic_ventilator table",
    "task": "circulatory_failure creatinine kidney_failure lactate outcome sao2",
    "anchor": "columns environment icd metadata none patient",
    "model": "anchor_boosting lightgbm linear_anchor logistic v4 v5 x0 xgboost xp",
    "evaluation": "grouped_cv holdout loeo regime",
    "strategy": "recalibrate_intercept recalibrate_slope refit source_only target_only",
}
PARAMETERS = {
    "adapt": ["file", "settings", "out", "sites", "option", "units_checked"],
    "export": ["run", "settings", "out", "format", "log", "register"],
    "load_model": ["path", "gamma"],
    "predict": ["file", "settings", "sites", "units_checked"],
}


@pytest.mark.parametrize("module", PUBLIC_NAMES)
def test_documented_names_can_be_imported(module):
    for name in PUBLIC_NAMES[module].split():
        assert attrgetter(name)(import_module(module)) is not None


@pytest.mark.parametrize("kind", PLUGIN_NAMES)
def test_documented_plugins_are_registered(kind):
    assert set(PLUGIN_NAMES[kind].split()) <= entry_points(group=f"icuboost.{kind}").names


@pytest.mark.parametrize("name", PARAMETERS)
def test_documented_functions_keep_their_parameters(name):
    parameters = inspect.signature(getattr(icuboost, name)).parameters
    assert [key for key in parameters if key in PARAMETERS[name]] == PARAMETERS[name]
