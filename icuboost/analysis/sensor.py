"""The SaO2 paper's analysis of out-of-fold predictions. `detail/` columns enable further tables."""

import pandas as pd

from icuboost.analysis import sensor_decomposition, sensor_subsets
from icuboost.analysis.sensor_rows import (
    COMPONENT_COLUMNS,
    LOWER_BOUND_COLUMN,
    PERSISTENCE_COLUMN,
    READING_AGE_COLUMN,
    UPPER_BOUND_COLUMN,
    get_predictor_columns,
)
from icuboost.metrics.definitions import compute_percentage_error
from icuboost.results import Findings, Table


def analyse_sensor(
    rows: pd.DataFrame,
    warm_up: pd.DataFrame | None,
    folds: pd.DataFrame,
    *,
    gap_hours: float,
    desaturated_below: float,
    borrowed: bool,
) -> Findings:
    """`borrowed` is true if the warm-up rows used the stay's first reading as their history."""
    findings = _summarize_tracking_and_size(rows, folds)
    findings.merge_findings(sensor_subsets.score_row_sets(rows, warm_up, borrowed))
    findings.merge_findings(sensor_subsets.score_desaturation(rows, desaturated_below))
    if COMPONENT_COLUMNS["patient_anchor"] in rows:
        findings.merge_findings(sensor_decomposition.summarize_coefficients(folds))
        findings.merge_findings(sensor_decomposition.decompose_predictions(rows))
        findings.merge_findings(sensor_decomposition.compute_ablation(rows))
        findings.merge_findings(sensor_subsets.score_by_reading_age(rows, gap_hours))
        if 0 < (missing_uptake_count := int((~rows["detail/uptake_known"]).sum())) < len(rows):
            findings.notes.append(
                f"On {missing_uptake_count:,} rows without an oxygen-uptake sample, the cOUR term is zero."
            )
    if LOWER_BOUND_COLUMN in rows:
        findings.merge_findings(
            sensor_subsets.compute_interval_coverage(rows, folds["interval_level"].iloc[0])
        )
    if rows["group"].nunique() > 1:
        findings.notes.append(
            "Except for its ablation, the SaO2 analysis pools the rows of all left-out groups."
        )
    findings.tables["sensor_trace"] = Table("One stay", _build_stay_trace(rows), row_level=True)
    findings.tables["sensor_readings"] = Table("Every reading", rows[["label", "prediction"]], row_level=True)
    return findings


def compute_patient_errors(rows: pd.DataFrame) -> pd.DataFrame:
    """Each predictor's MAPE and R² (Eqs. 44 and 45). R² is NaN for a patient whose readings never vary."""
    patient, label = rows["patient_id"], rows["label"]
    labels = label.groupby(patient, observed=True)
    variance = labels.var(ddof=0).where(labels.max() > labels.min())
    frame = labels.size().to_frame("rows")
    for name, column in get_predictor_columns(rows).items():
        errors = {"mape": compute_percentage_error(label, rows[column]), "mse": (label - rows[column]) ** 2}
        means = pd.DataFrame(errors).groupby(patient, observed=True).mean()
        frame[f"{name}_mape"], frame[f"{name}_r2"] = means["mape"], 1 - means["mse"] / variance
    return frame.reset_index()


def _summarize_tracking_and_size(rows: pd.DataFrame, folds: pd.DataFrame) -> Findings:
    patients = compute_patient_errors(rows)
    varying = patients.dropna(subset="model_r2")
    r2, persistence_r2 = varying["model_r2"], varying["persistence_r2"]
    size = folds.filter(["inputs", "trees", "leaves"]).mean()
    metrics = {
        "within_r2_median": r2.median(),
        "persistence/within_r2_median": persistence_r2.median(),
        "patients_beating_persistence": (r2 > persistence_r2).sum(),
        "patients_with_r2": len(varying),
        "patients_without_r2": len(patients) - len(varying),
        **size,
    }
    tracking = {
        "patients": len(varying),
        "median R²": metrics["within_r2_median"],
        "persistence's": metrics["persistence/within_r2_median"],
        "patients beating it": metrics["patients_beating_persistence"],
    }
    title = "Tracking within the patients whose readings vary" + ", and the mean size per fold" * bool(
        len(size)
    )
    summary = pd.DataFrame([tracking | size.round().astype(int).to_dict()])
    tables = {
        "sensor_tracking": Table(title, summary, in_terminal=True),
        "sensor_patients": Table("Each patient's error", patients, row_level=True),
    }
    return Findings({name: float(value) for name, value in metrics.items()}, tables)


def _build_stay_trace(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the stay with the most readings, so that the choice is independent of the errors."""
    stay = rows[rows["stay_id"] == rows["stay_id"].value_counts().idxmax()]
    columns = [
        "stay_id",
        "hour",
        "label",
        "prediction",
        PERSISTENCE_COLUMN,
        *COMPONENT_COLUMNS.values(),
        READING_AGE_COLUMN,
        LOWER_BOUND_COLUMN,
        UPPER_BOUND_COLUMN,
    ]
    return stay.filter(columns).rename(columns=lambda name: name.rpartition("/")[2]).astype({"stay_id": str})
