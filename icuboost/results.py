"""The result types that evaluations return, and that the store and the reports consume."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from icuboost.arrays import FloatArray

RUN_FORMAT_VERSION = 2  # of a run directory
OVERALL = "(overall)"  # the group of all rows

# By (group, metric): the score, then its value in each bootstrap resample.
type BootstrapDraws = dict[tuple[str, str], FloatArray]


def build_slugs(names: Iterable[str]) -> dict[str, str]:
    """A slug for each of `names`: unique ignoring case, and valid in metric names and file names."""
    slugs: dict[str, str] = {}
    used_slugs = set()
    for name in sorted(set(names), key=lambda name: (not name.isidentifier(), name)):
        base = re.sub(r"[^\w\- ]+", "_", unicodedata.normalize("NFC", name))[:80].strip(" _") or "unnamed"
        slug, suffix = base, 1
        while slug.casefold() in used_slugs:
            suffix += 1
            slug = f"{base}-{suffix}"
        used_slugs.add(slug.casefold())
        slugs[name] = slug
    return slugs


@dataclass(frozen=True)
class Table:
    """A result table. `report.figures` draws from tables by name, which may follow a `section/` prefix."""

    title: str
    frame: pd.DataFrame
    row_level: bool = False  # shows single patients or readings, so it stays on this machine
    in_terminal: bool = False


@dataclass
class Findings:
    """Metrics are flat, and are logged under their names. Notes and conclusions are whole sentences."""

    metrics: dict[str, float] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    conclusions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def merge_findings(self, other: Findings) -> None:
        self.metrics |= other.metrics
        self.tables |= other.tables
        self.conclusions += [text for text in other.conclusions if text not in self.conclusions]
        self.notes += [text for text in other.notes if text not in self.notes]


@dataclass(frozen=True)
class Counts:
    """The numbers of scored rows, patients and environments."""

    rows: int
    patients: int
    environments: int


@dataclass(kw_only=True)
class Result(Findings):
    """One model's evaluation.

    `predictions` has one row per scored row: stay_id, patient_id, site, environment, hour, label, fold,
    group, prediction, one `baseline/<name>` column per baseline, a model's `detail/<name>` columns, and
    age and sex where known. An optional `ranking` replaces `prediction` in AUPRC and AUROC. The
    overall score is the unweighted mean over the values of `group`.
    """

    counts: Counts
    headline: str  # the metric that summarises the result
    predictions: pd.DataFrame | None = None
    draws: BootstrapDraws = field(default_factory=dict)


@dataclass(kw_only=True)
class Record:
    """A run as it is stored and reported: its findings, and their provenance."""

    kind: str  # the command: run, sweep, tune or adapt
    title: str
    findings: Findings  # a Result, except for the parent of a sweep
    config: dict[str, Any]
    command: str
    versions: dict[str, str]
    fingerprint: str = ""  # of the task table
    label_name: str = ""
    credit: str = ""
    warnings: tuple[str, ...] = ()  # shown wherever the numbers are: synthetic data, optimistic scores
    overrides: tuple[str, ...] = ()  # the swept settings of a sweep's child run
    children: tuple[str, ...] = ()  # run ids
    sections: dict[str, list[str]] = field(default_factory=dict)  # the children that are compared, by name
    run_id: str = ""
    folder: Path | None = None
    format_version: int = RUN_FORMAT_VERSION  # of the run directory that it was read from
    redacted: bool = False  # only the shareable results; see `report.redaction`
