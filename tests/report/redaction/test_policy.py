"""The disclosure policy on synthetic predictions. Each attack is first verified on unredacted results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from icuboost.analysis.diagnostics import compute_diagnostics
from icuboost.analysis.scores import score_models
from icuboost.analysis.sensor import analyse_sensor
from icuboost.analysis.verdict_groups import build_subgroup_findings
from icuboost.report.redaction.messages import redact_messages
from icuboost.report.redaction.rescoring import CONSTANT_WARNING
from icuboost.report.redaction.run import TOO_FEW_PATIENTS_NOTE, redact_run
from icuboost.results import OVERALL, Counts, Findings, Record, Result, Table

SECRET_LABEL = 7.77  # of the last patient


def create_rows(sizes, folds=None, binary=False, grouped=True):
    """One row per patient. `sizes` is by environment, "site" or "site/unit"; `folds` maps sites to folds."""
    rng = np.random.default_rng(0)
    environment = pd.Series(np.repeat(list(sizes), list(sizes.values())))
    site, patient = environment.str.partition("/")[0], np.arange(len(environment))
    prediction = rng.uniform(0.1, 0.9, len(patient))
    label = (rng.random(len(patient)) < prediction) * 1.0 if binary else rng.normal(prediction + 1)
    label[-1] = 1 if binary else SECRET_LABEL
    rows = pd.DataFrame({"stay_id": patient, "patient_id": patient, "site": site, "environment": environment})
    rows = rows.assign(hour=24.0, label=label, prediction=prediction, group=site if grouped else OVERALL)
    rows["fold"] = site.replace(folds or {}) if grouped else (patient % 2).astype(str)
    means = {fold: label[rows["fold"] != fold].mean() for fold in rows["fold"].unique()}
    return rows.assign(**{"baseline/constant": rows["fold"].map(means)})


def create_record(rows, metrics=("mse",)):
    ((findings, _),) = score_models(rows, [rows["prediction"].to_numpy()], metrics)
    cohort = rows.groupby(["site", "environment"], as_index=False).agg(
        **dict.fromkeys(("patients", "labelled_patients"), ("patient_id", "nunique")),
        stays=("stay_id", "nunique"),
        mean_days=("hour", "mean"),
        rows=("label", "size"),
        label_mean=("label", "mean"),
        label_sd=("label", "std"),
    )
    findings.tables["cohort"] = Table("", cohort)
    findings.tables["folds"] = Table("", rows.groupby("fold", as_index=False)["baseline/constant"].first())
    counts = Counts(len(rows), rows["patient_id"].nunique(), len(cohort))
    result = Result(counts=counts, headline=metrics[0], predictions=rows, **vars(findings))
    return Record(kind="run", title="", findings=result, config={}, command="", versions={})


def get_shared(record):
    return redact_run(record, for_report=True).record.findings


def get_full(record):
    return replace(record.findings, tables=record.findings.tables | compute_diagnostics(record.findings))


def get_scores(findings, table="scores", predictor="model"):
    frame = findings.tables[table].frame
    return frame[frame["predictor"] == predictor].set_index("group")


def get_secret_error(rows):
    return (SECRET_LABEL - rows["prediction"].iloc[-1]) ** 2


def list_numbers(findings):
    frames = [table.frame.select_dtypes("number") for table in findings.tables.values()]
    return np.concatenate(
        [list(findings.metrics.values()), *(frame.to_numpy(float).ravel() for frame in frames)]
    )


def test_results_without_a_small_group_are_unchanged():
    record = create_record(create_rows({"A/x": 20, "A/y": 5, "B": 30}))
    full, shared = record.findings, redact_run(record).record.findings
    assert (shared.metrics, shared.notes, shared.conclusions) == (full.metrics, full.notes, full.conclusions)
    assert shared.tables.keys() == full.tables.keys()
    assert all(table.frame.equals(shared.tables[name].frame) for name, table in full.tables.items())


def test_overall_minus_the_shown_sites_does_not_isolate_a_patient():
    rows = create_rows({"A": 40, "B": 30, "Tiny": 1})

    def difference_scores(findings):
        value, pooled = get_scores(findings)["value"], get_scores(findings, "pooled")["value"].iloc[0]
        return [3 * value[OVERALL] - value["A"] - value["B"], 71 * pooled - 40 * value["A"] - 30 * value["B"]]

    record = create_record(rows)
    full, shared = get_full(record), get_shared(record)
    assert difference_scores(full) == pytest.approx([get_secret_error(rows)] * 2)
    assert not np.isclose(difference_scores(shared), get_secret_error(rows), rtol=0.5).any()
    assert shared.metrics["env/A/mse"] == full.metrics["env/A/mse"]
    assert shared.metrics["mse"] == pytest.approx((full.metrics["env/A/mse"] + full.metrics["env/B/mse"]) / 2)
    assert "Tiny" not in repr(shared) + "".join(table.frame.to_csv() for table in shared.tables.values())


@pytest.mark.parametrize("metrics", [("mse",), ("auprc", "auroc", "log_loss")])
@pytest.mark.parametrize("sizes", [{"A": 40, "B": 30, "T": 1}, {"A": 40, "B/x": 9, "B/y": 9, "S": 4, "T": 1}])
def test_no_shared_number_depends_on_an_excluded_patients_label(sizes, metrics):
    """This rules out every differencing attack, training means and fold tables included."""
    rows = create_rows(sizes, binary=len(metrics) > 1)
    altered = rows.assign(label=rows["label"].mask(rows["site"] == "T", 0))
    shift = (rows["label"].iloc[-1] / (len(rows) - rows.groupby("fold")["label"].transform("size"))).where(
        rows["site"] != "T", 0
    )
    altered["baseline/constant"] -= shift
    first, second = (create_record(frame, metrics) for frame in (rows, altered))
    assert (
        first.findings.metrics[f"env/A/constant/{metrics[-1]}"]
        != second.findings.metrics[f"env/A/constant/{metrics[-1]}"]
    )
    np.testing.assert_array_equal(list_numbers(get_shared(first)), list_numbers(get_shared(second)))


def test_many_small_sites_stay_in_the_overall_score_but_not_in_a_folds_training_mean():
    sizes = {"A": 20, "B": 20, "C": 20} | {f"S{index}": 1 for index in range(5)} | {"Tiny": 1}
    rows = create_rows(sizes, {"Tiny": "A"} | {f"S{index}": "B" for index in range(5)})

    def list_reconstructions(findings):
        """Two folds' constants give the total, and the total less A's fold gives Tiny."""
        cohort = findings.tables["cohort"].frame.set_index("site").loc[["A", "C"]]
        variance = cohort["label_sd"] ** 2 * 19 / 20
        distance = np.sqrt(get_scores(findings, predictor="constant")["value"][["A", "C"]] - variance)
        mean = cohort["label_mean"]
        return [
            46 * (mean["C"] + sign_c * distance["C"])
            + 20 * mean["C"]
            - 45 * (mean["A"] + sign_a * distance["A"])
            - 20 * mean["A"]
            for sign_a in (-1, 1)
            for sign_c in (-1, 1)
        ]

    record = create_record(rows)
    shared = get_shared(record)
    assert np.isclose(list_reconstructions(record.findings), SECRET_LABEL).any()
    assert not np.isclose(list_reconstructions(shared), SECRET_LABEL, atol=0.5).any()
    assert shared.metrics["mse"] == record.findings.metrics["mse"]
    assert set(get_scores(shared).index) == {"A", "B", "C", OVERALL}
    assert redact_run(record).record.warnings == (CONSTANT_WARNING,)


@pytest.mark.parametrize("large", [{"A": 20, "B": 20}, {}])
def test_the_mean_over_sites_and_the_pooled_score_do_not_cancel_equal_sites(large):
    rows = create_rows(large | {f"S{index}": 2 for index in range(5)} | {"Tiny": 1})

    def difference_scores(findings):
        value = get_scores(findings)["value"]
        pooled = get_scores(findings, "pooled" if "pooled" in findings.tables else "scores")["value"].iloc[0]
        shown = value[list(large)].sum()
        return 2 * ((6 + len(large)) * value[OVERALL] - shown) - (len(rows) * pooled - 20 * shown)

    record = create_record(rows)
    assert difference_scores(get_full(record)) == pytest.approx(get_secret_error(rows))
    assert difference_scores(get_shared(record)) != pytest.approx(get_secret_error(rows), rel=0.5)


@pytest.mark.parametrize("grouped", [True, False])
def test_a_small_unit_is_withheld_with_a_second_unit(grouped):
    record = create_record(create_rows({"A": 30, "B/x": 20, "B/y": 10, "B/tiny": 1}, grouped=grouped))
    shared = get_shared(record)
    assert set(get_scores(shared, "environments").index) == {"A", "B/x"}
    assert set(shared.tables["cohort"].frame["environment"]) == {"A", "B/x"}
    assert shared.metrics == record.findings.metrics


def test_a_small_subgroup_is_withheld_with_a_second_one():
    rows = create_rows({"A": 30, "B": 31})
    rows["sex"], rows["age"] = ["female"] * 35 + ["male"] * 25 + ["call 5550123"], [50] * 31 + [70] * 30
    assert set(get_scores(get_shared(create_record(rows)), "subgroups").index) == {"female", "45–64", "65–79"}


def test_consecutive_points_of_a_curve_differ_by_five_patients_or_none():
    record = create_record(create_rows({"A": 40, "B": 40}, binary=True), ("auprc", "auroc", "log_loss"))
    for name in ("precision_recall", "decision_curve"):
        full, shared = (
            findings.tables[name].frame["patients"] for findings in (get_full(record), get_shared(record))
        )
        assert full.diff().abs().eq(1).any()
        assert shared.nunique() > 5
        assert not pd.Series(sorted([0, *shared, 80])).diff().between(1, 4).any()


def test_a_mean_duration_is_withheld_where_one_stay_has_no_label():
    record = create_record(create_rows({"A": 30, "B": 30}))
    record.findings.tables["cohort"].frame.loc[0, ["patients", "stays"]] += 1
    assert get_shared(record).tables["cohort"].frame["mean_days"].isna().tolist() == [True, False]


def test_an_unlabelled_stay_removes_only_the_recorded_hours_from_the_alarm_thresholds():
    record = create_record(create_rows({"A": 30, "B": 30}))
    record.findings.tables["cohort"].frame.loc[0, ["patients", "stays"]] += 1
    thresholds = pd.DataFrame({"fold": ["A", "B"], "recorded_hours": 720, "standard": 0.3})
    record.findings.tables["alarm_thresholds"] = Table("", thresholds)
    shared = redact_run(record).record.findings.tables["alarm_thresholds"].frame
    assert shared.dropna(axis=1).equals(thresholds.drop(columns="recorded_hours"))


def test_without_predictions_only_the_overall_score_is_shared():
    record = create_record(create_rows({"A": 40, "B": 30, "Tiny": 1}))
    record.findings.predictions = None
    shared = get_shared(record)
    assert set(shared.metrics) == {"mse", "constant/mse"}
    assert shared.tables["cohort"].frame["label_mean"].isna().all()


@pytest.mark.parametrize("sizes", [{"A": 2, "B": 2}, {"A": 40, "Tiny": 1}])
def test_nothing_is_shared_of_a_model_scored_or_trained_on_too_few(sizes):
    assert get_shared(create_record(create_rows(sizes))) == Findings(notes=[TOO_FEW_PATIENTS_NOTE])


def test_a_sensors_subsets_do_not_isolate_one_reading():
    rows = create_rows({"A": 30}, grouped=False).assign(label=np.linspace(92, 99, 30), prediction=95.0)
    rows = pd.concat([rows, rows.tail(1).assign(label=80.0, hour=23.5)], ignore_index=True)
    rows["baseline/persistence"] = 94.0
    record = create_record(rows, ("mape_pooled",))
    folds = record.findings.tables["folds"].frame
    record.findings.merge_findings(
        analyse_sensor(rows, None, folds, gap_hours=9, desaturated_below=90, borrowed=False)
    )
    full, shared = record.findings.metrics, get_shared(record)
    assert 31 * full["mape_pooled"] - 30 * full["last_per_hour/mape_pooled"] == pytest.approx(100 * 4 / 99)
    assert full["desaturated/bias"] == 15
    assert not [name for name in shared.metrics if name.startswith(("last_per_hour/", "desaturated/"))]
    assert set(shared.tables["sensor_row_sets"].frame["rows_scored"]) == {"strict"}
    assert not {"sensor_desaturation", "sensor_readings"} & shared.tables.keys()


def test_a_verdict_compares_no_subgroup_with_a_complement_that_contains_a_small_one():
    rows = create_rows({"A": 61}, grouped=False)
    rows["sex"], rows["age"] = ["female", "male"] * 30 + ["other"], [50] * 31 + [70] * 30
    record = replace(create_record(rows), kind="adapt")
    record.findings.merge_findings(build_subgroup_findings(rows, rows["prediction"].to_numpy(), "mse", False))
    values = record.findings.tables["local_subgroups"].frame.set_index("group")["value"]
    isolated = 61 * record.findings.metrics["mse"] - 30 * values[["sex female", "sex male"]].sum()
    assert isolated == pytest.approx(get_secret_error(rows))
    shared = get_shared(record)
    assert shared.tables["local_subgroups"].frame["group"].tolist() == ["age 45–64", "age 65–79"]
    assert "sex other" not in " ".join(shared.notes)


def test_messages_omit_small_groups_and_their_values():
    notes = ["With γ = 1, 1 fit has one class in 1, 12, 2 and 3 more.", "MSE is 36.6 at site 1."]
    assert redact_messages(notes, {"1"}, 2) == [
        "With γ = 1, 1 fit has one class in a small group, 12, 2 and 3 more."
    ]


@pytest.mark.parametrize(
    ("text", "format_version"),
    [
        ("Not read: Call Mrs. Smith on 5550123, x. Map an input, as in dataset.columns.lact=NAME.", 1),
        ("task=lactate: Not read: 5550123.", 1),
        ("lact is read in mmol/L, as 'call 5550123' in its name is no known unit.", 1),
        ("d.csv, row 7, column lact (5550123), and 2 more: left out as unreadable.", 1),
        ("gamma=2 failed: ValueError: could not convert\n'5550123'", 2),
        ("Skipped labs: task=outcome. d.csv, row 7: '5550123' is not a number.", 2),
    ],
)
def test_messages_quote_no_cell(text, format_version):
    (shared,) = redact_messages([text], (), format_version)
    assert "5550123" not in shared
    assert len(shared) > 10
