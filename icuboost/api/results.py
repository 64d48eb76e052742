"""What the Python functions return, and how it is displayed in a console and in a notebook."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from icuboost.errors import suggest_name
from icuboost.report.terminal import format_cell, to_plain_text
from icuboost.results import Findings, Record, Result
lazy from icuboost.analysis.diagnostics import compute_diagnostics
lazy from icuboost.report.figures import draw_figures
lazy from icuboost.workflows.adapt import Verdict

_MAX_DISPLAYED_ROWS = 30


class NamedItems[T](dict[str, T]):
    """A dictionary that displays its keys only, as some values hold row-level data."""

    def __missing__(self, key: str) -> T:
        raise KeyError(f"There is no {key!r}. {suggest_name(str(key), self)}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)})"


class Summary:
    """The metrics, tables and sentences of a command. Its display holds no row-level data."""

    title: str
    """What was done."""
    metrics: dict[str, float]
    """The `metrics` of the command's `--json` document."""
    tables: Mapping[str, pd.DataFrame]
    """The result tables by name."""
    conclusions: list[str]
    """The findings, as sentences."""
    notes: list[str]
    """How the data were read and scored."""
    warnings: list[str]
    """What must accompany the numbers, such as that the data are synthetic."""

    def __init__(
        self,
        title: str,
        findings: Findings,
        warnings: Sequence[str] = (),
        private_notes: Collection[str] = (),
    ) -> None:
        self.title, self.metrics = title, dict(findings.metrics)
        # Copies, so that a caller's edits reach neither a later report nor a comparison.
        self.tables = NamedItems(
            {name: table.frame.copy(deep=False) for name, table in findings.tables.items()}
        )
        self.conclusions, self.notes = list(findings.conclusions), list(findings.notes)
        self.warnings = list(warnings)
        self._findings, self._private_notes = findings, private_notes

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        """Matplotlib figures by name, drawn on first access. Some show single readings."""
        findings = self._findings
        tables = findings.tables | (compute_diagnostics(findings) if isinstance(findings, Result) else {})
        figures = NamedItems(draw_figures(tables, tuple(self.warnings)))
        for figure in figures.values():
            # A notebook displays a figure that pyplot did not create only through this method.
            figure._repr_png_ = partial(_render_png, figure)  # type: ignore[attr-defined]
        return figures

    def __getstate__(self) -> dict[str, Any]:
        """Figures cannot be pickled, and are drawn again on demand."""
        return {name: value for name, value in vars(self).items() if name != "figures"}

    def __repr__(self) -> str:
        parts = [
            f"\n{text}\n{frame.to_string(index=False)}\n" if frame is not None else text
            for _, text, frame in self._list_blocks()
        ]
        return to_plain_text("\n".join(parts).replace("\n\n\n", "\n\n")).plain

    def _repr_html_(self) -> str:
        parts = [
            f"<p><{tag}>{escape(text)}</{tag}></p>"
            + ("" if frame is None else frame.to_html(index=False, escape=True, border=0))
            for tag, text, frame in self._list_blocks()
        ]
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _list_blocks(self) -> Iterator[tuple[str, str, pd.DataFrame | None]]:
        """Each paragraph's HTML tag, its text, and the table below it."""
        yield "strong", self.title, None
        yield from (("mark", warning, None) for warning in self.warnings)
        for name, table in self._findings.tables.items():
            if table.in_terminal and not table.row_level:
                frame, title = table.frame.head(_MAX_DISPLAYED_ROWS), table.title
                if len(frame) < len(table.frame):
                    title += f" ({len(frame)} of {len(table.frame):,} rows; all are in tables[{name!r}])"
                yield "em", title, frame.astype(object).map(format_cell)
        yield from (("small", f"· {note}", None) for note in self.notes if note not in self._private_notes)
        if self._private_notes:
            yield "small", "· Further notes quote cells of the data; they are in the attribute notes.", None
        yield from (("strong", conclusion, None) for conclusion in self.conclusions)
        yield "small", self._describe_storage(), None

    def _describe_storage(self) -> str:
        return f"Tables: {', '.join(self.tables)}."


class RunResult(Summary):
    """The result of `run_experiment` or `tune_model`, or one run of a sweep."""

    run_id: str | None
    """The run's id in the store; None with `log=False`."""
    directory: Path | None
    """The run's directory; None with `log=False`."""
    config: dict[str, Any]
    """The resolved settings."""
    overrides: tuple[str, ...]
    """The swept settings of a sweep's run."""

    def __init__(self, record: Record) -> None:
        super().__init__(record.title, record.findings, record.warnings)
        self.record, self.directory = record, record.folder
        self.run_id = record.run_id if record.folder else None
        self.config, self.overrides = record.config, record.overrides

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """One row per scored row: `patient_id`, `stay_id`, `site`, `hour`, `label`, `prediction` and more.

        Identifiers are strings. None if the evaluation keeps no predictions, as `evaluation=regime`.
        """
        frame = self._findings.predictions if isinstance(self._findings, Result) else None
        return None if frame is None else frame.copy(deep=False)

    def _describe_storage(self) -> str:
        return f"Stored as run {self.run_id}." if self.run_id else "Not logged."


class SweepResult(RunResult):
    """The result of `run_sweep`: the comparison of its runs."""

    runs: Mapping[str, RunResult]
    """Each finished run under its swept settings, such as `"gamma=4"`."""
    failures: Mapping[str, Exception]
    """The error of each run that failed."""

    def __init__(self, record: Record, runs: Mapping[str, Record], failures: Mapping[str, Exception]) -> None:
        super().__init__(record)
        self.runs = NamedItems({name: RunResult(run) for name, run in runs.items()})
        self.failures = failures

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """The predictions of all runs, with the key of `runs` in the column `setting`."""
        frames = [
            run.predictions.assign(setting=name)
            for name, run in self.runs.items()
            if run.predictions is not None
        ]
        return pd.concat(frames, ignore_index=True) if frames else None


class AdaptResult(RunResult):
    """The result of `adapt`."""

    recommendation: str
    """The recommended strategy's name, or `too_few`."""
    advice: str
    """The recommendation as a sentence."""
    file: Path | None
    """The adapted model file, if one was written."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.record)
        self.recommendation, self.advice, self.file = verdict.recommendation, verdict.advice, verdict.file


def _render_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()
