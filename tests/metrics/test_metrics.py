import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

from icuboost.metrics.definitions import METRICS, compute_score


def compute_patient_mapes(label, prediction, patient):
    return pd.Series(100 * abs(label - prediction) / label).groupby(patient).mean().sort_values().to_numpy()


REFERENCE_METRICS = {
    "mse": lambda y, f, _: peer.mean_squared_error(y, f),
    "log_loss": lambda y, f, _: peer.log_loss(y, f),
    "auprc": lambda y, f, _: peer.average_precision_score(y, f),
    "auroc": lambda y, f, _: peer.roc_auc_score(y, f),
    "mape_pooled": lambda y, f, _: 100 * peer.mean_absolute_percentage_error(y, f),
    "mape_macro": lambda *rows: compute_patient_mapes(*rows).mean(),
    "mape_trimmed": lambda *rows: compute_patient_mapes(*rows)[:-3].mean(),
    "mape_median": lambda *rows: np.median(compute_patient_mapes(*rows)),
    "pearson_r": lambda y, f, _: np.corrcoef(y, f)[0, 1],
}


@pytest.mark.parametrize("metric", METRICS)
@given(seed=st.integers(0, 10_000))
def test_counts_give_the_score_of_the_repeated_patients(metric, seed):
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.arange(120) % 17)
    if metric in ("log_loss", "auprc", "auroc"):
        label, prediction = rng.integers(2, size=120).astype(float), rng.integers(1, 10, size=120) / 10
    else:
        label, prediction = rng.integers(85, 100, size=120).astype(float), rng.normal(93, 3, size=120)
    counts = np.column_stack([np.ones(17), rng.multinomial(17, np.full(17, 1 / 17))]).astype(np.uint8)

    scores = METRICS[metric].scorer(label, prediction, patient)(counts)

    for column, value in zip(counts.T, scores, strict=True):
        copies = [np.flatnonzero(patient == p) for p in np.repeat(np.arange(17), column)]
        rows, copy = np.concatenate(copies), np.repeat(np.arange(17), [len(indices) for indices in copies])
        assert value == pytest.approx(
            REFERENCE_METRICS[metric](label[rows], prediction[rows], copy), abs=1e-10
        )


def test_the_four_mapes_of_a_case_worked_by_hand():
    # Patient errors in %: a (10, 0), b 2, c 4, d 20, e 1.
    label = np.array([100.0, 90, 50, 100, 80, 100])
    prediction = np.array([90.0, 90, 51, 104, 96, 99])
    patient = np.array(list("aabcde"))
    expected = {"mape_pooled": 37 / 6, "mape_macro": 32 / 5, "mape_median": 4, "mape_trimmed": 1.5}
    assert {name: compute_score(name, label, prediction, patient) for name in expected} == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("metric", "label"),
    [("auprc", [0, 0, 0]), ("auroc", [1, 1, 1]), ("mape_trimmed", [90, 95, 99]), ("pearson_r", [9.1] * 3)],
)
def test_an_undefined_score_is_nan(metric, label):
    assert np.isnan(compute_score(metric, np.array(label, float), np.array([0.1, 0.5, 0.9]), np.arange(3)))
