"""Simulated ventilated patients, for the SaO2 sensor."""

from collections.abc import Mapping
from dataclasses import dataclass

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.errors import require
from icuboost.sources.synthetic_ventilator import simulate_cohort

MAX_PATIENTS = 50_000


@dataclass(frozen=True, kw_only=True)
class SyntheticVentilator:
    patients: int
    seed: int

    def __post_init__(self) -> None:
        require(1 <= self.patients <= MAX_PATIENTS, "dataset.patients", self.patients, f"1 to {MAX_PATIENTS}")
        require(self.seed >= 0, "dataset.seed", self.seed, "at least 0")

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        return simulate_cohort(self.patients, self.seed, concepts)
