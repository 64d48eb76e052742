"""The shareable form of one run's record."""

import re
from dataclasses import dataclass, field, replace

from icuboost.analysis.diagnostics import compute_diagnostics
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.report.redaction.messages import redact_messages, remove_quotations
from icuboost.report.redaction.rescoring import rescore_result
from icuboost.report.redaction.sensor import redact_sensor_subsets
from icuboost.report.redaction.suppression import (
    Suppression,
    find_suppression,
    get_predictions,
    has_too_few_patients,
    is_small_count,
)
from icuboost.report.redaction.tables import (
    WITHHELD_ATTRIBUTE,
    WITHHELD_NOTE,
    downsample_curves,
    find_small_subgroups,
    redact_cohort,
    redact_table,
    redact_verdict,
)
from icuboost.results import OVERALL, Findings, Record, Result, Table, build_slugs

TOO_FEW_PATIENTS_NOTE = (
    f"Fewer than {MIN_GROUP_PATIENTS} patients were scored or trained on, so each result describes single "
    "patients."
)
WITHHELD_COUNT_METRIC = "withheld_groups"
# Two folds' training statistics differ by the patients that the folds hold out.
_FOLD_TABLES = ("nested", "sensor_coefficients", "option_choices")


@dataclass(frozen=True)
class Redaction:
    record: Record  # shareable
    suppression: Suppression = field(default_factory=Suppression)
    rescored: Result | None = None  # confidential; set if the overall scores were recomputed


def redact_run(record: Record, for_report: bool = False) -> Redaction:
    """`for_report` adds the tables that only a report needs, redacted alike."""
    findings = record.findings
    if record.redacted:
        return Redaction(record)
    if has_too_few_patients(findings):
        return Redaction(replace(record, findings=Findings(notes=[TOO_FEW_PATIENTS_NOTE]), redacted=True))
    suppression, warnings, rescored = find_suppression(findings), record.warnings, None
    if suppression.requires_rescoring:
        assert isinstance(findings, Result)
        findings, added_warnings = rescore_result(findings, suppression, record.config)
        warnings += added_warnings
        # A result that rescoring left unchanged has no draws if it was read from a run directory.
        if findings is not record.findings and (suppression.excludes_rows or not suppression.groups):
            rescored = findings
    rows = get_predictions(findings)
    if for_report and isinstance(findings, Result) and rows is not None:
        diagnostics = compute_diagnostics(findings)
        findings = replace(
            findings, tables=findings.tables | diagnostics | downsample_curves(diagnostics, rows)
        )
    findings = redact_verdict(redact_sensor_subsets(findings, record.config), rows)
    if record.kind == "adapt" and not isinstance(findings, Result):  # the rest quotes the constant label
        findings = replace(findings, conclusions=[*findings.conclusions[:1], "The label never varies."])

    names = suppression.small_names
    if record.kind == "adapt" and rows is not None:
        names |= find_small_subgroups(rows)
    shared = replace(
        findings,
        metrics=redact_metrics(findings.metrics, record.findings, suppression),
        tables=_redact_tables(findings, suppression, record.format_version, for_report),
        conclusions=redact_messages(findings.conclusions, names, record.format_version),
        notes=redact_messages(findings.notes, names, record.format_version),
    )
    if suppression.withholds_folds or any(
        table.frame.attrs.get(WITHHELD_ATTRIBUTE) for table in shared.tables.values()
    ):
        shared.notes.append(WITHHELD_NOTE)
    if suppression.excludes_rows:
        shared.metrics[WITHHELD_COUNT_METRIC] = len(suppression.groups)
    if isinstance(shared, Result):
        shared.predictions, shared.draws = None, {}
    return Redaction(
        replace(record, findings=shared, warnings=warnings, redacted=True), suppression, rescored
    )


def redact_metrics(metrics: dict[str, float], scored: Findings, suppression: Suppression) -> dict[str, float]:
    """`scored` has the `scores` table, whose groups determine the metrics' names."""
    groups = _get_groups(scored)
    # A regime's targets are folds, whose names are given slugs among themselves.
    names = build_slugs(suppression.folds) | build_slugs(groups)
    withheld_slugs = {names[name] for name in suppression.groups | (suppression.folds - groups)}
    return {
        name: value
        for name, value in metrics.items()
        if withheld_slugs.isdisjoint(re.findall(r"(?:^|/)env/([^/]+)", name))
        and not (suppression.withholds_folds and name.startswith("coefficient/"))
    }


def _get_groups(findings: Findings) -> set[str]:
    return set(findings.tables["scores"].frame["group"]) - {OVERALL} if "scores" in findings.tables else set()


def _redact_tables(
    findings: Findings, suppression: Suppression, format_version: int, for_report: bool
) -> dict[str, Table]:
    source = {name: table for name, table in findings.tables.items() if not table.row_level}
    withheld = list(_FOLD_TABLES) if suppression.withholds_folds else []
    if {"cohort", "alarm_thresholds"} <= source.keys() and not for_report:
        # A fold's recorded hours omit unlabelled stays. A report shows only a rounded share of their total.
        cohort, thresholds = source["cohort"].frame, source["alarm_thresholds"]
        if suppression.withholds_folds:
            withheld.append("alarm_thresholds")
        elif is_small_count(cohort["patients"] - cohort["labelled_patients"]).any():
            frame = thresholds.frame.assign(recorded_hours=float("nan"))
            source["alarm_thresholds"] = replace(thresholds, frame=frame)
    tables = {
        name: redact_table(name, table, suppression) for name, table in source.items() if name not in withheld
    }
    if suppression.withholds_folds and "folds" in tables:
        tables["folds"] = replace(tables["folds"], frame=tables["folds"].frame.head(0))
    if "exclusions" in tables:
        frame = tables["exclusions"].frame
        reasons = frame["reason"].map(lambda reason: remove_quotations(reason, format_version))
        tables["exclusions"] = replace(tables["exclusions"], frame=frame.assign(reason=reasons))
    return tables | redact_cohort(source, suppression)
