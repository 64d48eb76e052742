"""Export a model in LightGBM's or XGBoost's native format, which loads without icuboost."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from icuboost.errors import InputError
from icuboost.estimators.boosting import AnchorBoostingClassifier
from icuboost.estimators.capabilities import ExportsLightGbm, ExportsXgBoost
from icuboost.estimators.columns import ColumnSchema
from icuboost.estimators.recalibration import Recalibrated
from icuboost.estimators.sensor.virtual_sensor import VirtualSensor

MARGIN_COLUMN = "base_margin"
FILE_SIGNATURES = {"lightgbm": b"tree\nversion=", "xgboost": b'{"learner"'}  # of each library's files


def serialize_native_model(estimator: Any, library: str) -> bytes:
    """LightGBM's text format, or XGBoost's JSON."""
    if isinstance(estimator, Recalibrated):
        raise InputError(
            f"--format {library} cannot store a recalibration. Export the source model, and "
            f"apply the intercept {estimator.calibration.intercept:.6g} and the slope "
            f"{estimator.calibration.slope:.6g} yourself"
            + (" to its log odds." if estimator.calibration.binary else ".")
        )
    if library == "lightgbm" and isinstance(estimator, ExportsLightGbm):
        return estimator.to_lightgbm().model_to_string().encode()
    if library == "xgboost" and isinstance(estimator, ExportsXgBoost):
        return bytes(estimator.to_xgboost().save_raw("json"))
    raise InputError(
        f"This model has no {library} form. --format lightgbm takes anchor_boosting and lightgbm, and "
        "--format xgboost takes the sensors and xgboost. Omit --format for any other model."
    )


def build_native_inputs(estimator: Any, features: pd.DataFrame) -> pd.DataFrame:
    """Return the native model's input columns. For a sensor, the last is its base margin."""
    if isinstance(estimator, VirtualSensor):
        return features[list(estimator.columns.inputs)].assign(
            **{MARGIN_COLUMN: estimator.compute_base_margin(features)}
        )
    if not isinstance(columns := getattr(estimator, "columns_", None), ColumnSchema):
        return features
    # XGBoost reads a category's code, not its name.
    levels = {
        name: values for name, values in zip(features, columns.levels, strict=True) if values is not None
    }
    return features.assign(**{name: features[name].cat.set_categories(levels[name]) for name in levels})


def describe_native_usage(estimator: Any) -> Sequence[str]:
    instructions = ["It takes the columns that icuboost.load_model(FILE).features(measurements) gives."]
    if isinstance(estimator, VirtualSensor):
        instructions.append(
            f"Pass the column {MARGIN_COLUMN} as the {MARGIN_COLUMN} of the DMatrix, "
            "and the others as its data."
        )
    if isinstance(estimator, AnchorBoostingClassifier):
        instructions.append("It predicts probit scores. For probabilities, apply scipy.stats.norm.cdf.")
    return instructions
