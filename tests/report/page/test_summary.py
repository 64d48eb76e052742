"""The plain-language summary agrees with the scores, especially for a poor model."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from icuboost.analysis.diagnostics import compute_diagnostics
from icuboost.analysis.scores import score_models
from icuboost.report.page.html_tables import format_estimate, format_percent
from icuboost.report.page.summary import build_run_summary, simplify_label
from icuboost.results import OVERALL, Counts, Record, Result

RNG = np.random.default_rng(0)
TRUTH, NOISE = RNG.normal(size=(2, 2000))


def render_summary(metrics, label, prediction, **columns):
    rows = pd.DataFrame({"patient_id": np.arange(2000) // 5, "label": label, "prediction": prediction})
    rows = rows.assign(group=OVERALL, environment="A", **{"baseline/constant": label.mean()}, **columns)
    ((findings, _),) = score_models(rows, [prediction], metrics)
    result = Result(counts=Counts(2000, 400, 1), headline=metrics[0], predictions=rows)
    result.merge_findings(findings)
    result.tables |= compute_diagnostics(result)
    lead, *_, sentences = build_run_summary(
        Record(kind="run", title="", findings=result, config={}, command="", versions={})
    )
    return lead.text, " ".join(sentences.items)


def test_a_model_worse_than_persistence_is_reported():
    lead, details = render_summary(
        ["mse"], TRUTH, TRUTH + 0.6 * NOISE, **{"baseline/persistence": TRUTH + 0.3 * NOISE}
    )
    assert lead.endswith(
        "better than one fixed prediction for everyone; "
        "it did worse than carrying the last measured value forward."
    )
    assert "was 300% higher than that of carrying" in details


def test_a_group_that_the_model_fails_is_named():
    is_oldest_band = np.arange(2000) < 300
    _, details = render_summary(
        ["mse"], TRUTH, np.where(is_oldest_band, -TRUTH, TRUTH), age=np.where(is_oldest_band, 85, 50)
    )
    assert "in 1 of the 2 sex and age groups, and clearly worse in: age 80 and over." in details


@pytest.mark.parametrize(
    ("log_odds", "fault"),
    [
        (TRUTH, None),
        (TRUTH + 1, "too high"),
        (TRUTH - 1, "too low"),
        (2 * TRUTH, "too extreme"),
        (TRUTH / 2, "too close to the average"),
    ],
)
def test_miscalibration_is_named(log_odds, fault):
    label = 1.0 * (np.random.default_rng(1).uniform(size=2000) < expit(TRUTH))
    _, details = render_summary(["auprc", "auroc", "log_loss"], label, expit(log_odds))
    assert f"Its risks are {fault}," in details if fault else "Its risks are" not in details


def test_labels_and_numbers_are_short():
    assert simplify_label("ln(lactate [mmol/L] + 0.1) in 4 h") == "lactate in 4 h"
    assert [format_percent(fraction) for fraction in (0, 0.0042, 0.25, 0.996)] == [
        "0%",
        "0.42%",
        "25%",
        "99.6%",
    ]
    assert format_estimate(96.512, 96.49, 96.53).interval == "96.49 to 96.53"
