"""Recommendations on data with a known shift. The slow tests print their counts under `pytest -s`."""

from collections import Counter

import pytest
from sklearn.metrics import log_loss

from icuboost.adaptation.study import compare_strategies, recommend_strategy
from icuboost.analysis.verdict import MIN_RELATIVE_GAIN
from icuboost.estimators.recalibration import Calibration
from tests.ground_truth import GroundTruthDataset, fit_external_model, load_test_site
from tests.support import run_plan

CASES = {
    "no shift": ({}, {"source_only"}),
    "intercept": ({"shift": 0.5}, {"recalibrate_intercept", "recalibrate_slope"}),
    "reversed": ({"main_effects": -1.0}, {"refit", "target_only"}),
}
RARE_EVENT_THRESHOLD = 2.8  # about one row in 25 lies above it


def count_recommendations(model, seeds, event_above=None):
    counts = {case: Counter() for case in CASES}
    for seed in seeds:
        bundle = fit_external_model(f"model={model}", seed, event_above=event_above)
        for case, (change, _) in CASES.items():
            site = load_test_site(
                bundle, GroundTruthDataset(500, (seed, 1), event_above=event_above, **change)
            )
            counts[case][run_plan(compare_strategies(site.study)).comparison.recommendation] += 1
    return counts


def count_correct(counts):
    return {case: sum(counts[case][option] for option in CASES[case][1]) for case in CASES}


def test_the_recommendation_is_correct_for_the_first_seed():
    assert count_correct(count_recommendations("linear_anchor", [0])) == dict.fromkeys(CASES, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "event_above"), [("linear_anchor", None), ("anchor_boosting", None), ("linear_anchor", 1.0)]
)
def test_the_recommendation_is_correct_for_17_of_20_seeds(model, event_above):
    counts = count_recommendations(model, range(20), event_above)
    print(model, event_above, counts)
    assert min(count_correct(counts).values()) >= 17


def test_15_patients_with_a_rare_event_are_too_few():
    bundle = fit_external_model("model=linear_anchor", 0, patients=1000, event_above=RARE_EVENT_THRESHOLD)
    studies = [
        load_test_site(bundle, GroundTruthDataset(15, (seed, 1), event_above=RARE_EVENT_THRESHOLD)).study
        for seed in range(20)
    ]
    # A site without any event has no study, which `adapt` reports as too few too.
    assert {run_plan(recommend_strategy(study))[0] for study in studies if study} == {"too_few"}


@pytest.mark.slow
def test_the_default_booster_is_overconfident_on_events_even_without_a_shift():
    """So a new slope is a true gain there, as 20,000 more patients from the training population show."""
    bundle = fit_external_model("model=anchor_boosting", 0, event_above=1.0)
    table = load_test_site(bundle, GroundTruthDataset(20_000, (0, 2), event_above=1.0)).study.table
    prediction = bundle.estimators[1].predict_proba(table.features)[:, 1]
    calibration = Calibration.fit(prediction, table.label, binary=True, with_slope=True)
    gain = 1 - log_loss(table.label, calibration(prediction)) / log_loss(table.label, prediction)
    print(f"slope {calibration.slope:.2f}, gain in log loss {gain:.1%}")
    assert calibration.slope < 1
    assert gain > MIN_RELATIVE_GAIN
