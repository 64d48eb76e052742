"""Event streams in the Medical Event Data Standard."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.errors import require
from icuboost.sources.meds import load_meds
from icuboost.sources.meds.mapping import BUILTIN_MAPPINGS


@dataclass(frozen=True, kw_only=True)
class MedsDataset:
    path: str | None
    mapping: str
    site_columns: list[str] | None
    running_totals: list[str]

    def __post_init__(self) -> None:
        require(bool(self.path), "dataset.path", self.path, "the directory of a MEDS dataset")

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        mapping = BUILTIN_MAPPINGS.get(self.mapping, Path(self.mapping).expanduser())
        return load_meds(
            Path(str(self.path)).expanduser().absolute(),
            mapping,
            concepts,
            self.site_columns,
            self.running_totals,
        )
