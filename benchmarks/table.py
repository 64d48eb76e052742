"""The table of results, as Markdown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.case import Case, ProcessResult

START_MARKER, END_MARKER = "<!-- benchmarks:start -->", "<!-- benchmarks:end -->"
HEADER = (
    "| Case | Work | Peer | Peer's time | Our time | Speed-up | Target | Peak memory (peer / ours) "
    "| Score (peer / ours) |\n|---|---|---|--:|--:|--:|---|--:|---|"
)


@dataclass(frozen=True)
class BenchmarkComparison:
    case: Case
    ours: ProcessResult
    peer: ProcessResult

    @property
    def has_matching_scores(self) -> bool:
        return math.isclose(self.ours.outcome.score, self.peer.outcome.score, rel_tol=self.case.tolerance)

    def format_row(self) -> str:
        case, ours, peer = self.case, self.ours.outcome, self.peer.outcome
        ratio = peer.seconds / ours.seconds
        cells = [
            f"`{case.name}`",
            case.title,
            case.peer_name,
            _format_duration(peer.seconds),
            _format_duration(ours.seconds),
            f"{ratio:,.1f}×",
            f"{case.target:g}×, {'met' if ratio >= case.target else 'missed'}",
            f"{self.peer.peak_bytes / 1e9:.2f} / {self.ours.peak_bytes / 1e9:.2f} GB",
            f"{peer.score:.4g} / {ours.score:.4g}" + ("" if self.has_matching_scores else ", DIFFERENT"),
        ]
        return f"| {' | '.join(cells)} |"


def write_rows(page: Path, rows: Mapping[str, str], order: Sequence[str]) -> None:
    """Replace some cases' rows between the page's markers, and keep those of the other cases in `order`."""
    text = page.read_text(encoding="utf-8")
    before, rest = text.split(START_MARKER)
    table, after = rest.split(END_MARKER)
    rows_by_name = {line.split("`")[1]: line for line in table.splitlines() if line.startswith("| `")} | dict(
        rows
    )
    lines = [
        START_MARKER,
        HEADER,
        *(rows_by_name[name] for name in order if name in rows_by_name),
        END_MARKER,
    ]
    page.write_text(before + "\n".join(lines) + after, encoding="utf-8")


def _format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"
