"""The shareable form of a sweep's parent record, derived from its runs' shareable forms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from icuboost.analysis.sweep_summary import prefix_findings, summarize_section
from icuboost.analysis.worst_group import WORST_SCORE_PREFIX
from icuboost.report.redaction.messages import redact_messages
from icuboost.report.redaction.run import Redaction, redact_metrics, redact_run
from icuboost.report.redaction.tables import LABEL_COLUMNS, redact_table
from icuboost.results import Findings, Record, Result, Table, build_slugs


def redact_child(child: Record, for_report: bool = False) -> Redaction:
    """`redact_run`, without predictions that the parent does not need: a study's would exhaust memory."""
    redaction = redact_run(child, for_report)
    if redaction.rescored is None or "nested" in redaction.rescored.tables:
        return redaction
    tables = {name: table for name, table in redaction.rescored.tables.items() if not table.row_level}
    return replace(redaction, rescored=replace(redaction.rescored, predictions=None, tables=tables))


def redact_sweep(
    parent: Record, children: Mapping[str, Record], redactions: Mapping[str, Redaction]
) -> Record:
    """`children` are the full records and `redactions` their shareable forms, both by run id."""
    if parent.redacted:
        return parent
    original, prefixes = parent.findings, get_section_prefixes(parent)
    findings = Findings(tables={"runs": _redact_runs_table(original.tables["runs"], redactions)})
    # One section's pooled label mean and another's site means would reveal the excluded sites' mean.
    is_mixed = len({redaction.suppression.excludes_rows for redaction in redactions.values()}) > 1
    for name, run_ids in parent.sections.items():
        members = [redactions[run_id] for run_id in run_ids]
        if all(isinstance(member.record.findings, Result) for member in members):
            section = _redact_section(select_section(original, name, prefixes[name]), children, members)
            if is_mixed:
                section = _drop_label_means(section)
            findings.merge_findings(prefix_findings(section, name, prefixes[name]))

    # The parent repeats its runs' notes, some after the settings that they hold for.
    full_notes = {note for child in children.values() for note in child.findings.notes}
    shared_notes = [note for redaction in redactions.values() for note in redaction.record.findings.notes]
    removed_notes = tuple(full_notes.difference(shared_notes))
    notes = [
        note for note in original.notes if not note.endswith(removed_notes) and "γ chosen on" not in note
    ]
    notes += [note for note in shared_notes if note not in full_notes]
    failures = [text for text in original.conclusions if " failed: " in text]
    names = {name for redaction in redactions.values() for name in redaction.suppression.small_names}
    findings.notes = redact_messages([*findings.notes, *notes], names, parent.format_version)
    findings.conclusions = redact_messages([*findings.conclusions, *failures], names, parent.format_version)
    warnings = [warning for redaction in redactions.values() for warning in redaction.record.warnings]
    return replace(parent, findings=findings, warnings=tuple(dict.fromkeys(warnings)), redacted=True)


def get_section_prefixes(parent: Record) -> dict[str, str]:
    """The prefix of each section's table and metric names, by section name."""
    return {
        name: f"{slug}/" * (len(parent.sections) > 1) for name, slug in build_slugs(parent.sections).items()
    }


def rename_sections(parent: Record, rename: Callable[[str], str]) -> Record:
    """Also renames the prefixes of the tables and metrics, which are derived from the section names."""
    renamed = replace(parent, sections={rename(name): run_ids for name, run_ids in parent.sections.items()})
    if len(renamed.sections) < len(parent.sections):  # the names differed only in what was removed
        numbered = enumerate(parent.sections.items(), 1)
        renamed.sections = {f"{rename(name)} ({number})": run_ids for number, (name, run_ids) in numbered}
    old_prefixes, new_prefixes = get_section_prefixes(parent), get_section_prefixes(renamed)
    prefixes = {
        old_prefixes[old_name]: new_prefixes[new_name]
        for old_name, new_name in zip(parent.sections, renamed.sections, strict=True)
    }

    def rename_keys[Value](entries: dict[str, Value]) -> dict[str, Value]:
        parts = {key: key.partition("/") for key in entries}
        return {
            prefixes.get(head + slash, head + slash) + tail: entries[key]
            for key, (head, slash, tail) in parts.items()
        }

    findings = parent.findings
    return replace(
        renamed,
        findings=replace(
            findings, metrics=rename_keys(findings.metrics), tables=rename_keys(findings.tables)
        ),
    )


def select_section(findings: Findings, name: str, prefix: str) -> Findings:
    """The inverse of `prefix_findings`."""
    heading = f"{name}: " * bool(prefix)
    return Findings(
        metrics={
            key.removeprefix(prefix): value
            for key, value in findings.metrics.items()
            if key.startswith(prefix)
        },
        tables={
            key.removeprefix(prefix): replace(table, title=table.title.removeprefix(heading))
            for key, table in findings.tables.items()
            if key.startswith(prefix) and key != "runs"
        },
        conclusions=[text.removeprefix(heading) for text in findings.conclusions if text.startswith(heading)],
        notes=[text.removeprefix(heading) for text in findings.notes if text.startswith(heading)],
    )


def _redact_section(
    section: Findings, children: Mapping[str, Record], members: Sequence[Redaction]
) -> Findings:
    first = members[0]
    if len(members) == 1:
        return summarize_section([first.record])
    if is_rescored := all(member.rescored for member in members):
        section = summarize_section([_restore_draws(member) for member in members])
    else:
        section.notes = [note for note in section.notes if note.startswith("γ chosen on")]
        # The parent quotes a run's worst group, whose constant baseline may have been recomputed.
        for member in members:
            full, shared = (_get_worst_score(run) for run in (children[member.record.run_id], member.record))
            section.conclusions = [_replace_suffix(text, full, shared) for text in section.conclusions]
        section.conclusions = list(filter(None, section.conclusions))
    tables = {name: redact_table(name, table, first.suppression) for name, table in section.tables.items()}
    tables |= {name: first.record.findings.tables[name] for name in ("cohort", "exclusions")}
    if "side_by_side" in tables and not is_rescored:
        changed_metrics = {
            name
            for member in members
            for name, value in children[member.record.run_id].findings.metrics.items()
            if member.record.findings.metrics.get(name) != value
        }
        frame = tables["side_by_side"].frame
        # The first condition also covers undefined metrics, which a stored record omits.
        names = redact_metrics(
            dict.fromkeys(frame["metric"], 0), children[first.record.run_id].findings, first.suppression
        )
        frame = frame[frame["metric"].isin(names.keys() - changed_metrics)]
        tables["side_by_side"] = replace(tables["side_by_side"], frame=frame)
    metrics = redact_metrics(section.metrics, children[first.record.run_id].findings, first.suppression)
    return replace(section, tables=tables, metrics=metrics)


def _get_worst_score(run: Record) -> str:
    """The worst-group conclusion of `run` without its first letter, which the parent lowercases."""
    return next((text[1:] for text in run.findings.conclusions if text.startswith(WORST_SCORE_PREFIX)), "")


def _replace_suffix(text: str, old: str, new: str) -> str:
    if not (old and text.endswith(old)):
        return text
    return text.removesuffix(old) + new if new else ""


def _drop_label_means(section: Findings) -> Findings:
    """Also drops the tables with the constant baseline's per-group scores, which reveal the means."""
    tables = {
        name: table
        for name, table in section.tables.items()
        if name not in ("side_by_side", "gamma_overview")
    }
    cohort = tables["cohort"]
    tables["cohort"] = replace(cohort, frame=cohort.frame.drop(columns=LABEL_COLUMNS, errors="ignore"))
    return replace(section, tables=tables)


def _restore_draws(member: Redaction) -> Record:
    """The shareable record with the confidential inputs of a comparison."""
    rescored, shared = member.rescored, member.record.findings
    assert rescored is not None
    tables = shared.tables | {name: table for name, table in rescored.tables.items() if name == "nested"}
    return replace(member.record, findings=replace(rescored, metrics=shared.metrics, tables=tables))


def _redact_runs_table(table: Table, redactions: Mapping[str, Redaction]) -> Table:
    results = {run_id[:8]: redaction.record.findings for run_id, redaction in redactions.items()}
    rows = [
        row
        | {"rows": result.counts.rows}
        | {
            name: result.metrics.get(f"{name}/{result.headline}".removeprefix("model/"))
            for name in row.keys() & {"model", "persistence", "constant"}
        }
        for row in table.frame.to_dict("records")
        if isinstance(result := results[row["run"]], Result)
    ]
    return replace(table, frame=pd.DataFrame(rows, columns=table.frame.columns))
