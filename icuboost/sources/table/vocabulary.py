"""Resolution of column and variable names to roles, concepts and labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from icuboost.cohort.concepts import Concept
from icuboost.cohort.stays import normalise_label_name
from icuboost.errors import InputError, require_choice, suggest_name
from icuboost.sources.table.grid import normalize_name, split_unit
from icuboost.sources.table.mapping import TableMapping, load_builtin_columns
from icuboost.sources.table.unit_names import SECONDS_PER_UNIT, find_conversion_terms, normalize_unit

ID_ROLES = ("site", "patient_id", "stay_id")
INTERVAL_BOUNDS = ("start_time", "end_time")
OPTIONAL_TIME_ROLES = (*INTERVAL_BOUNDS, "death_time")  # their default names are ambiguous
TIME_ROLES = ("time", "admitted", "discharged", *OPTIONAL_TIME_ROLES)
LONG_FORMAT_ROLES = ("variable", "value", "unit")
GROUP_ROLES = ("environment", "ward", "insurance", "adm")
ROLES = (*ID_ROLES, *TIME_ROLES, "date", *LONG_FORMAT_ROLES, *GROUP_ROLES, "year", "icd")

_DEFAULT_LABELS = ("label", "outcome", "death")
_TIME_SUFFIXES = ("time", "datetime", "dttm", "timestamp", "ts", "hour", "", "date")  # most precise first
_OPTIONAL_TIME_NAMES = {
    "start_time": [
        stem + suffix for suffix in _TIME_SUFFIXES for stem in ("start", "begin", "infusionstart")
    ],
    "end_time": [
        stem + suffix for suffix in _TIME_SUFFIXES for stem in ("end", "stop", "infusionend", "infusionstop")
    ],
    "death_time": [
        *(f"death{suffix}" for suffix in _TIME_SUFFIXES[:-2]),
        *("timeofdeath", "diedat", "deceaseddatetime", "deathdate", "dateofdeath", "dod"),
    ],
}
_SYNONYMS = {
    "patient_id": ("patient", "subject_id"),
    "stay_id": ("stay", "icustay_id"),
    "time": ("hour", "hours", "timestamp", "datetime", "charttime"),
    "date": ("day",),
    "admitted": ("intime", "admission_time"),
    "discharged": ("outtime", "discharge_time"),
    "variable": ("concept", "parameter"),
    "unit": ("units", "uom", "valueuom"),
    **_OPTIONAL_TIME_NAMES,
    "sex": ("gender",),
    "phn": ("neosynephrine",),
    "po2": ("pao2",),
    "pco2": ("paco2",),
    "resp": ("respiratory_rate", "resp_rate"),
    "hgb": ("hemoglobin",),
    "hct": ("hematocrit",),
}


def is_start_name(name: str) -> bool:
    return normalize_name(split_unit(name)[0]) in _OPTIONAL_TIME_NAMES["start_time"]


def rank_time_name(role: str, name: str) -> int:
    """The priority of `name` for a role in OPTIONAL_TIME_ROLES. The lowest is read: deathtime before dod."""
    return _OPTIONAL_TIME_NAMES[role].index(normalize_name(split_unit(name)[0]))


@dataclass(frozen=True)
class ColumnBinding:
    target: str  # a role, a concept or a label
    unit: str = ""  # from brackets after the name
    is_mapped: bool = False
    unknown_unit: str = ""  # a mapped name's bracket content, if it is not a known unit


class Vocabulary:
    """Resolves names by the mapping first, then by icuboost's names, synonyms and `Concept.meaning`."""

    def __init__(
        self, mapping: TableMapping, concepts: Mapping[str, Concept], task_label: str | None
    ) -> None:
        self.mapping, self.concepts = mapping, concepts
        self.declared_labels = {normalise_label_name(name) for name in mapping.labels}
        self.labels = {*self.declared_labels, *_DEFAULT_LABELS} - {*concepts}
        self._ignored_names = {normalize_name(name) for name in mapping.ignore}
        self._unmatched_names = {normalize_name(name): name for name in self._list_required_names()}
        self._seen_names: set[str] = set()
        self._mapped_targets: dict[str, list[str]] = {}
        known = {concept.meaning: name for name, concept in concepts.items()}
        known |= {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}
        known |= load_builtin_columns()
        known |= {name: name for name in (*concepts, *self.labels, *ROLES)}
        self._known_targets = {normalize_name(name): target for name, target in known.items()}
        if task_label and self._known_targets.get(normalize_name(task_label)) in (None, *OPTIONAL_TIME_ROLES):
            self._known_targets[normalize_name(task_label)] = normalise_label_name(task_label)
            self.labels.add(normalise_label_name(task_label))
        self.units = {self._resolve_target(key, "units"): unit for key, unit in mapping.units.items()}
        self.values = {self._resolve_target(key, "values"): codes for key, codes in mapping.values.items()}
        self.running_totals = {self._resolve_target(key, "running_totals") for key in mapping.running_totals}
        for target in self.running_totals:
            summed_concepts = [name for name, concept in concepts.items() if concept.summed]
            require_choice("An entry of dataset.running_totals", target, summed_concepts)
        for key, names in mapping.columns.items():
            for name in names:
                self._mapped_targets.setdefault(normalize_name(name), []).append(
                    self._resolve_target(key, "columns")
                )
        for name in mapping.labels:
            target = self._known_targets[normalize_name(name)]
            if target not in self.labels and not (target in concepts and concepts[target].outcome):
                raise InputError(
                    f"{name} is a reserved name or an input concept, so it cannot be a label. "
                    "Rename the column."
                )

    @property
    def header_names(self) -> list[str]:
        """Names that identify the header row. Concept names are omitted: a long table's rows contain them."""
        roles = (*ID_ROLES, *TIME_ROLES, *LONG_FORMAT_ROLES)
        known = [
            key
            for key, target in self._known_targets.items()
            if target in roles and target not in OPTIONAL_TIME_ROLES
        ]
        return known + [key for key, targets in self._mapped_targets.items() if {*targets} & {*roles}]

    def resolve_name(self, name: str) -> list[ColumnBinding]:
        stem, brackets = split_unit(name)
        self._seen_names.add(name)
        for key in (normalize_name(name), normalize_name(stem)):
            self._unmatched_names.pop(key, None)
        if {normalize_name(name), normalize_name(stem)} & self._ignored_names:
            return []
        targets = self._mapped_targets.get(normalize_name(name))
        if targets:
            return [
                ColumnBinding(target, brackets, True)
                if self.is_unit(brackets, target)
                else ColumnBinding(target, self._parse_unit_suffix(stem, target), True, brackets)
                for target in targets
            ]
        known = self._known_targets.get(normalize_name(stem))
        targets = self._mapped_targets.get(normalize_name(stem)) or ([known] if known else [])
        # Brackets without a unit denote a different variable, as in `pO2 (venous)`.
        return [
            ColumnBinding(target, brackets, normalize_name(stem) in self._mapped_targets)
            for target in targets
            if not brackets or self.is_unit(brackets, target)
        ]

    def _parse_unit_suffix(self, name: str, target: str) -> str:
        """The unit in `weight_lb`. Single letters are ambiguous, and `age_first_day` is not in days."""
        suffix_match = re.search(r"(?i)[_ ](?!day$|month$)([^_ ]{2,})$", name)
        concept = self.concepts.get(target)
        return (
            suffix_match[1]
            if suffix_match and concept and concept.unit and find_conversion_terms(suffix_match[1], concept)
            else ""
        )

    def is_ignored(self, name: str) -> bool:
        return not name or normalize_name(name) in self._ignored_names

    def require_mapped_names(self) -> None:
        for name in self._unmatched_names.values():
            raise InputError(
                f"The mapping names {name!r}, but no column or variable has that name. "
                f"{suggest_name(name, sorted(self._seen_names))}"
            )

    def _list_required_names(self) -> list[str]:
        mapping = self.mapping
        columns = [
            name for key, names in mapping.columns.items() if key not in mapping.optional for name in names
        ]
        return [*columns, *mapping.ignore, *(name for name in mapping.labels if name not in mapping.columns)]

    def _resolve_target(self, key: str, section: str) -> str:
        if normalize_name(key) not in self._known_targets and section == "columns":
            file_names = self.mapping.columns[key]
            if len(file_names) == 1 and normalize_name(file_names[0]) in self._known_targets:
                raise InputError(
                    "In the mapping, keys are icuboost's names and values are the file's. "
                    f"Write `{file_names[0]}: {key}`."
                )
        if normalize_name(key) not in self._known_targets:
            require_choice(f"A key of the mapping's {section}", key, [*ROLES, *self.labels, *self.concepts])
        return self._known_targets[normalize_name(key)]

    def is_unit(self, brackets: str, target: str) -> bool:
        if target in TIME_ROLES:
            return normalize_unit(brackets) in SECONDS_PER_UNIT
        concept = self.concepts.get(target)
        if concept is None or not concept.unit:
            return target not in ROLES and re.fullmatch(r"\w+/\w+", brackets) is not None  # such as yes/no
        return "/" in brackets or find_conversion_terms(brackets, concept) is not None
