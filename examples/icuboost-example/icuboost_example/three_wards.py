"""A dataset plugin. A real one would read its stays and measurements from files or a database."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.errors import require

SITES = ("north", "south", "west")
SAMPLES_PER_STAY = 12
STAY_HOURS = 48


@dataclass(frozen=True, kw_only=True)
class ThreeWards:
    patients: int
    seed: int

    def __post_init__(self) -> None:
        require(30 <= self.patients <= 100_000, "dataset.patients", self.patients, "between 30 and 100,000")
        require(self.seed >= 0, "dataset.seed", self.seed, "at least 0")

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        random = np.random.default_rng(self.seed)
        stays = pd.DataFrame(
            {
                "stay_id": [f"stay-{index}" for index in range(self.patients)],
                "site": np.resize(SITES, self.patients),
                "age": random.uniform(20, 90, self.patients),
            }
        )
        stay = np.repeat(np.arange(self.patients), SAMPLES_PER_STAY)  # indices into `stays`
        hour = random.uniform(0, STAY_HOURS, len(stay))
        severity = random.normal(0, 0.4, self.patients)[stay]
        measurements = {
            "lact": Measurements(stay, hour, np.exp(random.normal(0.5 + severity, 0.3))),  # mmol/L
            "hr": Measurements(stay, hour, random.normal(85 + 20 * severity, 8)),  # per minute
        }
        return replace(build_cohort("three_wards", stays, measurements, concepts), synthetic=True)
