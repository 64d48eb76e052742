"""Serialisation of records and findings for `--json`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icuboost.results import Findings, Record


def serialize_run(record: Record) -> dict[str, Any]:
    counts = getattr(record.findings, "counts", None)
    return {
        "run_id": record.run_id,
        "artifacts": str(record.folder),
        **({"data": asdict(counts)} if counts else {}),
        "metrics": record.findings.metrics,
        "warnings": list(record.warnings),
        "conclusions": record.findings.conclusions,
        "notes": record.findings.notes,
    }


def serialize_sweep(parent: Record, children: Sequence[Record]) -> dict[str, Any]:
    return serialize_run(parent) | {
        "runs": [serialize_run(run) | {"overrides": list(run.overrides)} for run in children]
    }


def serialize_findings(findings: Findings) -> dict[str, Any]:
    tables = {
        name: json.loads(table.frame.to_json(orient="records", double_precision=15))
        for name, table in findings.tables.items()
        if not table.row_level
    }
    return {
        "metrics": findings.metrics,
        "tables": tables,
        "conclusions": findings.conclusions,
        "notes": findings.notes,
    }
