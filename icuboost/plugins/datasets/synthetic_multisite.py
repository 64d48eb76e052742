"""The simulated cohort of nine hospitals."""

from collections.abc import Mapping
from dataclasses import dataclass

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.errors import require
from icuboost.sources.multisite import simulate_multisite

_MIN_PATIENTS = 30  # so that every site has one
_MAX_PATIENTS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class SyntheticMultisite:
    patients: int
    seed: int

    def __post_init__(self) -> None:
        expected = f"between {_MIN_PATIENTS} and {_MAX_PATIENTS:,}"
        require(_MIN_PATIENTS <= self.patients <= _MAX_PATIENTS, "dataset.patients", self.patients, expected)
        require(self.seed >= 0, "dataset.seed", self.seed, "at least 0")

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        return simulate_multisite(self.patients, self.seed, concepts)
