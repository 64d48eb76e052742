"""Precision-recall and decision curves of a classifier."""

import numpy as np
import pandas as pd

from icuboost.analysis.worst_group import split_groups
from icuboost.arrays import FloatArray
from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS, Estimate, count_patients_in_rarer_class
from icuboost.metrics.ratios import build_interval_columns, estimate_ratios

_POINT_COUNT = 100
# The decision curve ends at this multiple of the prevalence, within these limits.
_PREVALENCE_MULTIPLIER, _MIN_END_THRESHOLD, _MAX_END_THRESHOLD = 6, 0.1, 0.95


def compute_precision_recall(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the precision at the thresholds with recall 1%, 2%, …, in descending order of threshold."""
    risks = rows["prediction"][rows["label"] == 1]
    thresholds = np.unique(np.quantile(risks, np.arange(_POINT_COUNT) / _POINT_COUNT, method="lower"))[::-1]
    positive_counts = _count_predicted_positives(rows, thresholds)
    return pd.DataFrame(
        {
            "recall": positive_counts["true"] / len(risks),
            "precision": positive_counts["true"] / (positive_counts["true"] + positive_counts["false"]),
            "prevalence": len(risks) / len(rows),
            "patients": positive_counts["patients"],
        }
    )


def compute_decision_curve(rows: pd.DataFrame) -> pd.DataFrame:
    """Net benefit at threshold t: (true positives − false positives · t / (1 − t)) / rows."""
    prevalence = rows["label"].mean()
    max_threshold = np.clip(_PREVALENCE_MULTIPLIER * prevalence, _MIN_END_THRESHOLD, _MAX_END_THRESHOLD)
    thresholds = max_threshold * np.arange(1, _POINT_COUNT + 1) / _POINT_COUNT
    positive_counts, odds = _count_predicted_positives(rows, thresholds), thresholds / (1 - thresholds)
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "model": (positive_counts["true"] - odds * positive_counts["false"]) / len(rows),
            "act_on_all": prevalence - odds * (1 - prevalence),
            "patients": positive_counts["patients"],
        }
    )


def compute_net_benefit_by_group(rows: pd.DataFrame) -> pd.DataFrame:
    """In each group, the model's net benefit minus that of acting on all or on none, whichever is higher.

    The threshold is the prevalence in all rows. The gain is per 100 rows, and NaN with too few events.
    """
    threshold, records = rows["label"].mean(), []
    for name, selected in split_groups(rows).items():
        label, patient = selected["label"].to_numpy(), pd.factorize(selected["patient_id"])[0]
        gain = Estimate(np.nan, np.nan, np.nan)
        if count_patients_in_rarer_class(label, patient) >= MIN_INTERVAL_PATIENTS:
            benefit = 100 * (label - (1 - label) * threshold / (1 - threshold))
            gains = benefit * (selected["prediction"].to_numpy() >= threshold) - benefit * (benefit.sum() > 0)
            (gain,) = estimate_ratios(np.bincount(patient, gains)[None], np.bincount(patient)[None])
        records.append({"group": name, "patients": patient.max() + 1} | build_interval_columns("gain", gain))
    return pd.DataFrame(records)


def _count_predicted_positives(rows: pd.DataFrame, thresholds: FloatArray) -> dict[str, np.ndarray]:
    """Count the true positives, false positives and patients with a risk at or above each threshold."""
    risk, event = rows["prediction"], rows["label"] == 1
    max_patient_risk = risk.groupby(rows["patient_id"], observed=True).max()
    return {
        name: len(risks) - np.searchsorted(np.sort(risks), thresholds)
        for name, risks in {"true": risk[event], "false": risk[~event], "patients": max_patient_risk}.items()
    }
