"""Hourly Parquet exports of the R package ricu, and YAIB's cohorts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.errors import require
from icuboost.sources.ricu import load_ricu
from icuboost.sources.ricu.stays import ExtraTable
from icuboost.sources.table.read_options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class RicuDataset:
    path: str | None
    static: str | None
    columns: dict[str, str]
    shift_hours: bool
    running_totals: list[str]
    encoding: str
    separator: str | None
    decimal: str | None
    missing: list[str | float]

    def __post_init__(self) -> None:
        require(bool(self.path), "dataset.path", self.path, "the directory of a ricu export")
        expected = "a file when dataset.encoding, separator, decimal or missing is set"
        require(
            bool(self.static) or self._read_options == ReadOptions(), "dataset.static", self.static, expected
        )

    @property
    def _read_options(self) -> ReadOptions:
        return ReadOptions(
            encoding=self.encoding,
            separator=self.separator,
            decimal=self.decimal,
            missing=tuple(map(str, self.missing)),
        )

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        extra = ExtraTable(Path(self.static).expanduser(), self._read_options) if self.static else None
        return load_ricu(
            Path(str(self.path)).expanduser(),
            concepts,
            extra,
            self.columns,
            self.shift_hours,
            self.running_totals,
        )
