"""Which columns of an export hold which concepts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from icuboost.cohort.concepts import Concept
from icuboost.cohort.derived import find_source_concepts

type ColumnEncoding = Literal["value", "per_kg", "positive", "present", "duration"]


@dataclass(frozen=True)
class ColumnRule:
    """How a column encodes its concept.

    value: in the concept's unit. per_kg: in that unit per kg. The others give an indicator, which is true
    where the column is positive, where it is present (not null), or for the duration that it states.
    """

    column: str
    encoding: ColumnEncoding = "value"


_DRUGS = ("norepi", "epi", "dopa", "dobu", "phn", "adh", "levo", "milrin", "teophyllin")
_PER_KG_DRUGS = ("norepi", "epi", "dopa", "dobu", "phn")  # µg/kg/min; adh_rate is in U/min
# The names in ricu's concept dictionary that are not those of our concepts.
_RICU_COLUMN_RULES = {
    **{drug: [ColumnRule(f"{drug}_rate", "per_kg")] for drug in _PER_KG_DRUGS},
    "adh": [ColumnRule("adh_rate")],
    **{
        f"{drug}_ind": [ColumnRule(f"{drug}_rate", "positive"), ColumnRule(f"{drug}_dur", "duration")]
        for drug in _DRUGS
    },
    "cf_treat_ind": [ColumnRule(column, "positive") for column in ("vaso_ind", "cf_treat", "norepi_equiv")],
    "abx_ind": [ColumnRule("abx")],
    "vent_ind": [ColumnRule("mech_vent", "present")],
    "pf_ratio": [ColumnRule("pafi")],
}


def match_columns(
    columns: Collection[str], concepts: Mapping[str, Concept], stock_names: bool
) -> dict[str, list[ColumnRule]]:
    """The rules for each concept in `columns`. A column with the concept's own name takes precedence."""
    rules = {column: [ColumnRule(column)] for column in columns if column in concepts}
    others = set(columns) - set(rules)
    # o2sat pools pulse oximetry with blood gases, so it is never sao2, and beside sao2 it would put the
    # sensor's target into its SpO2 baseline.
    if "o2sat" in others and "sao2" not in columns:
        rules.setdefault("spo2", [ColumnRule("o2sat")])
    if "tgcs" in others:
        rules.setdefault("gcs", [ColumnRule("tgcs")])
    for name, candidates in _RICU_COLUMN_RULES.items() if stock_names else ():
        if name in concepts and (matches := [rule for rule in candidates if rule.column in others]):
            rules.setdefault(name, matches)
    # The builder derives an indicator only where a site has none, and vaso_ind omits some of the drugs.
    if "cf_treat_ind" in rules and "cf_treat_ind" not in columns:
        for name in sorted(find_source_concepts("cf_treat_ind", concepts) & rules.keys()):
            rules["cf_treat_ind"] += [
                rule if rule.encoding == "duration" else ColumnRule(rule.column, "positive")
                for rule in rules[name]
            ]
    return {name: list(dict.fromkeys(matches)) for name, matches in rules.items()}
