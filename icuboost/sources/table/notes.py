"""The reader's notes. Shared notes are stored, so they contain counts and no file content."""

from collections import Counter
from dataclasses import dataclass, field

from icuboost.errors import format_count


@dataclass
class ReaderNotes:
    shared: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)  # printed only
    sheets: set[tuple[str, str]] = field(default_factory=set)  # (file, name) of each sheet that is not empty
    read_sheets: set[tuple[str, str]] = field(default_factory=set)
    _counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add_note(self, shared: str, private: str = "") -> None:
        self.shared.append(shared)
        if private:
            self.private.append(private)

    def add_count(self, count: int, noun: str, outcome: str, location: str) -> None:
        """`location` names the first of `count` cells, rows or sheets. A column may be parsed twice."""
        suffix = f", and {count - 1:,} more" if count > 1 else ""
        if (detail := f"{location}{suffix}: {outcome}.") not in self.private:
            self.private.append(detail)
            self._counts[noun, outcome] += count

    def add_unread_sheets(self) -> None:
        if unread := sorted(self.sheets - self.read_sheets):
            names = ", ".join(f"sheet {name} of {file}" for file, name in unread)
            self.add_note(
                f"Not read: {format_count(len(unread), 'sheet')}.",
                f"Not read: {names}. Sheets are read as one table if they are visible and have the same "
                "header, and dataset.sheet is not set.",
            )

    def list_shared_notes(self) -> list[str]:
        count_notes = [
            f"{format_count(count, noun)}: {outcome}." for (noun, outcome), count in self._counts.items()
        ]
        return list(dict.fromkeys([*count_notes, *self.shared]))
