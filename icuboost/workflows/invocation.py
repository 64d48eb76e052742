"""How a workflow was called: the text that its record keeps, and whether the run is logged."""

import math
import shlex
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icuboost.results import Record
from icuboost.tracking.settings import TrackingSettings
lazy from icuboost.tracking.store import Store


class NullStore:
    """Gives runs their ids and stores nothing."""

    @contextmanager
    def start_run(self, name: str, parent: str | None = None) -> Iterator[str]:
        yield uuid.uuid4().hex

    def log_record(self, record: Record, run_id: str) -> None:
        metrics = record.findings.metrics
        record.findings.metrics = {
            key: float(value) for key, value in metrics.items() if math.isfinite(value)
        }
        record.run_id = run_id

    def get_run_directory(self, run_id: str) -> None:
        """A run has no directory."""

    def log_config(self, run_id: str, config: dict[str, Any]) -> None: ...

    def mark_run_failed(self, run_id: str) -> None: ...

    def upload_artifacts(self, run_id: str, *paths: Path) -> None: ...


@dataclass(frozen=True)
class Invocation:
    command: str  # a command line or a Python call
    log: bool = True

    @classmethod
    def from_command_line(cls, arguments: Sequence[str]) -> Invocation:
        return cls(shlex.join(["icuboost", *filter(is_recordable, arguments)]))

    def open_store(self, tracking: TrackingSettings) -> Store | NullStore:
        return Store(tracking) if self.log else NullStore()


def is_recordable(argument: str) -> bool:
    """The addresses of stores and clusters may hold passwords, and change no result."""
    return not argument.lstrip("+").startswith(("tracking", "compute"))
