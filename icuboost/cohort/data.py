"""The in-memory representation of ICU data: stays, and each concept's timed measurements."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.errors import InputError, format_count

HOUR = 3600  # times are whole seconds since the stay's admission
DEATH_HOUR = "death_hour"  # the optional stay column of hours from admission to death


def to_grid_hour(second: IntArray) -> IntArray:
    """The hour of the grid that holds each time: hour t holds (t − 1, t]."""
    return -(-second // HOUR)


@dataclass(frozen=True)
class Series:
    """One concept's measurements. Stay i has `offsets[i]:offsets[i + 1]`, in order of time.

    Times may repeat, and then the values ascend. Times before the stay's grid are its history.
    Values are never missing, and are in the concept's unit, unclipped.
    An indicator is 0 or 1, and a categorical value is an index into `categories`.
    """

    offsets: IntArray  # int64, stays + 1
    second: IntArray  # int32
    value: FloatArray  # float64
    categories: tuple[str, ...] = ()

    @property
    def stay(self) -> IntArray:
        """Each measurement's stay."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    @property
    def first_second(self) -> FloatArray:
        """Each stay's first time; infinite for a stay without measurements."""
        is_measured = np.diff(self.offsets) > 0
        first = np.full(len(is_measured), np.inf)
        first[is_measured] = self.second[self.offsets[:-1][is_measured]]
        return first

    @classmethod
    def from_sorted(
        cls,
        stay: IntArray,
        second: IntArray,
        value: FloatArray,
        stay_count: int,
        categories: tuple[str, ...] = (),
    ) -> Series:
        """Build a series from measurements sorted by stay and time, for `stay_count` stays."""
        offsets = np.searchsorted(stay, np.arange(stay_count + 1, dtype=stay.dtype)).astype(np.int64)
        return cls(
            offsets, second.astype(np.int32, copy=False), value.astype(np.float64, copy=False), categories
        )

    def select_measurements(self, keep: BoolArray) -> Series:
        """Return the measurements where `keep` is true. Stay indices are unchanged."""
        if keep.all():
            return self
        offsets = self.offsets - np.searchsorted(np.flatnonzero(~keep), self.offsets)
        return Series(offsets, self.second[keep], self.value[keep], self.categories)

    def slice_stays(self, start: int, stop: int) -> Series:
        """The measurements of the stays `start:stop`, as views."""
        span = slice(self.offsets[start], self.offsets[stop])
        return Series(
            self.offsets[start : stop + 1] - span.start, self.second[span], self.value[span], self.categories
        )

    def select_stays(self, mask: BoolArray) -> Series:
        """Return the measurements of the stays in `mask`, which are reindexed from 0."""
        kept = self.select_measurements(np.repeat(mask, np.diff(self.offsets)))
        return replace(kept, offsets=kept.offsets[np.append(mask, True)])


@dataclass(frozen=True)
class Rows:
    """The prediction times, sorted by stay and then time."""

    stay: IntArray  # int32 row indices in `Cohort.stays`
    second: IntArray  # int32

    def __len__(self) -> int:
        return len(self.stay)

    def __getitem__(self, index: np.ndarray | slice) -> Rows:
        return Rows(self.stay[index], self.second[index])


@dataclass(frozen=True)
class Exclusion:
    """One row of the cohort flow."""

    reason: str
    count: int
    unit: str  # "stays", "measurements" or "rows"

    def describe(self) -> str:
        return f"Left out: {format_count(self.count, self.unit.removesuffix('s'))}, {self.reason}."


@dataclass(frozen=True)
class Correction:
    """Measurements of one concept that cleaning converted or dropped for one reason."""

    concept: str
    description: str  # follows the count, as in "converted from µmol/L"; quotes no measured value
    count: int
    dropped: bool
    site_counts: Mapping[str, int] = field(default_factory=dict, compare=False)  # never stored with a run


def count_correction(
    concept: str, description: str, count: int | np.integer, dropped: bool = False
) -> list[Correction]:
    """A list of one correction, or an empty list if `count` is 0."""
    return [Correction(concept, description, int(count), dropped)] if count else []


@dataclass(frozen=True)
class Cohort:
    """`stays` has a RangeIndex and these columns, then the static ones (age, sex, ward, icd, …):

    stay_id, patient_id: text, unique across sites; one person has one patient_id everywhere.
    site, environment: text; an environment lies within one site.
    first_hour, last_hour: the ends of the stay's hourly grid, on which hour t holds (t − 1, t].

    The builder adds `end_hour`, the end of the record before it is rounded up to `last_hour`.
    With a `death_hour`, the record ends there at the latest. The grid keeps the hour that holds the death,
    because labels read it; `is_alive` is false for that row.
    Where it exists, the column `admitted` is a number or timestamp that puts one patient's stays in order.
    """

    name: str
    stays: pd.DataFrame
    series: Mapping[str, Series]  # only concepts that have measurements
    concepts: Mapping[str, Concept]
    exclusions: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()  # stored and shared, so they quote no cell and no identifier
    private_notes: tuple[str, ...] = ()  # printed but never stored, so they may
    corrections: tuple[Correction, ...] = ()
    synthetic: bool = False
    credit: str = ""  # licence and citation of public data
    sensor_signals: tuple[str, ...] = ()  # the SaO2 sensor's default inputs
    uptake_signal: str | None = None  # the concept that is proportional to oxygen uptake
    evaluation_only: tuple[str, ...] = ()  # sites that by default are scored but never trained on
    # Concept name -> error message for a unit mismatch. It is raised only if that concept is used.
    unit_problems: Mapping[str, str] = field(default_factory=dict)
    # Concepts that the source has an empty column for. For a treatment, that means "never given".
    empty_concepts: tuple[str, ...] = ()
    time_resolution_seconds: int = 0  # where times were rounded, how much earlier a measurement may have been

    def has_values(self, name: str) -> bool:
        """Whether any stay has a value of a static column, or a measurement of a concept that needs times."""
        is_static = name not in self.concepts or self.concepts[name].kind == "static"
        return name in self.series or (
            is_static and name in self.stays and bool(self.stays[name].notna().any())
        )

    def find_sites_with(self, name: str) -> set[str]:
        """The sites at which a concept has timed measurements."""
        if name not in self.series:
            return set()
        return set(self.stays["site"][np.diff(self.series[name].offsets) > 0].unique())

    def require_plausible_units(self, names: Iterable[str]) -> None:
        """Raise InputError if a concept in `names` has an entry in `unit_problems`."""
        if problems := [
            self.unit_problems[name] for name in dict.fromkeys(names) if name in self.unit_problems
        ]:
            raise InputError("\n".join(problems))

    def select_stays(self, mask: BoolArray) -> Cohort:
        """Return the cohort of the stays in `mask`."""
        if mask.all():
            return self
        series = {name: values.select_stays(mask) for name, values in self.series.items()}
        return replace(
            self,
            stays=self.stays[mask].reset_index(drop=True),
            series={name: values for name, values in series.items() if len(values.value)},
        )

    def slice_stays(self, start: int, stop: int) -> Cohort:
        """The stays `start:stop`, sharing this cohort's memory. A concept may have no measurement there."""
        series = {name: values.slice_stays(start, stop) for name, values in self.series.items()}
        return replace(self, stays=self.stays.iloc[start:stop].reset_index(drop=True), series=series)

    def exclude_stays(self, dropped: BoolArray, reason: str) -> Cohort:
        """Remove the stays in the mask `dropped`, and count them in `exclusions` under `reason`."""
        exclusion = Exclusion(reason, int(dropped.sum()), "stays")
        return replace(self.select_stays(~dropped), exclusions=(*self.exclusions, exclusion))

    @property
    def grid_offsets(self) -> IntArray:
        """Stay i has `grid_offsets[i]:grid_offsets[i + 1]` of `build_hourly_rows`."""
        lengths = (self.stays["last_hour"] - self.stays["first_hour"] + 1).to_numpy(np.int64)
        return np.append(0, np.cumsum(lengths))

    def build_hourly_rows(self) -> Rows:
        """Every hour of every stay."""
        first, offsets = self.stays["first_hour"].to_numpy(np.int64), self.grid_offsets
        stay = np.repeat(np.arange(len(first), dtype=np.int32), np.diff(offsets))
        hour = np.arange(len(stay)) - (offsets[:-1] - first)[stay]
        return Rows(stay, (hour * HOUR).astype(np.int32))

    def select_alive_rows(self, rows: Rows) -> Rows:
        """The rows that precede their stay's death."""
        return rows[is_alive(self.stays, rows)]


def is_alive(stays: pd.DataFrame, rows: Rows) -> BoolArray:
    """For each row, whether it precedes the `death_hour` of its stay, or the stay has none."""
    if DEATH_HOUR not in stays:
        return np.ones(len(rows), dtype=bool)
    return ~(rows.second >= np.rint(stays[DEATH_HOUR].to_numpy(np.float64) * HOUR)[rows.stay])
