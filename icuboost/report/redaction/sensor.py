"""Redaction of the SaO2 analysis, whose row subsets can be differenced with all rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from icuboost.analysis.sensor import analyse_sensor
from icuboost.report.redaction.suppression import get_predictions, is_small_count
from icuboost.results import Findings, Table


def recompute_sensor_analysis(
    rows: pd.DataFrame, tables: Mapping[str, Table], config: dict[str, Any]
) -> Findings:
    """Repeat `analyse_sensor` on `rows`; empty unless the task is `sao2`."""
    if config.get("task", {}).get("name") != "sao2" or "folds" not in tables:
        return Findings()
    warm_up = tables["warm_up"].frame if "warm_up" in tables else None
    findings = analyse_sensor(
        rows,
        warm_up,
        tables["folds"].frame,
        gap_hours=config["task"]["gap_hours"],
        desaturated_below=config["task"]["desaturated_below"],
        borrowed=config.get("protocol") == "paper",
    )
    if warm_up is not None and (exclusions := tables.get("exclusions")):
        count = exclusions.frame["count"].mask(
            exclusions.frame["reason"].str.startswith("warm-up"), len(warm_up)
        )
        findings.tables["exclusions"] = replace(exclusions, frame=exclusions.frame.assign(count=count))
    return findings


def redact_sensor_subsets[Kind: Findings](findings: Kind, config: dict[str, Any]) -> Kind:
    """Withhold each subset that has too few patients, or that differs from all rows in too few."""
    if "sensor_row_sets" not in findings.tables:
        return findings
    tables, conclusions, rows = dict(findings.tables), findings.conclusions, get_predictions(findings)
    row_sets = tables["sensor_row_sets"].frame
    sizes = row_sets.groupby("rows_scored")[["rows", "patients"]].first()
    withheld_sets = set(sizes.index[is_small_count(sizes["patients"])])
    if "warm_up" in withheld_sets:
        withheld_sets.add("all_rows")
    if rows is None:
        repeating_count = sizes["rows"]["strict"] - sizes["rows"]["last_per_hour"]
    else:
        is_repeat = rows[["stay_id"]].assign(hour=np.ceil(rows["hour"])).duplicated()
        repeating_count = rows["patient_id"][is_repeat].nunique()
    if is_small_count(repeating_count):
        withheld_sets.add("last_per_hour")
    row_sets = row_sets[~row_sets["rows_scored"].isin(withheld_sets)]
    tables["sensor_row_sets"] = replace(tables["sensor_row_sets"], frame=row_sets)
    prefixes = [f"{name}/" for name in withheld_sets]

    counts = [findings.metrics.get("desaturated/patients", 0)]
    if rows is not None and (threshold := config.get("task", {}).get("desaturated_below")):
        counts.append(rows["patient_id"][rows["label"] >= threshold].nunique())
    if counts[0] and any(map(is_small_count, counts)):
        prefixes.append("desaturated/")
        tables.pop("sensor_desaturation", None)
        conclusions = [text for text in conclusions if not text.startswith("Of the ")]
    if is_small_count(findings.metrics.get("patients_with_r2", 0)):
        prefixes += ["within_r2_median", "persistence/within_r2_median", "patients_beating_persistence"]
        tables.pop("sensor_tracking", None)
    metrics = {
        name: value for name, value in findings.metrics.items() if not name.startswith(tuple(prefixes))
    }
    return replace(findings, metrics=metrics, tables=tables, conclusions=conclusions)
