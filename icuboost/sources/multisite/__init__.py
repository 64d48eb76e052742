"""A simulator of nine hospitals: admissions, latent trajectories and measurements."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from icuboost.cohort.builder import build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.sources.multisite.admissions import simulate_admissions
from icuboost.sources.multisite.measurements import simulate_measurements
from icuboost.sources.multisite.sites import SITES
from icuboost.sources.multisite.trajectories import simulate_trajectories


def simulate_multisite(patients: int, seed: int, concepts: Mapping[str, Concept]) -> Cohort:
    admission_rng, trajectory_rng, measurement_rng = np.random.default_rng(seed).spawn(3)
    admissions = simulate_admissions(patients, admission_rng)
    trajectories = simulate_trajectories(admissions, trajectory_rng)
    stays = admissions.stays.assign(death=trajectories.death.astype(np.float64))
    cohort = build_cohort(
        "synthetic_multisite",
        stays,
        simulate_measurements(admissions, trajectories, measurement_rng),
        concepts,
    )
    return replace(
        cohort, synthetic=True, evaluation_only=tuple(site.name for site in SITES if site.evaluation_only)
    )
