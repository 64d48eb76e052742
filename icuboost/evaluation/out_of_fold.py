"""Out-of-fold fitting and prediction, shared by grouped_cv, holdout and loeo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.estimators.capabilities import HasDetails, HasSummary, predict_expected_label
from icuboost.evaluation.anchor_sizes import is_constant_anchor
from icuboost.evaluation.inspection import Inspection, inspect_models
from icuboost.jobs import Job, Plan
from icuboost.metrics.definitions import METRICS
from icuboost.plugins.capabilities import fit_path_models
from icuboost.plugins.contracts import Fitted, Model, Problem


@dataclass(frozen=True)
class Fold:
    """Masks over the table's stays."""

    name: str
    train: BoolArray
    test: BoolArray
    inner: bool = False  # used only to select a setting, so its models are not inspected


@dataclass(frozen=True)
class FoldPrediction:
    """One model on one fold. The frames are indexed by row position in the whole table."""

    rows: pd.DataFrame  # prediction, and the model's detail/<name> columns
    warm_up: pd.DataFrame | None
    summary: Mapping[str, float]
    inspection: Inspection = field(default_factory=Inspection)


@dataclass(frozen=True)
class FoldOutput:
    models: Sequence[FoldPrediction]
    constant: float
    one_class: bool = False  # the training labels had one class, so every prediction is the constant
    constant_anchor: bool = False


def predict_folds(problem: Problem, models: Sequence[Model], folds: Sequence[Fold]) -> Plan[list[FoldOutput]]:
    """Folds with the same training stays share one fit."""
    table = problem.table
    keys = [_compute_fit_key(table, fold) for fold in folds]
    merged: dict[bytes, Fold] = {}
    for key, fold in zip(keys, folds, strict=True):
        _require_valid_fold(table, fold)
        other = merged.get(key, fold)
        merged[key] = Fold("", fold.train, fold.test | other.test, fold.inner and other.inner)
    outputs = yield [
        Job(
            fit_predict_fold,
            problem,
            (tuple(models), fold),
            len(models) * int(fold.train[table.rows.stay].sum()),
        )
        for fold in merged.values()
    ]
    by_key = dict(zip(merged, outputs, strict=True))
    return [_select_stays(by_key[key], table, fold.test) for key, fold in zip(keys, folds, strict=True)]


def fit_predict_fold(problem: Problem, models: Sequence[Model], fold: Fold, *, threads: int) -> FoldOutput:
    table, test = problem.table, fold.test
    early_stopping_table = table.select_stays(test) if table.optimistic else None
    training = problem.build_training(fold.train, threads, watched=early_stopping_table)
    label = training.table.label
    constant = float(METRICS[table.metrics[0]].constant(label))
    if table.binary and label.min() == label.max():
        rows = pd.DataFrame({"prediction": constant}, index=find_row_indexes(table, test))
        return FoldOutput([FoldPrediction(rows, None, {})] * len(models), constant, one_class=True)
    fitted = fit_path_models(training, models)
    inspections = [Inspection()] * len(fitted) if fold.inner else inspect_models(fitted, training)
    constant_anchor = is_constant_anchor(training.anchor)
    del training  # together with the scored rows, it would be a second copy of the whole table
    scored = table.select_stays(test)
    predicted = [
        replace(_predict_test_rows(model, table, scored, test), inspection=inspection)
        for model, inspection in zip(fitted, inspections, strict=True)
    ]
    return FoldOutput(predicted, constant, constant_anchor=constant_anchor)


def find_test_folds(folds: Sequence[Fold]) -> IntArray:
    """The index of the fold that scores each stay; 0 if none does."""
    return np.argmax([fold.test for fold in folds], axis=0)


def find_row_indexes(table: TaskTable, stays: BoolArray) -> IntArray:
    return np.flatnonzero(stays[table.rows.stay])


def _predict_test_rows(
    fitted: Fitted, table: TaskTable, scored: TaskTable, test: BoolArray
) -> FoldPrediction:
    rows = _build_prediction_frame(fitted, scored, find_row_indexes(table, test))
    _require_valid_predictions(rows["prediction"].to_numpy(), table.binary, fitted)
    warm_up = None
    if table.warm_up is not None and scored.warm_up is not None and len(scored.warm_up):
        warm_up = _build_prediction_frame(fitted, scored.warm_up, find_row_indexes(table.warm_up, test))
    return FoldPrediction(rows, warm_up, dict(fitted.fit_summary()) if isinstance(fitted, HasSummary) else {})


def _build_prediction_frame(fitted: Fitted, scored: TaskTable, index: IntArray) -> pd.DataFrame:
    frame = pd.DataFrame(
        {"prediction": predict_expected_label(fitted, scored.features, scored.binary)}, index=index
    )
    if isinstance(fitted, HasDetails):
        frame = frame.join(fitted.details(scored.features).add_prefix("detail/").set_axis(index))
    return frame


def _require_valid_predictions(prediction: FloatArray, binary: bool, fitted: Fitted) -> None:
    """Dropping the rows with invalid predictions would bias the score in the model's favour."""
    is_valid = (prediction >= 0) & (prediction <= 1) if binary else np.isfinite(prediction)
    if not is_valid.all():
        raise RuntimeError(
            f"{type(fitted).__name__} returned invalid predictions "
            f"for {(~is_valid).sum()} of {len(is_valid)} rows."
        )


def _require_valid_fold(table: TaskTable, fold: Fold) -> None:
    patient = table.stays["patient_id"]
    if patient[fold.train].isin(patient[fold.test]).any():
        raise RuntimeError(f"A patient is in both the train and test sets of fold {fold.name}.")
    for purpose, stays in (("train on", fold.train), ("score", fold.test)):
        if not stays[table.rows.stay].any():
            raise InputError(
                f"Fold {fold.name} has no labelled rows to {purpose}. Change the evaluation settings."
            )


def _compute_fit_key(table: TaskTable, fold: Fold) -> bytes:
    # Under protocol=paper the fit depends on the scored rows too.
    return np.packbits([fold.train, fold.test] if table.optimistic else fold.train).tobytes()


def _select_stays(output: FoldOutput, table: TaskTable, stays: BoolArray) -> FoldOutput:
    def select_rows(predicted: FoldPrediction) -> FoldPrediction:
        warm_up = predicted.warm_up
        if warm_up is not None and table.warm_up is not None:
            warm_up = warm_up.loc[find_row_indexes(table.warm_up, stays)]
        return replace(predicted, rows=predicted.rows.loc[find_row_indexes(table, stays)], warm_up=warm_up)

    return replace(output, models=[select_rows(predicted) for predicted in output.models])
