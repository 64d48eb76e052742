"""Anchor boosting, domain adaptation and an SaO2 virtual sensor for intensive-care data.

Each command has a function, which takes the command line's `key=value` strings, and objects by keyword:

- `dataset`: a wide or long DataFrame, read by the rules of `dataset=table`; or a path; or a dataset's name.
- `static`: a DataFrame or a path, with one row for each stay or patient.
- `model`: a scikit-learn classifier, regressor or pipeline; or a model's name.
- `config`: the path of a run's `config.yaml` or of a locked config, to start from.
- `log`: with False, the run is not stored, the working directory is untouched and MLflow is not imported.

Wrong input raises `InputError`.
"""

import os

# Imported on first use, so that the command line starts without pandas, scikit-learn and Numba.
lazy from icuboost.api import (
    adapt,
    build_features,
    compare_runs,
    describe_dataset,
    export,
    predict,
    run_experiment,
    run_sweep,
    tune_model,
    write_report,
)
lazy from icuboost.api.results import AdaptResult, RunResult, Summary, SweepResult
lazy from icuboost.bundle.model import DataWarning, load_model
lazy from icuboost.errors import InputError
lazy from icuboost.estimators.boosting import AnchorBoostingClassifier, AnchorBoostingRegressor
lazy from icuboost.estimators.linear import AnchorProbit, AnchorRegression

__all__ = [
    "AdaptResult",
    "AnchorBoostingClassifier",
    "AnchorBoostingRegressor",
    "AnchorProbit",
    "AnchorRegression",
    "DataWarning",
    "InputError",
    "RunResult",
    "Summary",
    "SweepResult",
    "adapt",
    "build_features",
    "compare_runs",
    "describe_dataset",
    "export",
    "load_model",
    "predict",
    "run_experiment",
    "run_sweep",
    "tune_model",
    "write_report",
]

# MLflow reads these when it is imported, and child processes inherit them.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    DO_NOT_TRACK="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_DISABLE_AGENT_HINT="1",
)
# MLflow cannot be imported by a user who has no home directory at all, as in some containers.
if os.path.expanduser("~") == "~":  # noqa: PTH111
    os.environ["HOME"] = os.sep
