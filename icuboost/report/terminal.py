"""Terminal output. Results go to standard output; progress and messages to standard error."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from icuboost.results import Findings, Record

_MAX_TABLE_ROWS = 200
_LOG_INTERVAL_SECONDS = 30
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

# Both look up their stream when they print, so redirecting standard output moves the results too.
# In a notebook, rich's own progress display would need ipywidgets.
stdout_console = Console(highlight=False, force_jupyter=False)
stderr_console = Console(highlight=False, stderr=True, force_jupyter=False)


def to_plain_text(text: object, style: str = "") -> Text:
    """Wrap user-supplied `text` with markup disabled and control characters replaced."""
    return Text(_CONTROL_CHARACTERS.sub("?", str(text)), style=style)


def log_message(text: str, style: str = "") -> None:
    stderr_console.print(to_plain_text(text, style), soft_wrap=True)


def print_text(text: str, style: str = "") -> None:
    stdout_console.print(to_plain_text(text, style), soft_wrap=True)


@contextmanager
def report_progress(text: str) -> Iterator[None]:
    with stderr_console.status(to_plain_text(text)):
        yield


@contextmanager
def open_progress_bar(costs: Sequence[float], reused: int) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, or periodic log lines without a terminal. Yields a callback to advance it."""
    if reused:
        log_message(f"Reusing {reused} finished jobs; {len(costs)} to run.", "dim")
    columns = *progress.Progress.get_default_columns(), progress.TimeElapsedColumn()
    bar = progress.Progress(
        *columns,
        console=stderr_console,
        transient=True,
        speed_estimate_period=math.inf,
        disable=not stderr_console.is_terminal,
    )
    task, done_count = bar.add_task(f"0 of {len(costs)} jobs", total=sum(costs)), 0
    bar.advance(task, 0)  # the estimate counts from the first sample
    last_log_time = time.monotonic()

    def advance_progress(cost: float) -> None:
        nonlocal done_count, last_log_time
        done_count += 1
        bar.update(task, advance=cost, description=f"{done_count} of {len(costs)} jobs")
        if bar.disable and time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            last_log_time, state = time.monotonic(), bar.tasks[0]
            log_message(
                f"{state.description} done; about {math.ceil((state.time_remaining or 0) / 60)} min left."
            )

    with bar:
        yield advance_progress


def print_record(record: Record) -> None:
    print_text(record.title, "bold")
    for warning in record.warnings:
        print_text(warning, "bold yellow")
    print_findings(record.findings)
    print_text(f"Stored as run {record.run_id} in {record.folder}")


def print_findings(findings: Findings) -> None:
    for table in findings.tables.values():
        if table.in_terminal:
            print_frame(table.title, table.frame)
    for note in findings.notes:
        print_text(f"· {note}", "dim")
    for conclusion in findings.conclusions:
        print_text(conclusion, "bold")


def print_frame(title: str, frame: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, column in frame.items():
        table.add_column(
            to_plain_text(name), justify="right" if column.dtype.kind in "fiu" else "left", overflow="fold"
        )
    for row in frame.head(_MAX_TABLE_ROWS).itertuples(index=False):
        table.add_row(*(to_plain_text(format_cell(value)) for value in row))
    if not stdout_console.is_terminal:
        table.width = stdout_console.measure(
            table, options=stdout_console.options.update(width=10_000)
        ).maximum
    print_text(f"\n{title}", "italic")
    stdout_console.print(table, crop=False)
    print_text(
        f"… and {len(frame) - _MAX_TABLE_ROWS} more lines in the stored table"
        if len(frame) > _MAX_TABLE_ROWS
        else ""
    )


def print_options(options: Mapping[str, Mapping[str, str]]) -> None:
    for group, summaries in options.items():
        print_text(group, "bold")
        for name, summary in summaries.items():
            print_text(f"  {name:<22}{summary}")


def format_cell(value: object) -> str:
    if isinstance(value, float):
        return "undefined" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"
    return f"{value:,}" if type(value) is int else "" if value is None else str(value)
