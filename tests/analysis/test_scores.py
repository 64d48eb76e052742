import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from icuboost.analysis.scores import score_models

RANKING_METRICS = ("auprc", "auroc")


def create_rows(site_count, patient_count, event_count):
    patient = np.arange(site_count * patient_count)
    label = (patient % patient_count < event_count).astype(float)
    columns = {"patient_id": patient, "group": patient // patient_count, "label": label}
    return pd.DataFrame(columns | {"baseline/constant": event_count / patient_count})


@pytest.mark.parametrize("shape", [(100, 8, 1), (60, 30, 5)])
def test_random_predictions_over_many_small_sites_are_no_gain(shape):
    rows = create_rows(*shape)
    random_risk = np.random.default_rng(0).uniform(size=len(rows))
    (uninformed, _), (informed, _) = score_models(
        rows, [random_risk, random_risk + rows["label"].to_numpy() / 2], RANKING_METRICS
    )
    assert "no gain" in uninformed.conclusions[0]
    assert "better than a constant: AUPRC" in informed.conclusions[0]


def test_hospitals_with_too_few_events_are_pooled():
    rows = create_rows(20, 8, 1)
    random_risk = np.random.default_rng(0).uniform(size=len(rows))
    ((findings, _),) = score_models(rows, [random_risk], RANKING_METRICS)
    assert findings.metrics["auprc"] == pytest.approx(average_precision_score(rows["label"], random_risk))
    assert np.isnan(findings.metrics["env/0/auprc"])
    assert "pools all rows" in findings.notes[0]


def test_one_group_with_few_events_keeps_its_score_and_gets_no_interval():
    rows = create_rows(1, 50, 2)
    ((findings, _),) = score_models(rows, [rows["label"].to_numpy()], RANKING_METRICS)
    assert findings.metrics["auprc"] == 1
    assert "too few patients to tell" in findings.conclusions[0]


@pytest.mark.parametrize("small_site_size", [1, 3])
def test_noise_at_a_small_site_is_not_a_significant_difference(small_site_size):
    group = np.repeat([0, 1, 2], [100, 100, small_site_size])
    significant_count = 0
    for seed in range(40):
        label, first, second = np.random.default_rng(seed).normal(size=(3, len(group)))
        columns = {"patient_id": np.arange(len(group)), "group": group, "label": label}
        ((findings, _),) = score_models(
            pd.DataFrame(columns | {"baseline/constant": first}), [second], ["mse"]
        )
        significant_count += "no gain" not in findings.conclusions[0]
    assert significant_count <= 6  # 2 are expected, and more than 6 with probability 0.3%


def test_rounding_is_no_gain():
    rows = create_rows(2, 50, 10).assign(**{"baseline/constant": 0.7})
    ((findings, _),) = score_models(rows, [np.full(len(rows), float(np.float32(0.7)))], ["mse"])
    assert "no gain" in findings.conclusions[0]
