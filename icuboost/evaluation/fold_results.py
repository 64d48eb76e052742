"""Builds a `Result` per model from the folds' predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icuboost.analysis.alarms import THRESHOLD_MULTIPLIERS
from icuboost.analysis.importance import build_importance_table
from icuboost.analysis.scores import BASELINE_PREFIX, get_prediction_array, score_models
from icuboost.cohort.data import HOUR
from icuboost.cohort.table import TaskTable
from icuboost.errors import format_list
from icuboost.evaluation.inspection import Inspection
from icuboost.evaluation.out_of_fold import Fold, FoldOutput, find_test_folds
from icuboost.evaluation.targets import find_labelled_stays
from icuboost.privacy import MIN_GROUP_PATIENTS, OMITTED_PATIENTS
from icuboost.results import OVERALL, Counts, Result, Table

_STAY_COLUMNS = ("stay_id", "patient_id", "site", "environment")


def build_results(
    table: TaskTable, folds: Sequence[Fold], outputs: Sequence[FoldOutput], group: str | None = None
) -> list[Result]:
    """One result per model. With `group`, each value of that stay column is scored on its own."""
    outputs_by_model = list(zip(*(output.models for output in outputs), strict=True))
    predicted = [pd.concat([fold.rows for fold in model]).sort_index() for model in outputs_by_model]
    rows = _build_row_metadata(table, predicted[0].index, folds, outputs, group)
    notes = _build_fold_notes(folds, outputs) + _fill_baselines(rows)
    counts = Counts(len(rows), rows["patient_id"].nunique(), rows["environment"].nunique())
    scores = score_models(rows, [get_prediction_array(frame) for frame in predicted], table.metrics)
    omitted_counts = _count_omitted_patients(table, folds)
    omitted = {OMITTED_PATIENTS: omitted_counts} if any(omitted_counts) else {}
    results = []
    for model, frame, (findings, draws) in zip(outputs_by_model, predicted, scores, strict=True):
        result = Result(
            counts=counts,
            headline=table.metrics[0],
            predictions=rows.join(frame).reset_index(drop=True),
            draws=draws,
            notes=list(notes),
        )
        result.merge_findings(findings)
        summaries = [{"fold": fold.name, **fit.summary} for fold, fit in zip(folds, model, strict=True)]
        result.tables["folds"] = Table("The model of each fold", pd.DataFrame(summaries).assign(**omitted))
        inspections = [fit.inspection for fit in model]
        result.tables |= _build_importance_tables(table, inspections) | _build_alarm_tables(
            table, folds, inspections, group
        )
        warm_up = [fit.warm_up for fit in model if fit.warm_up is not None]
        if warm_up and table.warm_up is not None:
            frame = pd.concat(warm_up).sort_index()
            frame = _build_row_metadata(table.warm_up, frame.index, folds, outputs, group).join(frame)
            result.tables["warm_up"] = Table("Warm-up rows", frame.reset_index(drop=True), row_level=True)
        results.append(result)
    return results


def _count_omitted_patients(table: TaskTable, folds: Sequence[Fold]) -> list[int]:
    """For each fold, the size of a small group that it neither trains on nor scores; 0 if there is none.

    The cohort's label mean less the training mean would reveal that group. Other shared figures cover the
    untrained environments and the other folds' stays, so those count as separate groups.
    """
    patient, environment = (pd.factorize(table.stays[name])[0] for name in ("patient_id", "environment"))
    is_labelled, is_scored = find_labelled_stays(table), np.any([fold.test for fold in folds], axis=0)
    counts = []
    for fold in folds:
        is_omitted = is_labelled & ~fold.train & ~fold.test
        group = 2 * np.isin(environment, environment[fold.train]) + is_scored
        sizes = (len(np.unique(patient[is_omitted & (group == group_index)])) for group_index in range(4))
        counts.append(min((size for size in sizes if 0 < size < MIN_GROUP_PATIENTS), default=0))
    return counts


def _build_row_metadata(
    table: TaskTable, index: pd.Index, folds: Sequence[Fold], outputs: Sequence[FoldOutput], group: str | None
) -> pd.DataFrame:
    """The columns of `Result.predictions` that no model changes."""
    stay = table.rows.stay[index]
    fold = find_test_folds(folds)[stay]
    stays = table.stays.filter([*_STAY_COLUMNS, "age", "sex"]).astype(
        dict.fromkeys(_STAY_COLUMNS, "category")
    )
    rows = stays.take(stay).set_axis(index)
    for name in _STAY_COLUMNS:
        rows[name] = rows[name].cat.remove_unused_categories()
    rows["hour"], rows["label"] = table.hour[index], table.label[index].astype(np.float64)
    rows["fold"] = pd.Categorical([fold.name for fold in folds]).take(fold)
    rows["group"] = rows[group] if group else pd.Series(OVERALL, index, dtype="category")
    for name, values in table.baselines.items():
        rows[BASELINE_PREFIX + name] = values[index].astype(np.float64)
    rows[BASELINE_PREFIX + "constant"] = np.array([output.constant for output in outputs])[fold]
    return rows


def _build_importance_tables(table: TaskTable, inspections: Sequence[Inspection]) -> dict[str, Table]:
    effects = [inspection.effects for inspection in inspections if inspection.effects]
    concepts = table.recipe.concepts if table.recipe else ()
    descriptions = {"time": "time since admission"} | {concept.name: concept.meaning for concept in concepts}
    return {"drivers": build_importance_table(effects, descriptions)} if effects else {}


def _build_alarm_tables(
    table: TaskTable, folds: Sequence[Fold], inspections: Sequence[Inspection], group: str | None
) -> dict[str, Table]:
    """The threshold and onset tables for `build_alarm_tables`. A fold without a model has thresholds of 1."""
    if table.onsets is None or not any(inspection.thresholds for inspection in inspections):
        return {}
    hours = (table.stays["last_hour"] - table.stays["first_hour"] + 1).to_numpy()
    hours = hours * find_labelled_stays(table)
    rows = [
        {"fold": fold.name, "horizon_hours": table.horizon_hours, "recorded_hours": hours[fold.test].sum()}
        | {setting: inspection.thresholds.get(setting, 1.0) for setting in THRESHOLD_MULTIPLIERS}
        for fold, inspection in zip(folds, inspections, strict=True)
    ]
    onsets = table.onsets[np.any([fold.test for fold in folds], axis=0)[table.onsets.stay]]
    stays = table.stays.take(onsets.stay).reset_index(drop=True)
    events = stays[["stay_id", "patient_id", "site"]].assign(
        group=stays[group] if group else OVERALL, hour=onsets.second / HOUR
    )
    return {
        "alarm_thresholds": Table("Alarm thresholds, from each fold's training patients", pd.DataFrame(rows)),
        "onsets": Table("When each event of the held-out stays began", events, row_level=True),
    }


def _fill_baselines(rows: pd.DataFrame) -> list[str]:
    """Fill missing baseline values in place, so that baseline and model are scored on the same rows."""
    notes = []
    for column in [name for name in rows if name.startswith(BASELINE_PREFIX)]:
        missing, name = int(rows[column].isna().sum()), column.removeprefix(BASELINE_PREFIX)
        if missing == len(rows):
            del rows[column]
            notes.append(f"The {name} baseline has no value on any scored row.")
        elif missing:
            rows[column] = rows[column].fillna(rows[BASELINE_PREFIX + "constant"])
            notes.append(f"On {missing:,} rows without a value, the {name} baseline predicts the constant.")
    return notes


def _build_fold_notes(folds: Sequence[Fold], outputs: Sequence[FoldOutput]) -> list[str]:
    pairs = list(zip(folds, outputs, strict=True))
    notes = []
    if names := [fold.name for fold, output in pairs if output.one_class]:
        notes.append(
            f"The training labels have one class, so the prediction is constant for: {format_list(names)}."
        )
    if names := [fold.name for fold, output in pairs if output.constant_anchor]:
        notes.append(
            f"The anchor is constant on the training rows, so γ does little for: {format_list(names)}."
        )
    return notes
