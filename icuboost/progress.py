"""Status messages of workflows, forwarded to the listener that the entry point has set."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class ProgressListener(Protocol):
    """Implemented by the module `report.terminal`. A message may quote patient data, so none is stored."""

    def log_message(self, text: str, style: str = "") -> None: ...

    def report_progress(self, text: str) -> AbstractContextManager[None]: ...


_listener: ProgressListener | None = None


def set_listener(listener: ProgressListener | None) -> None:
    """Set the listener of this process. With None, the default, messages are discarded."""
    global _listener
    _listener = listener


def log_message(text: str, style: str = "") -> None:
    """`style` is a display hint, such as "yellow" or "dim"."""
    if _listener is not None:
        _listener.log_message(text, style)


def report_progress(text: str) -> AbstractContextManager[None]:
    """Show `text` as the current step for the duration of the `with` block."""
    return nullcontext() if _listener is None else _listener.report_progress(text)
