"""Column names of a frame of SaO2 predictions, and scores on row subsets."""

import pandas as pd

from icuboost.analysis.scores import BASELINE_PREFIX
from icuboost.arrays import BoolArray
from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS, Estimate, compute_score_draws
from icuboost.metrics.definitions import compute_score

MAPE_METRICS = ("mape_macro", "mape_pooled", "mape_trimmed", "mape_median")
PERSISTENCE_COLUMN = BASELINE_PREFIX + "persistence"
COMPONENT_COLUMNS = {name: f"detail/{name}" for name in ("patient_anchor", "tree_part", "uptake_part")}
READING_AGE_COLUMN = "detail/reading_age"
LOWER_BOUND_COLUMN, UPPER_BOUND_COLUMN = "detail/interval_low", "detail/interval_high"


def get_predictor_columns(rows: pd.DataFrame) -> dict[str, str]:
    """The column of the model, and of each baseline that covers all of the rows."""
    baselines = [name for name in rows if name.startswith(BASELINE_PREFIX) and rows[name].notna().all()]
    return {"model": "prediction"} | {name.removeprefix(BASELINE_PREFIX): name for name in baselines}


def count_rows_and_patients(rows: pd.DataFrame) -> dict[str, int]:
    return {"rows": len(rows), "patients": rows["patient_id"].nunique()}


def score_column(rows: pd.DataFrame, metric: str, column: str = "prediction") -> float:
    patient = pd.factorize(rows["patient_id"])[0]
    return compute_score(metric, rows["label"].to_numpy(), rows[column].to_numpy(), patient)


def estimate_proportion(rows: pd.DataFrame, indicator: pd.Series | BoolArray) -> Estimate:
    """Return the mean of the boolean `indicator`, with its patient-bootstrap interval."""
    patient, indicator = pd.factorize(rows["patient_id"])[0], pd.Series(indicator).to_numpy(float)
    # The MSE of a 0/1 indicator against zero equals its mean.
    draws = compute_score_draws([("mse", indicator)], 0 * indicator, patient)[0]
    # A constant indicator would give a misleading zero-width interval.
    has_interval = patient.max() + 1 >= MIN_INTERVAL_PATIENTS and 0 < indicator.mean() < 1
    return Estimate.from_draws(draws if has_interval else draws[:1])


def is_covered(rows: pd.DataFrame) -> pd.Series:
    return rows["label"].between(rows[LOWER_BOUND_COLUMN], rows[UPPER_BOUND_COLUMN])
