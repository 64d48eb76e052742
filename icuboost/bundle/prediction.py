"""Predict for a cohort, keyed by stay and hour. It needs no label and uses no future data."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icuboost.bundle.compatibility import check_inputs
from icuboost.bundle.contents import Bundle
from icuboost.cohort.data import HOUR, Cohort, Rows
from icuboost.cohort.data_notes import list_data_notes
from icuboost.errors import InputError, format_count, format_list
from icuboost.estimators.capabilities import HasDetails, predict_expected_label
from icuboost.estimators.recalibration import Recalibrated

_BATCH_ROWS = 400_000  # bounds the features' memory, which is a hundred times that of the predictions
_INTERVAL_COLUMNS = ("interval_low", "interval_high")


@dataclass(frozen=True)
class Predictions:
    frame: pd.DataFrame  # stay_id, hour, prediction, then the model's detail columns
    notes: list[str]


def predict_cohort(
    bundle: Bundle, cohort: Cohort, gamma: float | None = None, units_checked: Collection[str] = ()
) -> Predictions:
    estimator = bundle.estimators[bundle.resolve_gamma(gamma)]
    input_notes = check_inputs(bundle, cohort, units_checked)
    notes = [*bundle.warnings, *_collect_data_notes(bundle, cohort, units_checked), *input_notes]
    batch = cohort.grid_offsets[:-1] // _BATCH_ROWS
    parts = [
        _predict_batch(bundle, estimator, cohort.select_stays(batch == batch_index))
        for batch_index in np.unique(batch)
    ]
    frames = [part for part in parts if part is not None]
    at_hour = (bundle.target.at_second or 0) / HOUR
    if not frames:
        raise InputError(
            f"The model predicts at hour {at_hour:g} only, and no stay's record covers that hour."
        )
    frame = pd.concat(frames, ignore_index=True)
    if bundle.target.at_second is not None and len(frame) < len(cohort.stays):
        stays = format_count(len(cohort.stays) - len(frame), "stay")
        notes.append(
            f"The model predicts at hour {at_hour:g} only, so there is no row for {stays} whose record does "
            "not cover that hour."
        )
    if missing_count := int(frame["prediction"].isna().sum()):
        notes.append(
            f"{missing_count:,} of {len(frame):,} rows have no prediction, as no reading is old enough yet."
        )
    if isinstance(estimator, Recalibrated) and _INTERVAL_COLUMNS[0] in frame:
        notes.append(
            "The intervals are the sender's, moved with the prediction. Their coverage here is unchecked."
        )
    if bundle.target.log_offset is not None:
        frame.insert(3, "value", np.exp(frame["prediction"]) - bundle.target.log_offset)
    if bundle.synthetic or cohort.synthetic:
        frame["synthetic"] = True
    return Predictions(frame, notes)


def _collect_data_notes(bundle: Bundle, cohort: Cohort, units_checked: Collection[str]) -> list[str]:
    """Return data-quality notes, and name the training filters, which may use future data."""
    names = [concept.name for concept in bundle.recipe.concepts]
    notes = [*list_data_notes(cohort, names, units_checked), *cohort.private_notes]
    settings = bundle.settings["cohort"].items()
    if filters := [f"{key}={value}" for key, value in settings if value and key != "units_checked"]:
        notes.append(
            f"Every stay gets predictions, but the model learnt from stays with {format_list(filters)}."
        )
    return notes


def _predict_batch(bundle: Bundle, estimator: Any, cohort: Cohort) -> pd.DataFrame | None:
    rows = cohort.select_alive_rows(_select_prediction_rows(cohort, bundle.target.at_second))
    if not len(rows):
        return None
    keys = {"stay_id": cohort.stays["stay_id"].take(rows.stay).array, "hour": rows.second / HOUR}
    outputs = _compute_outputs(estimator, bundle.recipe.features(cohort, rows), bundle.target.binary)
    return pd.concat([pd.DataFrame(keys), outputs], axis=1)


def _select_prediction_rows(cohort: Cohort, at_second: int | None) -> Rows:
    if at_second is None:
        return cohort.build_hourly_rows()
    hour = at_second / HOUR
    stay = np.flatnonzero((cohort.stays["first_hour"] <= hour) & (cohort.stays["end_hour"] >= hour))
    return Rows(stay.astype(np.int32), np.full(len(stay), at_second, dtype=np.int32))


def _compute_outputs(estimator: Any, features: pd.DataFrame, binary: bool) -> pd.DataFrame:
    """Return the prediction and details. A recalibration shifts the interval and adds a component."""
    if not isinstance(estimator, Recalibrated):
        frame = pd.DataFrame({"prediction": predict_expected_label(estimator, features, binary)})
        return frame.join(estimator.details(features)) if isinstance(estimator, HasDetails) else frame
    frame = _compute_outputs(estimator.source, features, binary)
    prediction = estimator.calibration(frame["prediction"].to_numpy())
    shift = prediction - frame["prediction"]
    # A slope below 1 shrinks the predictions but not their errors, so the interval width is unchanged.
    shifted = {name: frame[name] + shift for name in _INTERVAL_COLUMNS if name in frame}
    if frame.shape[1] > 1:
        shifted["recalibration_part"] = shift + frame.get("recalibration_part", 0)
    return frame.assign(prediction=prediction, **shifted)
