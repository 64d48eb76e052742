"""Maps MEDS codes to concepts. A mapped code also matches every code that extends it after `//`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from icuboost.cohort.concepts import Concept
from icuboost.cohort.units import Conversion, find_conversion
from icuboost.errors import InputError, format_list, require, require_choice

BUILTIN_MAPPINGS = {name: Path(__file__).with_name(f"{name}.yaml") for name in ("mimic_iv", "eicu")}
BIRTH_CODE, DEATH_CODE, INSURANCE_CODE = "MEDS_BIRTH", "MEDS_DEATH", "INSURANCE"
# Current MIMIC_IV_MEDS code prefixes, with those of its first releases. A mapping in the legacy format
# covers both. LAB//SPECIMEN_COLLECTED is not here: it has no value, and precedes the result.
_LEGACY_PREFIXES = {
    "LAB//RESULT": "LAB",
    "ICU_CHART": "LAB",
    "INFUSION//START": "INFUSION_START",
    "INFUSION//END": "INFUSION_END",
    "SUBJECT_WEIGHT_AT_INFUSION": "SUBJECT_WEIGHT_AT_INFUSION//KG",
}
_YAML_STRING_TAG = "tag:yaml.org,2002:str"
_PER_KILOGRAM = "/kg"


@dataclass(frozen=True)
class CodeRule:
    """How to read one code's events. The default is their numeric value, in the concept's unit."""

    concept: str
    unit: str | None = None
    value: str | float | None = None  # the code itself is the value
    text: Mapping[str, str | float] = field(default_factory=dict)  # the value for each text_value
    subtract: bool = False  # the amount is subtracted, as bladder irrigant is from urine


@dataclass(frozen=True)
class CodeMapping:
    admission: str  # starts an ICU stay; the code's suffix names the unit
    discharge: str
    codes: Mapping[str, CodeRule]
    hospital_admission: str | None = None  # the code's suffix names the admission type
    hospital_discharge: str | None = None
    death: str = DEATH_CODE
    spans: Mapping[str, str] = field(default_factory=dict)  # end code prefix by start code prefix
    stay_id: str | None = None  # a column of the admission events
    hospital_stay_id: str | None = None  # a column that an ICU admission shares with its hospital discharge
    site_id: Sequence[str] = ()  # the first of these columns that exists, if the metadata name none
    ward: str | None = None  # a column of the admission events, in place of the code's next part
    span_id: str | None = None  # a column that a start shares with its end
    span_unit: str | None = None  # a column with the unit of a start's rate

    @property
    def stay_codes(self) -> list[str]:
        codes = self.admission, self.discharge, self.hospital_admission, self.hospital_discharge, self.death
        return [BIRTH_CODE, DEATH_CODE, INSURANCE_CODE, *filter(None, codes)]

    def find_end_code(self, code: str) -> str | None:
        """The end code for the start code `code`; None if `code` starts no span."""
        return next(
            (end + code[len(start) :] for start, end in self.spans.items() if is_code_prefix(start, code)),
            None,
        )


def is_code_prefix(mapped: str, code: str) -> bool:
    return code == mapped or code.startswith(f"{mapped}//")


def match_longest_prefix(code: str, mapped: Mapping[str, str]) -> str | None:
    """The entry of the longest mapped code that covers this one, or else its legacy format."""
    legacy_codes = [
        old + code.removeprefix(new) for new, old in _LEGACY_PREFIXES.items() if is_code_prefix(new, code)
    ]
    for candidate in (code, *legacy_codes):
        parts = candidate.split("//")
        for length in range(len(parts), 0, -1):
            if (prefix := "//".join(parts[:length])) in mapped:
                return mapped[prefix]
    return None


def find_rate_unit(code: str) -> str | None:
    """The unit in a code of the form INFUSION//START//item//unit."""
    match code.split("//", maxsplit=3):
        case ["INFUSION", "START", _, unit] if unit != "UNK":
            return unit
    return None


def find_unit_conversion(unit: str | None, concept: Concept) -> tuple[Conversion, bool]:
    """The conversion to the concept's unit, and whether the result must be multiplied by body mass too."""
    unit = unit or concept.unit
    is_per_kg = _PER_KILOGRAM in unit.lower() and _PER_KILOGRAM not in concept.unit
    return find_conversion(unit.lower().replace(_PER_KILOGRAM, "") if is_per_kg else unit, concept), is_per_kg


class _MappingLoader(yaml.SafeLoader):
    """Keeps codes such as 007, 2024_01 and NO as text, and rejects duplicate codes."""

    def construct_document(self, node: yaml.Node) -> Any:
        for name, section in node.value if isinstance(node, yaml.MappingNode) else ():
            code_nodes = [section] if section.value not in ("", "null") else []
            if isinstance(section, yaml.MappingNode):
                code_nodes = [key for key, _ in section.value if key.value != "<<"]
                counts = Counter(str(key.value) for key in code_nodes)
                if repeated := [code for code, count in counts.items() if count > 1]:
                    raise InputError(f"{name.value} lists {format_list(repeated)} twice.")
                code_nodes += [end for _, end in section.value if name.value == "spans"]
            for code_node in code_nodes:
                if isinstance(code_node, yaml.ScalarNode):
                    code_node.tag = _YAML_STRING_TAG
        return super().construct_document(node)


def read_mapping(file: Path, concepts: Mapping[str, Concept]) -> CodeMapping:
    try:
        entries = yaml.load(file.read_bytes(), _MappingLoader)
        _require_fields(
            "the mapping", entries, CodeMapping, ("admission", "discharge", "codes"), "hourly_codes"
        )
        site_id = entries.pop("site_id", [])
        site_id = [str(name) for name in site_id] if isinstance(site_id, list) else [str(site_id)]
        for name, value in entries.items():
            kind, expected = (
                (dict, "a section") if name in ("codes", "hourly_codes", "spans") else (str, "text")
            )
            require(isinstance(value, kind), name, value, expected)
        for start, end in entries.get("spans", {}).items():
            require(isinstance(start, str) and isinstance(end, str), f"spans.{start}", end, "a code")
        rules, hourly_rules = entries["codes"], entries.pop("hourly_codes", {})
        if concepts["urine"].hourly_times:
            rules = {code: rule for code, rule in (rules | hourly_rules).items() if rule is not None}
        codes = {str(code): _parse_code_rule(str(code), rule, concepts) for code, rule in rules.items()}
        mapping = CodeMapping(**entries | {"codes": codes, "site_id": site_id})
        for code, code_rule in codes.items():
            if mapping.find_end_code(code):
                kind_of_span = f"As {code} starts a span, the kind of {code_rule.concept}"
                require_choice(kind_of_span, concepts[code_rule.concept].kind, ("rate", "indicator"))
    except (OSError, yaml.YAMLError, InputError) as error:
        raise InputError(f"dataset.mapping={file} cannot be used: {error}") from error
    return mapping


def _parse_code_rule(code: str, entry: Any, concepts: Mapping[str, Concept]) -> CodeRule:
    entry = {"concept": entry} if isinstance(entry, str) else entry
    _require_fields(code, entry, CodeRule, required=("concept",))
    require_choice(f"The concept of {code}", str(entry["concept"]), concepts)
    code_rule, concept = CodeRule(**entry), concepts[entry["concept"]]
    require(isinstance(code_rule.unit, str | None), f"The unit of {code}", code_rule.unit, "text")
    require(isinstance(code_rule.text, dict), f"The text of {code}", code_rule.text, "a value for each text")
    kind, expected = (str, "text") if concept.is_text else (int | float, "a number")
    for text, value in code_rule.text.items():
        require(isinstance(text, str), f"Each text of {code}", text, "in quotes")
        require(isinstance(value, kind), f"The value of {code} for {text!r}", value, expected)
    require(
        code_rule.value is None or isinstance(code_rule.value, kind),
        f"The value of {code}",
        code_rule.value,
        expected,
    )
    is_valid = code_rule.subtract is False or (code_rule.subtract is True and concept.summed)
    require(is_valid, f"subtract of {code}", code_rule.subtract, "false, or true for an amount such as urine")
    find_unit_conversion(code_rule.unit, concept)
    return code_rule


def _require_fields(
    section_name: str, entries: Any, schema: type, required: tuple[str, ...], *extra_fields: str
) -> None:
    require(isinstance(entries, dict), section_name, entries, f"a section with {', '.join(required)}")
    for name in entries:
        require_choice(
            f"A field of {section_name}",
            str(name),
            [*(schema_field.name for schema_field in fields(schema)), *extra_fields],
        )
    if missing := [name for name in required if name not in entries]:
        raise InputError(f"{section_name} lacks {', '.join(missing)}.")
