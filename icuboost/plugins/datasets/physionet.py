"""The two open PhysioNet challenges."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.report import terminal
from icuboost.sources.physionet import challenge2012, challenge2019
from icuboost.sources.physionet.download import Downloader, download_challenge
from icuboost.sources.physionet.records import ChallengeLayout


@dataclass(frozen=True, kw_only=True)
class Physionet2012:
    path: str | None

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        directory = _resolve_directory(self.path, challenge2012.LAYOUT, challenge2012.fetch_challenge2012)
        return challenge2012.load_challenge2012(directory, concepts)


@dataclass(frozen=True, kw_only=True)
class Physionet2019:
    path: str | None

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        directory = _resolve_directory(self.path, challenge2019.LAYOUT, challenge2019.fetch_challenge2019)
        return challenge2019.load_challenge2019(directory, concepts)


def _resolve_directory(
    path: str | None, layout: ChallengeLayout, fetch: Callable[[Downloader], None]
) -> Path:
    return (
        download_challenge(layout, fetch, _TerminalReporter())
        if path is None
        else Path(path).expanduser().absolute()
    )


class _TerminalReporter:
    """Logs one line per 10% of a file or set, which suits both a terminal and a log file."""

    def __init__(self) -> None:
        self.last_decile: dict[str, int] = {}

    def log_message(self, text: str) -> None:
        terminal.log_message(text)

    def report_progress(self, name: str, done: int, total: int) -> None:
        if self.last_decile.get(name) != 10 * done // total:
            self.last_decile[name] = 10 * done // total
            terminal.log_message(f"{name}: {done / total:.0%}", "dim")
