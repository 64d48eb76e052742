"""Clinical variables under their ricu names, with units and plausible ranges."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from importlib import resources
from types import MappingProxyType
from typing import Any, Literal, get_args

import yaml

from icuboost.errors import InputError, require, require_choice, suggest_name

type ConceptKind = Literal["continuous", "indicator", "rate", "categorical", "static"]

# Columns that identify a row. As concepts they would become features.
_RESERVED_NAMES = (
    "stay_id",
    "patient_id",
    "site",
    "environment",
    "hour",
    "time",
    "first_hour",
    "last_hour",
    "end_hour",
    "death_hour",
)
_INTERNAL_FIELDS = ("name", "clipped", "hourly_times", "charted_hourly")
_TUPLE_FIELDS = ("categories", "implied_by", "placeholders", "recode")


@dataclass(frozen=True)
class Concept:
    name: str
    meaning: str
    kind: ConceptKind
    unit: str = ""
    low: float | None = None
    high: float | None = None
    log_offset: float | None = None  # features use ln(value + log_offset)
    blood_gas: bool = False  # comes from the same sample as SaO2, so it obeys the sensor's gap
    summed: bool = False  # an amount: an hour holds the sum of its entries, not their median
    outcome: bool = False  # assigned with hindsight, so it is a label and never an input
    categories: tuple[str, ...] = ()  # the known values of a categorical concept, or of a static one like sex
    implied_by: tuple[
        str, ...
    ] = ()  # where a site lacks this indicator, it is true when one of these is positive
    hold_hours: float = 0.0  # the longest time for which an entry without an end time stays in effect
    placeholders: tuple[float, ...] = ()  # values inside the range that stand for "not measured"
    recode: tuple[float, ...] = ()  # (first, last, value): the codes from first to last stand for the value
    # These two come from `Cleaning`, and reach `build_cohort` through any dataset plugin.
    clipped: bool = False
    hourly_times: bool = False
    # Whether the training data charted this treatment in each hour, for new data that do not show their own
    # convention. None before training; the builder sets it for an hourly export.
    charted_hourly: bool | None = None

    def __post_init__(self) -> None:
        # YAML and JSON give lists, which would make a concept unhashable.
        for name in _TUPLE_FIELDS:
            object.__setattr__(self, name, tuple(getattr(self, name)))

    def to_state(self) -> dict[str, Any]:
        return asdict(self) | {name: list(getattr(self, name)) for name in _TUPLE_FIELDS}

    @property
    def is_text(self) -> bool:
        return self.kind == "categorical" or bool(self.categories)

    @property
    def range_text(self) -> str:
        low, high = self.bounds
        return f"{low:.10g} to {high:.10g} {self.unit}".rstrip()

    @property
    def bounds(self) -> tuple[float, float]:
        """The plausible range, infinite where unbounded."""
        return (
            float("-inf") if self.low is None else float(self.low),
            float("inf") if self.high is None else float(self.high),
        )


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """The config section `cleaning`. The second choice of each setting is the anchor paper's pipeline."""

    values: str = "convert"
    times: str = "exact"

    def __post_init__(self) -> None:
        require_choice("cleaning.values", self.values, ("convert", "clip"))
        require_choice("cleaning.times", self.times, ("exact", "hourly"))


def load_concepts(
    overrides: Mapping[str, Mapping[str, Any]] = MappingProxyType({}), cleaning: Cleaning | None = None
) -> dict[str, Concept]:
    """Load the catalogue and apply `overrides`. An override with a `kind` may add a concept."""
    cleaning = cleaning or Cleaning()
    clipped, hourly_times = cleaning.values == "clip", cleaning.times == "hourly"
    concepts = {
        name: _apply_clip_range(entry) if clipped else entry for name, entry in _load_catalogue().items()
    }
    for name, changes in overrides.items():
        require(isinstance(changes, Mapping), f"concepts.{name}", changes, "fields, such as {high: 30}")
        for field, value in changes.items():
            _check_field(name, field, value)
        concepts[name] = (
            _update_concept(concepts[name], changes) if name in concepts else _create_concept(name, changes)
        )
    for name in overrides:
        _check_consistency(concepts[name], concepts)
    return {
        name: replace(concept, clipped=clipped, hourly_times=hourly_times)
        for name, concept in concepts.items()
    }


@cache
def read_catalogue_file(file_name: str) -> Any:
    """Parse a YAML file of this package. The result is cached, so callers must not mutate it."""
    text = resources.files(__package__).joinpath(file_name).read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))  # the C parser is ten times faster


def _apply_clip_range(concept: Concept) -> Concept:
    ranges = read_catalogue_file("cleaning.yaml")["clip_ranges"]
    low, high = ranges.get(concept.name, (concept.low, concept.high))
    return replace(concept, low=low, high=high, placeholders=(), recode=())


@cache
def _load_catalogue() -> dict[str, Concept]:
    return {
        name: Concept(name=name, kind=kind, **entry)
        for kind, entries in read_catalogue_file("concepts.yaml").items()
        for name, entry in entries.items()
    }


def _update_concept(concept: Concept, changes: Mapping[str, Any]) -> Concept:
    if changes.get("unit", concept.unit) != concept.unit:
        raise InputError(
            f"concepts.{concept.name}.unit cannot change from {concept.unit!r} to {changes['unit']!r}, "
            "because labels and saved models rely on it. "
            "Declare your file's unit in the dataset's mapping, and the values are converted."
        )
    return replace(concept, **changes)


def _create_concept(name: str, changes: Mapping[str, Any]) -> Concept:
    if "kind" not in changes:
        raise InputError(
            f"concepts.{name} is not a known concept. {suggest_name(str(name), _load_catalogue())} "
            f"To add it, also set concepts.{name}.kind."
        )
    is_valid = re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", str(name)) is not None
    require(is_valid, "A concept's name", name, "lower-case letters, digits and single underscores")
    require(name not in _RESERVED_NAMES, "A concept's name", name, "a clinical variable")
    return Concept(name=name, **{"meaning": name, **changes})


def _check_field(name: str, field: str, value: Any) -> None:
    setting = f"concepts.{name}.{field}"
    field_names = [declared.name for declared in fields(Concept) if declared.name not in _INTERNAL_FIELDS]
    if field not in field_names:
        raise InputError(f"{setting} is not a setting. {suggest_name(str(field), field_names)}")
    if field == "kind":
        require_choice(setting, value, get_args(ConceptKind.__value__))
    elif field in ("low", "high", "log_offset"):
        require(value is None or type(value) in (int, float), setting, value, "a number or null")
    elif field == "hold_hours":
        require(type(value) in (int, float) and 0 <= value <= 24 * 30, setting, value, "from 0 to 720 hours")
    elif field in ("blood_gas", "summed", "outcome"):
        require(isinstance(value, bool), setting, value, "true or false")
    elif field in ("placeholders", "recode"):
        is_list = isinstance(value, list | tuple) and all(type(item) in (int, float) for item in value)
        require(is_list, setting, value, "a list of numbers")
        if field == "recode" and value:
            require(len(value) == 3 and value[0] <= value[1], setting, value, "[first, last, value] or []")
    elif field in ("categories", "implied_by"):
        is_list = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
        require(is_list, setting, value, "a list of names")
    else:
        require(isinstance(value, str), setting, value, "text")


def _check_consistency(concept: Concept, concepts: Mapping[str, Concept]) -> None:
    prefix = f"concepts.{concept.name}"
    low, high = concept.bounds
    require(low < high, f"{prefix}.high", concept.high, f"above {prefix}.low ({concept.low})")
    if concept.is_text or concept.kind == "indicator":
        for field in ("low", "high", "log_offset"):
            value = getattr(concept, field)
            require(value is None, f"{prefix}.{field}", value, "null, as the concept is not a quantity")
        for field in ("placeholders", "recode"):
            value = list(getattr(concept, field))
            require(not value, f"{prefix}.{field}", value, "[], as the concept is not a quantity")
    if concept.log_offset is not None:
        # A rate is zero in the hours without an entry, whatever its range.
        min_value = min(low, 0) if concept.kind == "rate" else low
        expected = f"such that {prefix}.low + log_offset is positive"
        require(min_value + concept.log_offset > 0, f"{prefix}.log_offset", concept.log_offset, expected)
    if concept.categories:
        require_choice(f"With categories, {prefix}.kind", concept.kind, ("categorical", "static"))
    for source in concept.implied_by:
        require_choice(f"With implied_by, {prefix}.kind", concept.kind, ("indicator",))
        require_choice(f"{prefix}.implied_by", source, concepts)
