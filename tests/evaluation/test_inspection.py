from dataclasses import replace

import numpy as np
import pytest

from icuboost.analysis.alarms import THRESHOLD_MULTIPLIERS, _build_timeline
from icuboost.cohort.concepts import load_concepts
from icuboost.evaluation.inspection import inspect_models
from icuboost.evaluation.splits import compute_test_mask
from icuboost.plugins.contracts import Problem
from tests.plugins.small_tables import build_linear_table, build_training
from tests.support import create_plugin, run_plan


@pytest.fixture(scope="module")
def table():
    cohort = create_plugin("dataset", "synthetic_multisite", patients=300).load(load_concepts({}))
    return create_plugin("task", "circulatory_failure").build(cohort)


def evaluate_holdout(table):
    problem = Problem(table, create_plugin("anchor", "none"), 0, "")
    model = create_plugin("model", "lightgbm", n_estimators=10)
    return run_plan(create_plugin("evaluation", "holdout", test_fraction=0.4).evaluate(problem, [model]))[0]


def test_thresholds_and_drivers_ignore_the_scored_patients(table):
    scored = compute_test_mask(table.stays["patient_id"], 0.4)[table.rows.stay]
    features = table.features.copy()
    features.loc[scored, features.select_dtypes("number").columns] *= 2
    first = evaluate_holdout(table)
    second = evaluate_holdout(
        replace(table, features=features, label=np.where(scored, 1 - table.label, table.label))
    )

    assert not first.predictions["prediction"].equals(second.predictions["prediction"])
    for name in ("alarm_thresholds", "drivers"):
        assert first.tables[name].frame.equals(second.tables[name].frame)
    assert first.tables["alarm_thresholds"].frame[list(THRESHOLD_MULTIPLIERS)].iloc[0].is_monotonic_decreasing


def test_an_alarm_is_true_exactly_where_the_label_is(table):
    result = evaluate_holdout(table)
    timeline = _build_timeline(result.predictions, result.tables["onsets"].frame, table.horizon_hours)
    assert result.predictions["label"].any()
    np.testing.assert_array_equal(timeline.event >= 0, result.predictions["label"] == 1)
    assert result.tables["onsets"].row_level


@pytest.mark.parametrize(
    ("name", "settings"),
    [("linear_anchor", {"gamma": 1}), ("anchor_boosting", {"gamma": 1}), ("lightgbm", {}), ("xgboost", {})],
)
def test_drivers_recover_known_effects(name, settings):
    """The label is hr − 0.5 × lact + …, both standard normal, so E|effect| is 0.8 and about 0.36."""
    rows = build_training(build_linear_table(patients=1500))
    trees = {} if name == "linear_anchor" else {"n_estimators": 60, "learning_rate": 0.2}
    (inspection,) = inspect_models([create_plugin("model", name, **settings, **trees).fit(rows)], rows)
    # The SHAP sample estimates each effect with a relative error of about 10%.
    assert inspection.effects["hr"] == pytest.approx(0.8, rel=0.25)
    assert inspection.effects["lact"] == pytest.approx(0.36, rel=0.25)
    assert inspection.effects["crp"] == 0
