"""Coverage of the overall 95% intervals on simulated cohorts. Run this file to print the table."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

from icuboost.analysis.scores import compute_draws_by_group
from icuboost.metrics import bootstrap, group_bootstrap
from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS, Estimate
from icuboost.results import OVERALL

METRICS = {
    "values": ["mse"],
    "events": ["log_loss", "auroc", "auprc"],
    "sao2": ["mape_macro", "mape_pooled", "mape_trimmed", "mape_median", "pearson_r"],
}
LAYOUTS = {
    "2 × 200": [200] * 2,
    "2 × 20": [20] * 2,
    "500, 50, 8": [500, 50, 8],
    "200, 200, 1": [200, 200, 1],
    "20 × 40": [40] * 20,
    "60 of 1 to 300": np.geomspace(1, 300, 60).astype(int).tolist(),
    "30 × 1": [1] * 30,
    "100 × 6": [6] * 100,
    "300 × 2": [2] * 300,
    "5,000 of 1 to 3": [1, 1, 2, 3] * 1250,
}


@dataclass(frozen=True)
class Cohort:
    rows: pd.DataFrame
    predictions: list  # two equally good models, then a noisier one
    expected_mse: float


def simulate_cohort(sizes, kind, heterogeneous, seed, redraw_small_sites=True):
    """Patients have 1 to 12 correlated rows. Heterogeneous sites differ in level and in the models' error.

    Sites with an interval of their own keep their effects in every replicate, as the estimand says.
    """
    rng, sizes = np.random.default_rng([2, seed]), np.array(sizes)
    is_redrawn = (sizes < MIN_INTERVAL_PATIENTS) & redraw_small_sites
    fixed_effects = np.random.default_rng(0).normal(size=(2, len(sizes)))
    level, log_scale = np.where(is_redrawn, rng.normal(size=(2, len(sizes))), fixed_effects) * heterogeneous
    patient = np.repeat(np.arange(sizes.sum()), np.minimum(rng.geometric(0.3, sizes.sum()), 12))
    site = np.repeat(np.arange(len(sizes)), sizes)[patient]

    def draw_noise():
        return (rng.normal(size=sizes.sum())[patient] + rng.normal(size=len(patient))) / np.sqrt(2)

    signal = draw_noise()
    errors = [np.exp(0.25 * log_scale[site]) * scale * draw_noise() for scale in (0.5, 0.5, 1)]
    predictions = [signal + error for error in errors]
    label = signal + 0.5 * level[site] + 0.5 * draw_noise()
    if kind == "events":
        label = 1.0 * (rng.uniform(size=len(patient)) < expit(1.5 * signal + 0.5 * level[site] - 1.5))
        predictions = [expit(1.2 * prediction - 1.5) for prediction in predictions]
    elif kind == "sao2":
        label, predictions = 90 + 2 * label, [90 + 2 * prediction for prediction in predictions]
    site_mse = 0.25 * (1 + level**2 + np.exp(0.5 * log_scale))
    site_mse[is_redrawn] = 0.25 * (2 + np.exp(0.125)) if heterogeneous else 0.5
    rows = pd.DataFrame({"patient_id": patient, "group": site, "label": label})
    return Cohort(rows, predictions, site_mse.mean())


@contextmanager
def accelerate_bootstrap():
    """500 resamples, whose counts are generated once: they are the same in every replicate anyway."""
    generate_counts = bootstrap.generate_resample_counts
    get_counts = cache(lambda *arguments: list(generate_counts(*arguments)))
    with (
        patch.multiple(group_bootstrap, RESAMPLE_COUNT=500, generate_resample_counts=get_counts),
        patch.object(bootstrap, "generate_resample_counts", get_counts),
    ):
        yield


@accelerate_bootstrap()
def measure_coverage(sizes, kind, heterogeneous, replicates, redraw_small_sites=True):
    """By metric: the coverage of a score and of a difference, and the rate of false verdicts, in %.

    The true MSE is known in closed form, and the true difference of the equal models is 0. Other true values
    are the means of the replicates' estimates.
    """
    records = []
    for seed in range(replicates):
        cohort = simulate_cohort(sizes, kind, heterogeneous, seed, redraw_small_sites)
        draws = compute_draws_by_group(cohort.rows, cohort.predictions, METRICS[kind])
        for metric in METRICS[kind]:
            first, equal, noisier = (model_draws[OVERALL, metric] for model_draws in draws)
            estimates = {
                "score": Estimate.from_draws(first),
                "difference": Estimate.from_difference(first, noisier),
                "false_verdicts": Estimate.from_difference(first, equal),
            }
            records += [
                {"metric": metric, "check": name, **vars(estimate)} for name, estimate in estimates.items()
            ]
    frame = pd.DataFrame(records).dropna()
    truth = frame.groupby(["metric", "check"])["value"].transform("mean")
    truth[(frame["metric"] == "mse") & (frame["check"] == "score")] = cohort.expected_mse
    is_null = frame["check"] == "false_verdicts"
    frame["rate"] = 100.0 * (truth.mask(is_null, 0).between(frame["low"], frame["high"]) != is_null)
    return frame.pivot_table("rate", "metric", "check", sort=False)


def print_table(kind, replicates, layouts):
    """Each cell has the figure without, then with, site heterogeneity."""
    for name in layouts:
        equal, unequal = (measure_coverage(LAYOUTS[name], kind, flag, replicates) for flag in (False, True))
        cells = equal.map("{:.1f}".format) + " / " + unequal.map("{:.1f}".format)
        for metric, row in cells.iterrows():
            print(f"| {name} | {metric} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    print_table(sys.argv[1], int(sys.argv[2]), sys.argv[3:] or LAYOUTS)
