"""Suppression of small groups in result tables, and of complementary rows that would disclose them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from icuboost.analysis.diagnostics import compute_cohort_totals
from icuboost.analysis.subgroups import assign_subgroups
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.report.redaction.suppression import Suppression, count_patients, is_small_count
from icuboost.results import Findings, Table

WITHHELD_ATTRIBUTE = "withheld"  # the key of `DataFrame.attrs` that says that a table is incomplete
WITHHELD_NOTE = (
    f"Groups of fewer than {MIN_GROUP_PATIENTS} patients are not shown. Neither are figures from which they "
    "could be worked out."
)

_GROUP_COLUMNS = ["group", "target", "left out"]
LABEL_COLUMNS = ["prevalence", "label_mean", "label_sd"]
_DURATION_COLUMNS = ["mean_days", "mean_icu_stay_days", "mean_hospital_stay_days"]
_CURVE_TABLES = ("precision_recall", "decision_curve")
# These tables do not partition the scored rows, so a withheld row needs no complementary suppression.
_NON_PARTITION_TABLES = (
    "regime_",
    "local_curve",
    "more_patients",
    "model_history",
    "sensor_row_sets",
    *_CURVE_TABLES,
)


def get_withheld_note(frame: pd.DataFrame) -> str:
    return WITHHELD_NOTE if frame.attrs.get(WITHHELD_ATTRIBUTE) else ""


def redact_table(name: str, table: Table, suppression: Suppression) -> Table:
    frame = table.frame
    groups = suppression.environments if name == "environments" else suppression.groups
    withheld = frame.filter(_GROUP_COLUMNS * (not name.endswith("subgroups"))).isin(groups).any(axis=1)
    withheld |= frame.filter(["target"]).isin(suppression.folds).any(axis=1)
    withheld |= frame.filter(["site"]).isin(suppression.small_names).any(axis=1)
    withheld |= frame.filter(["environment"]).isin(suppression.environments).any(axis=1)
    if "patients" in frame:
        patients = pd.to_numeric(frame["patients"], errors="coerce")
        is_small = is_small_count(patients) & ~withheld
        if is_small.any() and not name.startswith(_NON_PARTITION_TABLES):
            withheld |= _find_complements(frame, patients.where(~withheld), is_small)
        withheld |= is_small
    columns = frame.columns.intersection([f"{group} left out" for group in groups])
    return _replace_frame(table, frame[~withheld].drop(columns=columns))


def _find_complements(frame: pd.DataFrame, patients: pd.Series, is_small: pd.Series) -> pd.Series:
    """Mask the rows of the smallest sufficient group in each partition (`by`) that has a small group."""
    partition = frame["by"] if "by" in frame else pd.Series("", frame.index)
    group = frame["group"] if "group" in frame else frame.index.to_series()
    candidates = patients[(patients >= MIN_GROUP_PATIENTS) & partition.isin(partition[is_small])]
    smallest = candidates.groupby(partition).idxmin()
    return group.eq(partition.map(smallest.map(group)))


def _replace_frame(table: Table, frame: pd.DataFrame) -> Table:
    if frame.equals(table.frame):
        return table
    frame = frame.reset_index(drop=True)
    frame.attrs[WITHHELD_ATTRIBUTE] = True
    return replace(table, frame=frame)


def redact_cohort(tables: Mapping[str, Table], suppression: Suppression) -> dict[str, Table]:
    """The `cohort` table, and `compute_cohort_totals` if its rows no longer sum to the totals."""
    if "cohort" not in tables:
        return {}
    cohort = tables["cohort"].frame
    shown = cohort[~cohort["environment"].isin(suppression.environments)]
    has_few_uncovered = is_small_count(len(suppression.uncovered_environments))
    withholds_duration = pd.Series(False, shown.index)
    if has_few_uncovered and len(shown):  # the cohort flow counts the hours of all stays
        withholds_duration[shown["patients"].idxmin()] = True
    if "label_mean" in shown:  # a label that is itself a duration would isolate the unlabelled stays
        withholds_duration |= is_small_count(shown["patients"] - shown["labelled_patients"]) & (
            shown["rows"] <= shown["stays"]
        )
    withholds_labels = pd.Series(suppression.withholds_label_statistics, shown.index)
    shown = shown.assign(
        **shown.filter(_DURATION_COLUMNS).mask(withholds_duration, axis=0),
        **shown.filter(LABEL_COLUMNS).mask(withholds_labels, axis=0),
    )
    redacted = {"cohort": _replace_frame(tables["cohort"], shown)}
    if suppression.environments:
        is_uncounted = cohort["environment"].isin(suppression.uncovered_environments) & (
            has_few_uncovered or suppression.excludes_rows
        )
        counted = cohort.assign(rows=cohort["rows"].mask(is_uncounted, 0))
        redacted |= compute_cohort_totals({"cohort": Table("", counted)})
        redacted["cohort_totals"].frame.attrs[WITHHELD_ATTRIBUTE] = bool(cohort["rows"][is_uncounted].any())
    return redacted


def downsample_curves(tables: Mapping[str, Table], rows: pd.DataFrame) -> dict[str, Table]:
    """Keep the points of the threshold curves whose differences are sums over enough patients."""
    if not set(_CURVE_TABLES) <= tables.keys():
        return {}
    risk = rows["prediction"].to_numpy()
    order = np.argsort(-risk)
    patient = pd.factorize(rows["patient_id"])[0][order]
    recall, decisions = (tables[name].frame for name in _CURVE_TABLES)
    positive_counts = (
        (recall["recall"] * rows["label"].sum() / recall["precision"]).round().astype(int),
        pd.Series(np.searchsorted(-risk[order], -decisions["threshold"], side="right"), decisions.index),
    )
    downsampled = {}
    for name, positive_count in zip(_CURVE_TABLES, positive_counts, strict=True):
        retained, start = [], 0
        for index, stop in positive_count.sort_values(kind="stable").items():
            if not (_has_few_patients(patient[start:stop]) or _has_few_patients(patient[stop:])):
                retained.append(index)
                start = stop
        downsampled[name] = replace(tables[name], frame=tables[name].frame.loc[sorted(retained)])
    return downsampled


def _has_few_patients(patient: np.ndarray) -> bool:
    # A short prefix is usually sufficient, which avoids a pass over all rows for each point.
    return all(is_small_count(len(pd.unique(part))) for part in (patient[:1000], patient))


def find_small_subgroups(rows: pd.DataFrame) -> set[str]:
    """Return the small subgroups' names as a verdict formats them, such as "age under 18"."""
    counts = {kind: count_patients(rows, values) for kind, values in assign_subgroups(rows).items()}
    return {
        f"{kind} {name}"
        for kind, patient_counts in counts.items()
        for name in patient_counts.index[is_small_count(patient_counts)]
    }


def redact_verdict[Kind: Findings](findings: Kind, rows: pd.DataFrame | None) -> Kind:
    """Redact the tables of `adapt` that compare one subgroup with the rest, or describe one input."""
    tables, conclusions = dict(findings.tables), findings.conclusions
    if "local_subgroups" in tables:
        frame = tables["local_subgroups"].frame
        kind = frame["group"].str.partition(" ")[0]
        if rows is None:
            unlisted = tables["scores"].frame["patients"].max() - frame["patients"].groupby(kind).sum()
            exposed = list(unlisted.index[unlisted != 0])
        else:
            exposed = [name.partition(" ")[0] for name in find_small_subgroups(rows)]
        tables["local_subgroups"] = _replace_frame(tables["local_subgroups"], frame[~kind.isin(exposed)])
        conclusions = [
            text.rpartition(": ")[0] + "."
            if text.startswith("Warning:") and any(f"for {name} " in text for name in exposed)
            else text
            for text in conclusions
        ]
    if "compatibility" in tables:
        frame = tables["compatibility"].frame
        stay_count = tables["cohort"].frame["stays"].sum() if "cohort" in tables else 0
        is_rare = (frame["stays_measured_here"] * stay_count < MIN_GROUP_PATIENTS - 0.5) & (
            frame["stays_measured_here"] > 0
        )
        frame = frame.assign(
            per_day_here=frame["per_day_here"].mask(is_rare),
            outside_training_range=frame["outside_training_range"].mask(frame["median_here"].isna()),
        )
        tables["compatibility"] = _replace_frame(tables["compatibility"], frame)
    return replace(findings, tables=tables, conclusions=conclusions)
