"""Decomposition of a sensor's prediction into three components, and ablation of β and β₁."""

import numpy as np
import pandas as pd

from icuboost.analysis.scores import build_difference_columns, compute_draws_by_group
from icuboost.analysis.sensor_rows import COMPONENT_COLUMNS, MAPE_METRICS, PERSISTENCE_COLUMN
from icuboost.arrays import FloatArray
from icuboost.metrics.bootstrap import Estimate
from icuboost.metrics.definitions import compute_percentage_error
from icuboost.results import OVERALL, Findings, Table


def decompose_predictions(rows: pd.DataFrame) -> Findings:
    """Eqs. 41 and 42, in %.

    A part's variance share is Cov(part, prediction) / Var(prediction). Its work share is its share of the
    mean absolute movement away from the last reading. The error credit is the patient anchor's share of the
    gain in pooled MAPE over persistence, and is undefined without a gain.
    """
    components = rows[list(COMPONENT_COLUMNS.values())].to_numpy(copy=True)
    centred = components - components.mean(axis=0)
    variance = _to_percentages(centred.sum(axis=1) @ centred * (np.ptp(components.sum(axis=1)) > 0))
    components[:, 0] -= rows[PERSISTENCE_COLUMN].to_numpy()
    work_share = _to_percentages(np.abs(components).mean(axis=0))
    persistence_mape, anchor_mape, model_mape = (
        compute_percentage_error(rows["label"].to_numpy(), rows[name].to_numpy()).mean()
        for name in (PERSISTENCE_COLUMN, COMPONENT_COLUMNS["patient_anchor"], "prediction")
    )
    error_credit = (
        100 * (persistence_mape - anchor_mape) / (persistence_mape - model_mape)
        if model_mape < persistence_mape
        else np.nan
    )
    frame = pd.DataFrame(
        {"part": list(COMPONENT_COLUMNS), "variance_share": variance, "work_share": work_share}
    )
    frame["error_credit"] = [error_credit, np.nan, np.nan]
    metrics = {
        f"{part}/{share}": float(value)
        for part, shares in frame.set_index("part").iterrows()
        for share, value in shares.dropna().items()
    }
    return Findings(metrics, {"sensor_anatomy": Table("Shares of the three parts (%)", frame)})


def compute_ablation(rows: pd.DataFrame) -> Findings:
    """The scores of the same trees with coefficients set to zero, and their change from the full sensor's."""
    anchor, trees, uptake = rows[list(COMPONENT_COLUMNS.values())].to_numpy().T
    tree_sum = rows["detail/tree_sum"].to_numpy()
    variants = {
        ("no_beta1", "β₁ = 0"): anchor + trees,
        ("no_beta", "β = 0"): anchor + tree_sum + uptake,
        ("no_betas", "β = β₁ = 0"): anchor + tree_sum,
        ("patient_anchor", "patient anchor alone"): anchor,
    }
    full, *draws = compute_draws_by_group(rows, [anchor + trees + uptake, *variants.values()], MAPE_METRICS)
    findings, records = Findings(), []
    for (name, title), variant in zip(variants, draws, strict=True):
        for metric in MAPE_METRICS:
            value = findings.metrics[f"{name}/{metric}"] = float(variant[OVERALL, metric][0])
            change = Estimate.from_difference(variant[OVERALL, metric], full[OVERALL, metric])
            findings.metrics[f"{name}/{metric}_change"] = change.value
            records.append(
                {"variant": title, "metric": metric, "value": value}
                | build_difference_columns(change, metric)
            )
    title = "The same trees without a coefficient, minus the full sensor (95% intervals)"
    findings.tables["sensor_ablation"] = Table(title, pd.DataFrame(records))
    return findings


def summarize_coefficients(folds: pd.DataFrame) -> Findings:
    """The patient anchor's coefficients, β and β₁ in each fold, and their means."""
    frame = folds.filter(["c0", "c1", "c2", "prior", "beta", "beta1"])
    frame.insert(3, "c1_plus_c2", frame["c1"] + frame["c2"])
    frame = frame.set_axis(folds["fold"].astype(str))
    means = frame.mean()
    frame = pd.concat([frame, means.to_frame("(mean)").T]).rename_axis("fold").reset_index()
    title = "Patient anchor = c0 + c1 × last reading + c2 × mean reading"
    metrics = {f"coefficient/{name}": float(value) for name, value in means.items()}
    return Findings(metrics, {"sensor_coefficients": Table(title, frame)})


def _to_percentages(values: FloatArray) -> FloatArray:
    return 100 * values / values.sum() if values.sum() else np.full(len(values), np.nan)
