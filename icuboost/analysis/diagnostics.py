"""Diagnostic tables for the report, computed from a run's row-level predictions."""

from collections.abc import Mapping

import pandas as pd

from icuboost.analysis.alarms import build_alarm_tables
from icuboost.analysis.calibration import compute_calibration_curve, summarize_calibration
from icuboost.analysis.decisions import (
    compute_decision_curve,
    compute_net_benefit_by_group,
    compute_precision_recall,
)
from icuboost.analysis.subgroups import assign_subgroups, score_subgroups
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.results import Result, Table

_MAX_METRICS = 2  # the headline and the next


def is_classifier(result: Result) -> bool:
    return "scores" in result.tables and "log_loss" in set(result.tables["scores"].frame["metric"])


def compute_diagnostics(result: Result) -> dict[str, Table]:
    """Return aggregate tables only; the dict is empty if `result.predictions` is None."""
    rows, stored_tables = result.predictions, result.tables
    if rows is None or "scores" not in stored_tables:
        return {}
    tables = _build_breakdown_tables(
        rows, list(stored_tables["scores"].frame["metric"].unique()[:_MAX_METRICS])
    )
    if not is_classifier(result):
        return tables | {
            "agreement": Table("Measured against predicted", compute_calibration_curve(rows, False))
        }
    tables["calibration"] = Table("Calibration", summarize_calibration(rows))
    class_patient_counts = rows.groupby("label")["patient_id"].nunique()
    # With fewer patients per class, each step of a curve would be one patient.
    if len(class_patient_counts) > 1 and class_patient_counts.min() >= MIN_GROUP_PATIENTS:
        tables["calibration_curve"] = Table(
            "Observed against predicted risk", compute_calibration_curve(rows, True)
        )
        tables["precision_recall"] = Table("Precision and recall", compute_precision_recall(rows))
        tables["decision_curve"] = Table("Net benefit", compute_decision_curve(rows))
        if len(gains := compute_net_benefit_by_group(rows)) and gains["gain"].notna().any():
            title = (
                "Net benefit per 100 cases, above acting on all or on none, with the prevalence as threshold"
            )
            tables["net_benefit_by_group"] = Table(title, gains)
    if "onsets" in stored_tables:
        tables |= build_alarm_tables(
            rows, stored_tables["onsets"].frame, stored_tables["alarm_thresholds"].frame
        )
    return tables


def _build_breakdown_tables(rows: pd.DataFrame, metrics: list[str]) -> dict[str, Table]:
    tables = {}
    if rows["group"].nunique() > 1:
        single_group = pd.Series("all rows", rows.index)
        tables["pooled"] = Table("All rows together", score_subgroups(rows, single_group, metrics))
    if rows["environment"].nunique() > rows["group"].nunique():
        tables["environments"] = Table(
            "Each environment", score_subgroups(rows, rows["environment"], metrics)
        )
    frames = [
        score_subgroups(rows, groups, metrics).assign(by=name)
        for name, groups in assign_subgroups(rows).items()
    ]
    if frames:
        tables["subgroups"] = Table("By sex and age", pd.concat(frames, ignore_index=True))
    return tables


def compute_cohort_totals(tables: Mapping[str, Table]) -> dict[str, Table]:
    """Total the sites, stays and rows, which cannot be summed after small environments are suppressed."""
    if "cohort" not in tables:
        return {}
    cohort = tables["cohort"].frame
    totals = {"sites": cohort["site"].nunique(), **cohort[["stays", "rows"]].sum()}
    return {"cohort_totals": Table("In all", pd.DataFrame([totals]))}
