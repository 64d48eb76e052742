"""What the reader dropped or could not interpret, summed over the shards."""

from collections import Counter
from dataclasses import dataclass, field

from icuboost.errors import format_list


@dataclass
class ReadLog:
    dropped: Counter[str] = field(default_factory=Counter)  # events by reason
    unmapped_codes: Counter[str] = field(default_factory=Counter)  # events with a numeric_value, by code
    unknown_units: set[str] = field(default_factory=set)
    event_count: int = 0
    span_count: int = 0
    unended_span_count: int = 0

    def build_private_notes(self) -> list[str]:
        """Codes and units are cell text, so they are printed but never stored."""
        notes = []
        if self.unmapped_codes:
            codes = format_list((code for code, _ in self.unmapped_codes.most_common()), max_count=5)
            notes.append(
                f"{self.unmapped_codes.total():,} numeric events were not read, because dataset.mapping "
                f"lacks their codes. The most frequent: {codes}."
            )
        if self.unknown_units:
            notes.append(
                "Rates in an unknown unit only set their indicators: "
                f"{format_list(sorted(self.unknown_units))}."
            )
        return notes
