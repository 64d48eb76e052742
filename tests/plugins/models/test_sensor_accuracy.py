"""The figures that docs/sao2-sensor.md rests on."""

import numpy as np
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.metrics.bootstrap import Estimate
from icuboost.results import OVERALL
from tests.sensor_support import cross_validate_model, evaluate_model, simulate_cohort
from tests.support import create_plugin


@pytest.fixture(scope="module")
def challenge(open_data):
    cohort = create_plugin("dataset", "physionet2012", path=str(open_data / "challenge-2012")).load(
        load_concepts()
    )
    return create_plugin("task", "sao2").build(cohort)


def test_challenge_2012_has_its_known_rows_and_scores(challenge):
    result = cross_validate_model(challenge, create_plugin("model", "v4"), folds=5)
    assert (result.counts.rows, result.counts.patients) == (7440, 2020)
    assert result.metrics["persistence/mape_pooled"] == pytest.approx(1.986, abs=5e-4)
    assert result.metrics["persistence/mape_macro"] == pytest.approx(1.958, abs=5e-4)
    rows = result.predictions
    anchor_error = 100 * (rows["detail/patient_anchor"] / rows["label"] - 1).abs()
    assert result.metrics["mape_macro"] == pytest.approx(1.69, abs=0.03)
    assert result.metrics["mape_macro"] < anchor_error.groupby(rows["patient_id"]).mean().mean()


@pytest.mark.slow
def test_trained_on_set_a_v5_beats_v4_and_a_constant_on_set_b(challenge):
    v4, v5 = (
        evaluate_model(
            challenge, create_plugin("model", name), "holdout", column="set", train=["a"], test=["b"]
        )
        for name in ("v4", "v5")
    )
    assert v5.metrics["mape_macro"] < 0.94 * v4.metrics["mape_macro"]
    assert Estimate.from_draws(v5.draws[OVERALL, "mape_macro"] - v4.draws[OVERALL, "mape_macro"]).high < 0
    scores = v5.tables["scores"].frame.set_index("logged_as")
    assert scores.loc["constant/mape_macro", "difference_high"] < 0
    rows = v5.predictions
    assert (
        0.88
        <= rows["label"].between(rows["detail/interval_low"], rows["detail/interval_high"]).mean()
        <= 0.93
    )


@pytest.mark.slow
def test_over_five_simulator_seeds_v5_is_no_worse_than_v4():
    tables = [create_plugin("task", "sao2").build(simulate_cohort(31, seed)) for seed in range(5)]
    v4, v5 = (
        np.mean(
            [
                cross_validate_model(table, create_plugin("model", name), folds=5).metrics["mape_macro"]
                for table in tables
            ]
        )
        for name in ("v4", "v5")
    )
    assert v5 <= v4
