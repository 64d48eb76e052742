"""Window features against a plain pandas version that groups by stay and rolls.

Both sides make the ten summaries of the lactate task's continuous inputs for every hour. pandas starts from a
ready hourly grid, which is not timed. The score weighs every cell, so it agrees only if the tables do.
"""

import os
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.case import BenchmarkConfig, BenchmarkResult, Case, time_call
from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.data import Cohort
from icuboost.cohort.features import WindowRecipe
from icuboost.cohort.hourly import get_hourly_series
from icuboost.cohort.labels.early_warning import expand_to_grid
from icuboost.sources.multisite import simulate_multisite
from icuboost.sources.physionet.challenge2019 import load_challenge2019

INPUTS = ("lact", "map", "sbp", "dbp", "hr", "cout", "spo2", "peak", "rass", "glu", "inr_pt", "crp")
WINDOW_HOURS = 8
SIMULATED_PATIENTS = 10_000


def build_hourly_grid(cohort: Cohort, recipe: WindowRecipe) -> pd.DataFrame:
    rows = cohort.build_hourly_rows()
    series = {concept.name: get_hourly_series(cohort, concept.name) for concept in recipe.concepts}
    columns = {name: expand_to_grid(cohort, hourly, hourly.value, np.nan) for name, hourly in series.items()}
    return pd.DataFrame({"stay": rows.stay, "hour": rows.second // 3600, **columns})


def compute_pandas_features(grid: pd.DataFrame, recipe: WindowRecipe) -> pd.DataFrame:
    """All concepts roll together, so that pandas groups once for each summary."""
    values = pd.DataFrame(
        {concept.name: grid[concept.name].clip(*concept.bounds) for concept in recipe.concepts}
    )
    for concept in recipe.concepts:
        if concept.log_offset is not None:
            values[concept.name] = np.log(values[concept.name] + concept.log_offset)

    def compute_rolling(
        frame: pd.DataFrame, summary: str, min_periods: int = 1, **options: int
    ) -> pd.DataFrame:
        windows = frame.groupby(grid["stay"]).rolling(recipe.window_hours, min_periods=min_periods)
        return getattr(windows, summary)(**options).droplevel(0)

    hours = (values * 0).add(grid["hour"], axis=0)  # missing where the value is
    count, mean, last = (
        compute_rolling(values, "count", 0),
        compute_rolling(values, "mean"),
        values.groupby(grid["stay"]).ffill(),
    )
    covariance = compute_rolling(values * hours, "mean") - mean * compute_rolling(hours, "mean")
    width = (grid.groupby("stay").cumcount() + 1).clip(upper=recipe.window_hours)
    summaries = {
        "last": last,
        "last_squared": last**2,
        "missing_now": values.isna(),
        "mean": mean,
        "min": compute_rolling(values, "min"),
        "max": compute_rolling(values, "max"),
        "sd": compute_rolling(values, "std", 2, ddof=0),
        "slope": covariance / compute_rolling(hours, "var", 2, ddof=0),
        "observed_share": count.div(width, axis=0),
        "missing_throughout": count == 0,
    }
    columns = {f"{name}__{summary}": frame[name] for name in values for summary, frame in summaries.items()}
    return pd.DataFrame({"time__hours": grid["hour"], **columns}).astype(np.float32)


def compute_checksum(features: pd.DataFrame) -> float:
    """Each column's weighted mean over its mean size, and likewise where it is missing, added up."""
    rng, total = np.random.default_rng(0), 0.0
    for _, column in features.items():
        weights, values = rng.exponential(size=len(column)), column.to_numpy(np.float64)
        known = np.nan_to_num(values)
        total += weights @ known / (np.abs(known).sum() or 1) + weights @ np.isnan(values) / len(values)
    return total


def _load_inputs(config: BenchmarkConfig, real: bool) -> tuple[Cohort, WindowRecipe]:
    os.environ["LOKY_MAX_CPU_COUNT"] = str(config.threads)
    if real:
        cohort = load_challenge2019(config.data / "challenge-2019", load_concepts())
    else:
        cohort = simulate_multisite(SIMULATED_PATIENTS, 0, load_concepts())
    return cohort, WindowRecipe.from_cohort(cohort, list(filter(cohort.has_values, INPUTS)), WINDOW_HOURS)


def time_icuboost(config: BenchmarkConfig, real: bool) -> BenchmarkResult:
    cohort, recipe = _load_inputs(config, real)
    recipe.features(cohort, cohort.build_hourly_rows()[:100])
    seconds, features = time_call(lambda: recipe.features(cohort, cohort.build_hourly_rows()))
    return BenchmarkResult(seconds, compute_checksum(features))


def time_pandas(config: BenchmarkConfig, real: bool) -> BenchmarkResult:
    cohort, recipe = _load_inputs(config, real)
    grid = build_hourly_grid(cohort, recipe)
    compute_pandas_features(grid[:100], recipe)
    seconds, features = time_call(lambda: compute_pandas_features(grid, recipe))
    return BenchmarkResult(seconds, compute_checksum(features))


CASES = [
    Case(
        name=name,
        title=title,
        ours=partial(time_icuboost, real=real),
        peer=partial(time_pandas, real=real),
        peer_name="pandas",
        target=10,
        tolerance=1e-7,
        needs_data=real,
    )
    for name, title, real in (
        ("features", "Window features, 10,000 simulated patients, 12 concepts", False),
        ("features_2019", "Window features, every hour of Challenge 2019, 7 concepts", True),
    )
]
