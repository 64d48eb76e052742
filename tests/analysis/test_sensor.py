"""The SaO2 analysis against manually calculated values."""

import numpy as np
import pandas as pd
import pytest

from icuboost.analysis.sensor import analyse_sensor
from tests.sensor_support import analyse_model, create_small_model, simulate_table

# Patient c never varies, and a's first two readings share an hour. β = 0.5.
ROWS = pd.DataFrame(
    {
        "patient_id": list("aaabbc"),
        "hour": [10.2, 11, 12, 10, 30, 10],
        "label": [100.0, 80, 100, 80, 100, 100],
        "baseline/persistence": [90.0, 100, 90, 100, 80, 100],
        "baseline/constant": 100.0,
        "detail/patient_anchor": [94.0, 92, 94, 96, 90, 98],
        "detail/tree_part": [1.0, -5, 1, -1, 3, 0],
        "detail/uptake_part": [1.0, 1, 1, 1, 1, 0],
        "prediction": [96.0, 88, 96, 96, 94, 98],
        "detail/tree_sum": [2.0, -10, 2, -2, 6, 0],
        "detail/reading_age": [9, 9.9, 10, 9, 24, 9],
        "detail/uptake_known": [True] * 5 + [False],
        "detail/interval_low": [92.0, 80, 92, 91, 90, 95],
        "detail/interval_high": [100.0, 94, 99, 100, 100, 100],
        "group": "(overall)",
    }
).assign(stay_id=lambda rows: rows["patient_id"])
ERRORS = [4, 10, 4, 20, 6, 2]  # of the prediction, in %
FOLDS = pd.DataFrame(
    {
        "fold": ["1", "2"],
        "trees": [10, 20],
        "c0": [2, 4],
        "c1": [0.2, 0.3],
        "c2": [0.7, 0.7],
        "interval_level": 0.9,
    }
)
WARM_UP = ROWS.iloc[:1].assign(patient_id="d", stay_id="d", prediction=99.0)


def analyse_rows(rows=ROWS, warm_up=None, borrowed=False):
    return analyse_sensor(rows, warm_up, FOLDS, gap_hours=9, desaturated_below=90, borrowed=borrowed)


@pytest.fixture(scope="module")
def findings():
    return analyse_rows()


def test_tracking_within_patients(findings):
    model = [1 - 32 / (800 / 9), 1 - 146 / 100]
    persistence = [1 - 200 / (800 / 9), 1 - 400 / 100]
    assert findings.metrics["within_r2_median"] == pytest.approx(np.mean(model))
    assert findings.metrics["persistence/within_r2_median"] == pytest.approx(np.mean(persistence))
    assert (findings.metrics["patients_beating_persistence"], findings.metrics["patients_without_r2"]) == (
        2,
        1,
    )
    assert findings.tables["sensor_patients"].frame["model_mape"].tolist() == pytest.approx([6, 13, 2])


def test_size_and_coefficients_are_means_over_folds(findings):
    assert findings.metrics["trees"] == 15
    assert findings.metrics["coefficient/c1_plus_c2"] == pytest.approx(0.95)
    assert findings.tables["sensor_coefficients"].frame["c0"].tolist() == [2, 4, 3]


def test_counts_are_integers_in_the_tables(findings):
    tracking = findings.tables["sensor_tracking"].frame.select_dtypes("integer")
    assert tracking.iloc[0].to_dict() == {"patients": 2, "patients beating it": 2, "trees": 15}
    desaturation = findings.tables["sensor_desaturation"].frame.select_dtypes("integer")
    assert desaturation.iloc[0].to_dict() == {"rows": 2, "patients": 2}


def test_component_shares(findings):
    shares = findings.tables["sensor_anatomy"].frame
    # Six times each part's covariance with the prediction: 32, 32⅔ and −3⅓.
    assert shares["variance_share"].tolist() == pytest.approx(100 * np.array([96, 98, -10]) / 184)
    assert shares["work_share"].tolist() == pytest.approx(100 * np.array([32, 11, 5]) / 48)
    # Summed percentage errors: persistence 90, anchor 59, prediction 46.
    assert findings.metrics["patient_anchor/error_credit"] == pytest.approx(100 * (90 - 59) / (90 - 46))


def test_there_is_no_error_credit_without_a_gain():
    rows = ROWS.assign(**{"baseline/persistence": ROWS["label"]})
    assert "patient_anchor/error_credit" not in analyse_rows(rows).metrics


def test_ablation(findings):
    assert findings.metrics["no_beta1/mape_pooled"] == pytest.approx((5 + 8.75 + 5 + 18.75 + 7 + 2) / 6)
    assert findings.metrics["no_beta/mape_pooled"] == pytest.approx((3 + 3.75 + 3 + 18.75 + 3 + 2) / 6)
    assert findings.metrics["no_betas/mape_pooled"] == pytest.approx((4 + 2.5 + 4 + 17.5 + 4 + 2) / 6)
    assert findings.metrics["no_beta/mape_pooled_change"] == pytest.approx((33.5 - sum(ERRORS)) / 6)
    changes = findings.tables["sensor_ablation"].frame.set_index(["variant", "metric"])["difference"]
    assert changes["patient anchor alone", "mape_pooled"] == pytest.approx((59 - sum(ERRORS)) / 6)


def test_error_by_age(findings):
    bands = findings.tables["sensor_age"].frame.set_index("age_hours")
    assert bands["model"].to_dict() == pytest.approx({"9–10": 9, "10–12": 4, "≥ 24": 6})
    assert bands["interval_coverage"].tolist() == [0.75, 0, 1]


def test_last_reading_per_hour(findings):
    assert findings.metrics["last_per_hour/mape_pooled"] == pytest.approx(np.mean(ERRORS[1:]))


def test_desaturated_rows(findings):
    expected = {
        "rows": 2,
        "mape_pooled": 15,
        "bias": 12,
        "sensitivity": 0.5,
        "specificity": 1,
        "auroc": 6 / 8,
    }
    assert {name: findings.metrics[f"desaturated/{name}"] for name in expected} == pytest.approx(expected)
    assert "untested" in " ".join(analyse_rows(ROWS[ROWS["label"] > 90]).notes)


def test_a_sensitivity_of_zero_has_no_interval():
    rows = pd.concat([ROWS.assign(patient_id=ROWS["patient_id"] + str(copy)) for copy in range(5)])
    rows = rows.reset_index(drop=True)
    assert "puts 50.0% [" in analyse_rows(rows).conclusions[0]
    assert "puts 0.0% below" in analyse_rows(rows.assign(prediction=96.0)).conclusions[0]


def test_messages_omit_the_error_of_a_small_group():
    findings = analyse_rows(warm_up=WARM_UP)
    assert findings.conclusions[0].startswith("Too few patients")
    assert "MAPE" not in " ".join(findings.conclusions + findings.notes)


def test_an_interval_includes_its_bounds(findings):
    assert (findings.metrics["interval_coverage"], findings.metrics["interval_width"]) == pytest.approx(
        (4 / 6, 53 / 6)
    )


def test_warm_up_rows_join_the_others_only_under_the_papers_protocol():
    strict, paper = (
        analyse_rows(warm_up=WARM_UP).metrics,
        analyse_rows(warm_up=WARM_UP, borrowed=True).metrics,
    )
    assert strict["warm_up/mape_macro"] == pytest.approx(1)
    assert "all_rows/mape_macro" not in strict
    assert paper["all_rows/mape_macro"] == pytest.approx((6 + 13 + 2 + 1) / 4)


def test_unpredicted_warm_up_rows_are_not_scored():
    findings = analyse_rows(warm_up=WARM_UP.assign(prediction=np.nan))
    assert not any(name.startswith("warm_up") for name in findings.metrics)
    assert "not predicted" in " ".join(findings.notes)


def test_a_model_without_detail_columns_gets_the_other_tables():
    rows = ROWS.drop(columns=ROWS.filter(like="detail/").columns)
    findings = analyse_sensor(rows, None, FOLDS[["fold"]], gap_hours=9, desaturated_below=90, borrowed=False)
    assert findings.metrics["desaturated/mape_pooled"] == pytest.approx(15)
    assert "sensor_anatomy" not in findings.tables


def test_only_row_level_tables_name_patients_or_hold_readings():
    for table in analyse_model(simulate_table(), create_small_model("v4")).tables.values():
        assert table.row_level == bool({"patient_id", "stay_id", "label"} & set(table.frame))
