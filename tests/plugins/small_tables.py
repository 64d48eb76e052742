"""A task table with a known linear model, for testing models, anchors and strategies."""

import numpy as np
import pandas as pd

from icuboost.cohort.data import HOUR, Rows
from icuboost.cohort.table import TaskTable
from icuboost.plugins.contracts import Training


def build_linear_table(patients=200, binary=False, sites=("A", "B"), shift=0.0, effect=1.0, seed=0):
    """Three rows per patient, and two units per site. `shift` and `effect` apply to the last site only."""
    rng = np.random.default_rng(seed)
    site = np.array(sites)[np.arange(patients) % len(sites)]
    ids = [f"p{index:05}" for index in range(patients)]
    environment = np.strings.add(site, rng.choice(["/micu", "/sicu"], size=patients))
    stays = pd.DataFrame({"stay_id": ids, "patient_id": ids, "site": site, "environment": environment})
    stay, rows = np.repeat(np.arange(patients, dtype=np.int32), 3), 3 * patients
    hr, lact, noise = rng.normal(size=(3, rows))
    airway = rng.choice(["mask", "tube", None], size=rows)
    is_last_site = site[stay] == sites[-1]
    score = (
        np.where(is_last_site, effect, 1) * (hr - 0.5 * lact + (airway == "tube"))
        + shift * is_last_site
        + 0.5 * noise
    )
    features = {
        "hr__last": np.float32(80 + 10 * hr),
        "lact__last": np.float32(np.where(rng.uniform(size=rows) < 0.1, np.nan, lact)),
        "crp__last": np.full(rows, np.nan, np.float32),
        "airway__last": pd.Categorical(airway),
    }
    return TaskTable(
        Rows(stay, np.tile(np.arange(3, dtype=np.int32) * HOUR, patients)),
        pd.DataFrame(features),
        (score > 0.8).astype(float) if binary else score,
        stays,
        binary,
        "label",
        ("auprc", "auroc", "log_loss") if binary else ("mse",),
    )


def select_site(table, site):
    return table.select_stays((table.stays["site"] == site).to_numpy())


def build_training(table, threads=1):
    return Training(table, pd.factorize(table.get_stay_column("environment"))[0], seed=0, threads=threads)
