"""Redaction of small-group names, error messages and input cell text from notes and conclusions."""

import re
from collections.abc import Collection, Iterable

from icuboost.metrics.definitions import METRICS

SMALL_GROUP_PLACEHOLDER = "a small group"
_ROW_LEVEL_HINT = "See icuboost report --row-level."

# Error messages may quote any cell.
_QUOTING_PATTERNS = {
    re.compile(r"(?s)(?<= failed: ).*"): _ROW_LEVEL_HINT,
    re.compile(r"(?s)^(Skipped .*?\.) .*"): rf"\1 {_ROW_LEVEL_HINT}",
    re.compile(r"(?s)(?<=in the unknown unit) .*"): "",
    re.compile(r"(?<=The label is )\S+ or \S+(?=\. Recode)"): "one of two values",
}
# In format 1, these notes quote the variable column of a long table.
_FORMAT_1_PATTERNS = {
    re.compile(r"(?s)(^|: )Not read: .*"): rf"\1Some columns or variables were not read. {_ROW_LEVEL_HINT}",
    re.compile(r"(?s)(?<=, as )['\"].*['\"](?= in its name is no known unit)"): "the bracketed text",
    re.compile(r"(?s)(, row \d+), column .*?(?=(, and [\d,]+ more)?: [^:]*$)"): r"\1",
}


def contains_decimal(text: str) -> bool:
    return re.search(r"\d\.\d|\d%", text) is not None


def is_scored_rows_note(note: str) -> bool:
    counts_rows = re.match(r"(On|The) [\d,]+ (warm-up )?rows", note) is not None
    return counts_rows or any(metric.title in note for metric in METRICS.values())


def remove_quotations(text: str, format_version: int) -> str:
    for pattern, replacement in (
        _QUOTING_PATTERNS | (_FORMAT_1_PATTERNS if format_version == 1 else {})
    ).items():
        text = pattern.sub(replacement, text)
    return text


def redact_messages(sentences: Iterable[str], names: Collection[str], format_version: int) -> list[str]:
    """Replace each of `names`. A sentence with a match and a decimal or percentage is dropped."""
    alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    # As an item of a list or the subject of a sentence, since a site may be named "A" or "1".
    pattern = re.compile(
        rf"(^|\b(?:in|for|[Aa]t|site|is) |[,:] |\()(?:{alternatives})"
        r"(?=[,:;] |\.(?!\d)|\)| \(| (?:and|gets|has|is|left out)\b|$)"
    )
    redacted = []
    for sentence in sentences:
        text, match_count = pattern.subn(
            rf"\1{SMALL_GROUP_PLACEHOLDER}", remove_quotations(sentence, format_version)
        )
        if not (match_count and contains_decimal(text)):
            text = re.sub(rf"({SMALL_GROUP_PLACEHOLDER})(, \1)+", "small groups", text)
            redacted.append(text if text[:1] == sentence[:1] else text[:1].upper() + text[1:])
    return list(dict.fromkeys(redacted))
