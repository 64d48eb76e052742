"""The page of a run or a verdict, and the parts that a sweep's page shares with it."""

from collections.abc import Sequence

from icuboost.report.page import run_sections
from icuboost.report.page.blocks import Block, Page, Paragraph, Section, build_bullet_list, build_section
from icuboost.report.page.methods import PluginSummaries, build_methods_section
from icuboost.report.page.summary import build_run_summary, simplify_label
from icuboost.report.page.unrendered_tables import UnrenderedTables
from icuboost.results import Record

MISSING_PREDICTIONS_WARNING = (
    "The row-level predictions are not on this machine, so calibration, alarms and the scores by sex and age "
    "are missing. Write the report where the run was made."
)


def build_run_page(record: Record, summaries: PluginSummaries, row_level: bool) -> Page:
    unrendered = UnrenderedTables(record.findings.tables, record.warnings)
    data = run_sections.build_data_section(unrendered, getattr(record.findings, "counts", None))
    results = [
        *run_sections.build_performance_sections(unrendered),
        *build_section("Settings compared", run_sections.build_comparison_blocks(unrendered)),
    ]
    results += [
        *run_sections.build_analysis_sections(unrendered),
        *run_sections.build_importance_section(unrendered),
    ]
    if record.kind == "adapt":
        body = [
            *run_sections.build_verdict_sections(unrendered),
            *build_notes_section(record),
            *data,
            *build_section("How the model does here", results),
        ]
    else:
        body = [*data, *results, *build_notes_section(record)]
    body += build_section("Further results", unrendered.render_blocks(""))
    return build_page(
        record,
        [*build_run_summary(record), *build_missing_rows_warning(record)],
        body,
        [record],
        summaries,
        row_level,
    )


def build_notes_section(record: Record) -> list[Section]:
    return build_section("Notes", build_bullet_list(record.findings.notes))


def is_missing_diagnostics(record: Record) -> bool:
    """Whether the tables that are made from the predictions are missing."""
    tables = record.findings.tables
    return "folds" in tables and not {"agreement", "calibration"} & set(tables)


def build_missing_rows_warning(record: Record) -> list[Block]:
    return [Paragraph(MISSING_PREDICTIONS_WARNING, "caution")] * is_missing_diagnostics(record)


def build_page(
    record: Record,
    summary_blocks: Sequence[Block],
    body: Sequence[Section],
    runs: Sequence[Record],
    summaries: PluginSummaries,
    row_level: bool,
) -> Page:
    sections = [
        *build_section("The finding", summary_blocks),
        *body,
        build_methods_section(record, runs, summaries),
    ]
    label = simplify_label(record.label_name)
    title = (
        f"Predicting {label}" if label else "A study of several tasks" if record.children else record.title
    )
    subtitle = " · ".join(
        filter(None, [record.title, " ".join(record.overrides), f"run {record.run_id[:8]}"])
    )
    return Page(title, subtitle, record.warnings, sections, row_level)
