"""A record as one JSON file. Row-level tables and predictions are separate files, which it lists."""

import ast
import json
import shlex
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from icuboost.errors import InputError, format_list
from icuboost.files import write_atomically
from icuboost.metrics.definitions import METRICS
from icuboost.migrations import migrate_table
from icuboost.report.redaction.tables import WITHHELD_ATTRIBUTE
from icuboost.results import RUN_FORMAT_VERSION, Counts, Findings, Record, Result, Table
from icuboost.tracking.config_file import redact_config

# Reads the row-level file of a name; None if row-level data are not available.
type FrameReader = Callable[[str], pd.DataFrame | None]

PREDICTIONS_TABLE = "predictions"
_REQUIRED_COLUMNS = {
    PREDICTIONS_TABLE: {"stay_id", "patient_id", "environment", "hour", "label", "group", "prediction"},
    "scores": {"group", "predictor", "metric", "value", "low", "high", "rows", "patients"},
    "cohort": {"site", "environment", "patients", "stays", "labelled_patients", "rows"},
    "exclusions": {"stage", "reason", "count", "unit"},
}


class _StoredTable(TypedDict):
    title: str
    row_level: bool
    in_terminal: bool
    columns: NotRequired[dict[str, list[Any]]]
    withheld: NotRequired[bool]


class _StoredFindings(TypedDict):
    metrics: dict[str, float]
    tables: dict[str, _StoredTable]
    conclusions: list[str]
    notes: list[str]
    counts: NotRequired[Counts]
    headline: NotRequired[str]
    has_predictions: NotRequired[bool]


def write_record_file(record: Record, path: Path) -> None:
    findings = record.findings
    tables = {name: _serialize_table(table) for name, table in findings.tables.items()}
    stored = {field.name: getattr(findings, field.name) for field in fields(Findings)} | {"tables": tables}
    if isinstance(findings, Result):
        stored |= {"counts": asdict(findings.counts), "headline": findings.headline}
        stored["has_predictions"] = findings.predictions is not None
    metadata = {name: getattr(record, name) for name in _get_metadata_types()}
    document = {
        "format": RUN_FORMAT_VERSION,
        "record": metadata | {"config": redact_config(record.config)},
        "findings": stored,
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(
            json.dumps(document, default=lambda scalar: scalar.item()), encoding="utf-8"
        )


def read_record_file(path: Path, read_frame: FrameReader) -> Record:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > RUN_FORMAT_VERSION:
            raise InputError(f"{path} comes from a newer icuboost. Upgrade icuboost to open it.")
        types = _get_metadata_types()
        metadata = {
            name: TypeAdapter(types[name]).validate_python(value)
            for name, value in document["record"].items()
        }
        findings = _build_findings(
            TypeAdapter(_StoredFindings).validate_python(document["findings"]), read_frame
        )
        record = Record(findings=findings, format_version=document["format"], **metadata)
        if record.children and "runs" not in findings.tables:
            raise KeyError("runs")
        _check_command(record.command)
        _check_headline(findings)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise create_corruption_error(path, error) from error
    return record


def create_corruption_error(path: Path, cause: Exception) -> InputError:
    match cause:
        case FileNotFoundError():
            problem = "is missing"
        case PermissionError():
            return InputError(f"No permission to read {path}. Ask its owner for access, or for a report.")
        case ValidationError():
            problem = f"is damaged ({cause.errors()[0]['msg']}: {cause.errors()[0]['loc'] or cause.title})"
        case KeyError():
            problem = f"is damaged (missing or unknown entry {cause})"
        case _:
            problem = (
                f"is damaged ({str(cause).rpartition(f"{path}': ")[2].partition('\n')[0][:200].rstrip('.')})"
            )
    return InputError(
        f"{path} {problem}. Restore it from a backup, or repeat the run; its settings are in the run "
        "directory's config.yaml."
    )


def require_columns(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    if missing := _REQUIRED_COLUMNS.get(name, set()).difference(frame.columns):
        raise ValueError(f"the table {name} lacks the columns {format_list(sorted(missing))}")
    return frame


def _check_command(command: str) -> None:
    """Redaction parses `command` as a Python call or as a command line."""
    try:
        (ast.parse if command.startswith("icuboost.") else shlex.split)(command)
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"its command cannot be parsed: {error}") from error


def _check_headline(findings: Findings) -> None:
    """An undefined headline metric is absent from `findings.metrics`, but has rows in the `scores` table."""
    if not isinstance(findings, Result) or findings.headline in findings.metrics:
        return
    scored_metrics = set(findings.tables["scores"].frame["metric"]) if "scores" in findings.tables else set()
    if findings.headline not in (scored_metrics or METRICS):
        raise ValueError(f"its headline {findings.headline!r} is not a metric of the run")


def _get_metadata_types() -> dict[str, Any]:
    return {
        field.name: field.type
        for field in fields(Record)
        if field.name not in ("findings", "folder", "format_version")
    }


def _serialize_table(table: Table) -> dict[str, Any]:
    stored = {"title": table.title, "row_level": table.row_level, "in_terminal": table.in_terminal}
    if table.row_level:
        return stored
    columns = {
        str(name): column.astype(object).where(column.notna(), None).tolist()
        for name, column in table.frame.items()
    }
    return stored | {"columns": columns, "withheld": bool(table.frame.attrs.get(WITHHELD_ATTRIBUTE))}


def _build_findings(stored: _StoredFindings, read_frame: FrameReader) -> Findings:
    tables = {}
    for name, table in stored["tables"].items():
        frame = read_frame(name) if table["row_level"] else require_columns(name, _build_frame(table))
        if frame is not None:
            tables[name] = Table(
                table["title"], migrate_table(name, frame), table["row_level"], table["in_terminal"]
            )
    findings = Findings(stored["metrics"], tables, stored["conclusions"], stored["notes"])
    if "counts" not in stored:
        return findings
    # Format 1 does not say whether there are predictions; every evaluation with folds has them.
    predictions = read_frame(PREDICTIONS_TABLE) if stored.get("has_predictions", "folds" in tables) else None
    return Result(
        counts=stored["counts"], headline=stored["headline"], predictions=predictions, **vars(findings)
    )


def _build_frame(table: _StoredTable) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            name: [float("nan") if value is None else value for value in values]
            for name, values in table["columns"].items()
        }
    )
    frame.attrs[WITHHELD_ATTRIBUTE] = table.get("withheld", False)
    return frame
