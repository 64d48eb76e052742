"""Unit aliases and their conversion terms."""

import re
from contextlib import suppress

from icuboost.cohort.concepts import Concept
from icuboost.cohort.units import find_conversion, list_conversions
from icuboost.errors import InputError, format_list
from icuboost.sources.table.grid import normalize_name


def _list_count_units(power: int, *volumes: str) -> list[str]:
    """Such as x10^3/µL, 10*3/uL and 10E3/mm3. `normalize_name` turns 10³ into 103."""
    return [
        f"{prefix}10{exponent_operator}{power}/{volume}"
        for prefix in ("", "x", "*")
        for exponent_operator in ("^", "*", "**", "e", "")
        for volume in volumes
    ]


_MICROLITRE_ALIASES = ("µL", "uL", "mcL", "mm3")
_THOUSANDS_PER_MICROLITRE = [
    f"{thousand}/{volume}" for thousand in ("K", "thou", "Tsd") for volume in _MICROLITRE_ALIASES
]

# The first entry of each tuple is the canonical unit.
_UNIT_ALIASES = (
    ("/min", "1/min", "bpm", "beats/min", "breaths/min", "insp/min", "min-1", "per minute"),
    ("/min", "beats per minute", "breaths per minute", "{beats}/min", "{breaths}/min", "br/min", "rpm"),
    ("%", "percent", "pct", "vol%"),
    ("fraction", "0-1", "ratio"),
    ("years", "year", "yrs", "yr", "y", "a"),
    ("months", "month", "mo"),
    ("days", "day", "d"),
    ("hours", "hour", "hrs", "hr", "h"),
    ("minutes", "minute", "mins", "min"),
    ("s", "seconds", "second", "secs", "sec"),
    ("mmHg", "torr", "mm[Hg]"),
    ("cmH2O", "cm[H2O]"),
    ("°C", "celsius", "cel", "ºC", "deg C", "degrees C"),
    ("°F", "fahrenheit", "ºF", "deg F", "degrees F", "[degF]"),
    ("kg", "kgs", "kilograms"),
    ("lb", "lbs", "pounds", "[lb_av]"),
    ("in", "inch", "inches", "[in_i]"),
    ("U/L", "[IU]/L"),
    ("V", "volts"),
    ("mL", "cc"),
    (
        "10^9/L",
        "G/L",
        "Gpt/L",
        "/nL",
        *_THOUSANDS_PER_MICROLITRE,
        *_list_count_units(9, "L"),
        *_list_count_units(3, *_MICROLITRE_ALIASES),
    ),
    (
        "10^12/L",
        "T/L",
        "Tpt/L",
        "/pL",
        "m/uL",
        *_list_count_units(12, "L"),
        *_list_count_units(6, *_MICROLITRE_ALIASES),
    ),
    ("/µL", "/mm3"),
    ("ng/mL", "µg/L", "ug/L"),
    ("ng/L", "pg/mL"),
)
_CANONICAL_UNITS = {
    normalize_name(spelling): spellings[0] for spellings in _UNIT_ALIASES for spelling in spellings
}

SECONDS_PER_UNIT = {"hours": 3600, "minutes": 60, "s": 1, "days": 86_400}


def normalize_unit(unit: str) -> str:
    return _CANONICAL_UNITS.get(normalize_name(unit.replace("×", "x")), unit)


def find_conversion_terms(unit: str, concept: Concept) -> tuple[float, float, bool] | None:
    """The factor and the shift to the concept's unit, and whether a dose is per kilogram. None if unknown."""
    base_unit = re.sub("(?i)/ ?kg", "", unit) if concept.kind == "rate" else unit
    for spelling in (base_unit, normalize_unit(base_unit)):
        with suppress(InputError):
            conversion = find_conversion(spelling, concept)
            return conversion.factor, conversion.shift, base_unit != unit
    return None


def format_known_units(concept: Concept) -> str:
    return format_list([concept.unit, *(conversion.unit for conversion in list_conversions(concept))])
