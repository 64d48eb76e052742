"""The sensor's calls to XGBoost.

This file also runs as a script in the environments of XGBoost 2.1.4, so it imports nothing of icuboost:
`python xgboost_calls.py FUNCTION` reads the arguments from standard input and writes the result to standard
output, both as an `.npz` archive without pickles.
"""

import io
import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost

Arrays = dict[str, Any]


def load_booster(model: str) -> xgboost.Booster:
    return xgboost.Booster(model_file=bytearray(model.encode()))


def build_absolute_error_objective(
    arguments: Arrays,
) -> Callable[[np.ndarray, xgboost.DMatrix], tuple[np.ndarray, np.ndarray]]:
    """The gradient of absolute error smoothed around zero. A constant curvature bounds the steps."""
    label, weight, smoothing = arguments["label"], arguments["weight"], float(arguments["smoothing"])
    return lambda estimate, _: (weight * np.clip((estimate - label) / smoothing, -1, 1), weight)


def train_booster(arguments: Arrays) -> Arrays:
    """Grow trees from a margin. With validation rows, keep only the rounds up to their lowest error."""
    matrix = xgboost.DMatrix(
        arguments["inputs"],
        arguments["label"],
        weight=arguments["weight"],
        base_margin=arguments["margin"],
        nthread=1,
    )
    early_stopping: dict[str, Any] = {}
    if "validation_label" in arguments:
        validation = xgboost.DMatrix(
            arguments["validation_inputs"],
            arguments["validation_label"],
            base_margin=arguments["validation_margin"],
            nthread=1,
        )
        early_stopping = {
            "evals": [(validation, "validation")],
            "early_stopping_rounds": int(arguments["patience"]),
        }
    # One thread, because the order in which threads add up histograms can change a tree.
    parameters = json.loads(str(arguments["parameters"])) | {"nthread": 1, "base_score": 0.0}
    loss = build_absolute_error_objective(arguments) if "smoothing" in arguments else None
    booster = xgboost.train(
        parameters, matrix, int(arguments["rounds"]), obj=loss, verbose_eval=False, **early_stopping
    )
    if early_stopping:
        booster = booster[: booster.best_iteration + 1]
    return {"model": np.frombuffer(booster.save_raw("json"), np.uint8)}


def predict_outputs(arguments: Arrays) -> Arrays:
    """The margin plus the trees, and the library's own prediction, which only the patched one blends."""
    booster = load_booster(arguments["model"].tobytes().decode())
    matrix = xgboost.DMatrix(arguments["inputs"], base_margin=arguments["margin"])
    boosted = booster.predict(matrix, output_margin=True)
    if "custom_integral" not in arguments:
        return {"boosted": boosted}
    booster.set_param({name: float(arguments[name]) for name in ("custom_b", "custom_b1")})
    matrix.set_float_info("custom_integral", arguments["custom_integral"])
    return {"boosted": boosted, "blended": booster.predict(matrix)}


if __name__ == "__main__":
    function = {"train_booster": train_booster, "predict_outputs": predict_outputs}[sys.argv[1]]
    np.savez(sys.stdout.buffer, **function(dict(np.load(io.BytesIO(sys.stdin.buffer.read())))))
