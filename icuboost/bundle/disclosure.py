"""Remove values that could identify a patient before fitting, so that no model file stores them."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from icuboost.arrays import IntArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.privacy import MIN_DIGEST_PATIENTS, MIN_EXPORT_PATIENTS, MIN_GROUP_PATIENTS


def check_patient_count(table: TaskTable) -> None:
    if (patient_count := len(np.unique(table.patient))) < MIN_EXPORT_PATIENTS:
        raise InputError(
            f"A model file requires at least {MIN_EXPORT_PATIENTS} training patients, got {patient_count}. "
            "A model of fewer would disclose their values. Add patients."
        )


def mask_rare_values(table: TaskTable) -> tuple[TaskTable, list[str]]:
    """Return the table without what distinguishes only a few patients, and the columns that changed.

    A model stores its columns' levels and means, and the mean of one patient is that patient's value.
    """
    warm_up = table.warm_up
    if warm_up and len(np.unique(warm_up.patient)) < MIN_GROUP_PATIENTS:  # a sensor's prior is their median
        warm_up = None
    parts = [table, warm_up] if warm_up else [table]
    patient = np.concatenate([part.patient for part in parts])
    changed = {}
    for name in table.features:
        column = original = pd.concat([part.features[name] for part in parts], ignore_index=True)
        replace_rare = _replace_rare_numbers if column.dtype.kind in "fiub" else _replace_rare_levels
        # Some models learn from the warm-up rows and others do not, so both sets of rows are checked.
        for row_count in sorted({len(table), len(patient)}):
            column = replace_rare(column, patient[:row_count])
        if column is not original:
            changed[str(name)] = column.array
    if warm_up:
        columns = {name: values[len(table) :] for name, values in changed.items()}
        warm_up = replace(warm_up, features=warm_up.features.assign(**columns))
    features = table.features.assign(**{name: values[: len(table)] for name, values in changed.items()})
    return replace(table, features=features, warm_up=warm_up), list(changed)


def _replace_rare_levels(column: pd.Series, patient: IntArray) -> pd.Series:
    """`patient` covers the column's first rows, which decide what is rare."""
    patient_counts = pd.Series(patient).groupby(column.array[: len(patient)], observed=True).nunique()
    rare = patient_counts < MIN_GROUP_PATIENTS
    if rare.any():
        column = column.mask(column.isin(patient_counts.index[rare]))
    # A linear model treats missing as one more level, whose coefficient would be these patients' residual.
    if not rare.all() and _is_small_group(patient[column.isna().to_numpy()[: len(patient)]]):
        column = column.fillna(patient_counts.idxmax())
    return column


def _replace_rare_numbers(column: pd.Series, patient: IntArray) -> pd.Series:
    """`patient` covers the column's first rows, which decide what is rare."""
    values = column.to_numpy()[: len(patient)]
    is_known = ~np.isnan(values)
    if not is_known.any():
        return column
    # A drug's rate is known for everyone, and is zero for nearly everyone.
    median = np.quantile(values[is_known].astype(np.float64), 0.5, method="lower").astype(values.dtype)
    differs = is_known & (values != median)
    varies = differs.any()
    if varies and not _is_small_group(patient[differs]):
        return column
    if _is_small_group(patient[values == median]):
        return column.mask(column.notna())
    if _is_small_group(patient[~is_known]):
        return column.where(column == median, median)
    return column.mask(column.notna(), median) if varies else column


def _is_small_group(patient: IntArray) -> bool:
    return 0 < int(np.count_nonzero(np.bincount(patient))) < MIN_GROUP_PATIENTS


def remove_small_sites(sites: Iterable[str], table: TaskTable) -> list[str]:
    """Keep the sites with enough patients in `table`. The name of a smaller one may identify a patient."""
    patient_counts = table.stays.take(np.unique(table.rows.stay)).groupby("site")["patient_id"].nunique()
    return [site for site in sites if patient_counts.get(site, 0) >= MIN_GROUP_PATIENTS]


def compute_label_digests(table: TaskTable) -> dict[str, set[str]]:
    """Return, by site, one hash of all its labels and one for each of its environments.

    `adapt` uses them to detect a model's training data under any ids. They disclose no single patient.
    """
    digests: dict[str, set[str]] = {}
    last_hour = table.stays["last_hour"].to_numpy("<i8")[table.rows.stay]
    site = table.get_stay_column("site")
    for groups in (site, table.get_stay_column("environment")):
        for rows in groups.groupby(groups).indices.values():
            if len(np.unique(table.patient[rows])) >= MIN_DIGEST_PATIENTS:
                # Equally many events among equally many rows would hash alike, so times count too.
                parts = (
                    table.label[rows].astype("<f4"),
                    table.rows.second[rows].astype("<i4"),
                    last_hour[rows],
                )
                order = np.lexsort(parts)
                digest = hashlib.sha256(b"".join(part[order].tobytes() for part in parts))
                digests.setdefault(site.iloc[rows[0]], set()).add(digest.hexdigest()[:32])
    return digests
