"""The page of a sweep or study: per task table, the data, the comparisons and the best run in detail."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from icuboost.metrics.definitions import METRICS
from icuboost.report.page import run_sections
from icuboost.report.page.blocks import Block, Page, Paragraph, Section, build_bullet_list, build_section
from icuboost.report.page.methods import PluginSummaries
from icuboost.report.page.run_page import build_missing_rows_warning, build_notes_section, build_page
from icuboost.report.page.summary import (
    COMPARISON_PHRASES,
    describe_baseline,
    describe_exceptions,
    describe_performance,
    describe_test_population,
    get_best_baseline_row,
    list_additional_conclusions,
    simplify_label,
)
from icuboost.report.page.unrendered_tables import UnrenderedTables
from icuboost.results import OVERALL, Record, Result, Table

_MAX_TARGETS = 3
_FAILURE_MARKER = " failed: "  # in a sweep's conclusion on a setting that did not finish
_MAX_ANALYSED_RUNS = 4  # per part, that show their regime or sensor analysis


@dataclass(frozen=True)
class RunGroup:
    """Runs that scored the same rows, and their parent's tables on them."""

    name: str
    runs: Sequence[Record]
    tables: Mapping[str, Table]
    conclusions: Sequence[str]


def get_result(run: Record) -> Result:
    assert isinstance(run.findings, Result)
    return run.findings


def select_best_runs(parts: Sequence[Sequence[Record]]) -> list[Record]:
    """For each task table, the best run of the first part that uses it."""

    def get_loss(run: Record) -> float:
        result = get_result(run)
        value = result.metrics.get(result.headline)
        return float("inf") if value is None else METRICS[result.headline].to_loss(value)

    best_by_fingerprint: dict[str, Record] = {}
    for runs in parts:
        best_by_fingerprint.setdefault(runs[0].fingerprint, min(runs, key=get_loss))
    return list(best_by_fingerprint.values())


def build_sweep_page(
    record: Record, parts: Sequence[RunGroup], summaries: PluginSummaries, row_level: bool
) -> Page:
    best_runs = select_best_runs([part.runs for part in parts])
    body: list[Section] = []
    summary_blocks: list[Block] = []
    for run in best_runs:
        task_parts = [part for part in parts if part.runs[0].fingerprint == run.fingerprint]
        sections = _build_task_sections(run, task_parts, uses_part_names=len(parts) > 1)
        title = _format_task_title(run, task_parts, best_runs)
        body += build_section(title, sections) if len(best_runs) > 1 else sections
        warning_blocks = [
            Paragraph(text, "caution")
            for text in run.warnings
            if any(text not in other_run.warnings for other_run in best_runs)
        ]
        run_blocks = [
            *warning_blocks,
            *_build_summary_blocks(run, task_parts),
            *build_missing_rows_warning(run),
        ]
        summary_blocks += build_section(title, run_blocks) if len(best_runs) > 1 else run_blocks
    failed = [text for text in record.findings.conclusions if _FAILURE_MARKER in text]
    summary_blocks += [Paragraph(f"Incomplete: {text}", "caution") for text in failed]
    runs = UnrenderedTables({"runs": record.findings.tables["runs"]}, record.warnings).render_tables("runs")
    body += build_notes_section(record)
    body += build_section("All runs", runs, "Each has a page of its own: icuboost report RUN.")
    return build_page(
        record, summary_blocks, body, [run for part in parts for run in part.runs], summaries, row_level
    )


def _format_task_title(run: Record, parts: Sequence[RunGroup], best_runs: Sequence[Record]) -> str:
    label = simplify_label(run.label_name)
    label = label[:1].upper() + label[1:] if label.partition(" ")[0].islower() else label
    if sum(other_run.label_name == run.label_name for other_run in best_runs) == 1:
        return label
    return f"{label}: {parts[0].name or ' '.join(run.overrides)}"


def _build_task_sections(run: Record, parts: Sequence[RunGroup], uses_part_names: bool) -> list[Section]:
    result = get_result(run)
    unrendered = UnrenderedTables(result.tables, run.warnings)
    sections = run_sections.build_data_section(unrendered, result.counts)
    for part in parts:
        conclusion_blocks = build_bullet_list(_list_conclusions(part)) if len(parts) > 1 else []
        title = part.name if uses_part_names and part.name else "Settings compared"
        sections += build_section(title, [*conclusion_blocks, *_build_comparison_blocks(part, run)])
    detail = [
        *run_sections.build_performance_sections(unrendered),
        *run_sections.build_analysis_sections(unrendered),
        *run_sections.build_importance_section(unrendered),
    ]
    oracle_note = [Paragraph(_format_oracle_note(run), "caution")] * (len(parts[0].runs) > 1)
    return [*sections, *build_section(f"In full: {_format_run_name(run)}", [*oracle_note, *detail])]


def _format_run_name(run: Record) -> str:
    return " ".join(run.overrides) or run.title


def _format_oracle_note(run: Record) -> str:
    name = _format_run_name(run)
    return f"{name} scored best. As it was picked on the scored data (oracle), its figures are optimistic."


def _build_comparison_blocks(part: RunGroup, detailed_run: Record) -> list[Block]:
    warnings = tuple(dict.fromkeys(warning for run in part.runs for warning in run.warnings))
    run_tables = part.runs[0].findings.tables if len(part.runs) == 1 else {}
    tables = {name: run_tables[name] for name in run_tables if name == "gamma_curve"} | dict(part.tables)
    blocks = run_sections.build_comparison_blocks(
        UnrenderedTables(tables | _build_importance_by_gamma(part.runs), warnings)
    )
    blocks[:0] = [Paragraph(text, "caution") for text in warnings if text not in detailed_run.warnings]
    for run in part.runs[:_MAX_ANALYSED_RUNS]:
        if run is not detailed_run:
            analyses = run_sections.build_analysis_sections(
                UnrenderedTables(run.findings.tables, run.warnings)
            )
            name = f": {_format_distinct_overrides(run, part.runs)}" if len(part.runs) > 1 else ""
            conclusion_blocks = build_bullet_list(list_additional_conclusions(get_result(run)))
            blocks += [
                Section(section.title + name, [*conclusion_blocks, *section.blocks]) for section in analyses
            ]
    return blocks


def _build_importance_by_gamma(runs: Sequence[Record]) -> dict[str, Table]:
    """Build the concept importances per γ, for the series with several γ values."""
    frames = [
        run.findings.tables["drivers"].frame.assign(
            gamma=run.config["gamma"],
            series=re.sub(r"(^| )gamma=\S+", "", _format_distinct_overrides(run, runs)).strip(),
        )
        for run in runs
        if "drivers" in run.findings.tables and run.config["gamma"] is not None
    ]
    frame = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame({"series": [], "gamma": []})
    frame = frame[frame.groupby("series")["gamma"].transform("nunique") > 1]
    return {"driver_shift": Table("The drivers at each γ", frame)} if len(frame) else {}


def _build_summary_blocks(run: Record, parts: Sequence[RunGroup]) -> list[Block]:
    all_runs = [other_run for part in parts for other_run in part.runs]
    lead = f"{describe_test_population(run)}, {_describe_baseline_comparison(all_runs)}"
    if len(parts) == 1:
        lead = " ".join([lead, *_describe_comparison(parts[0])])
        # The best run's worst groups follow under its own heading.
        sentences = [text for text in _list_conclusions(parts[0]) if ", which scored best, " not in text]
    else:
        sentences = [
            f"{part.name or 'The others'}: {text}"
            for part in parts
            for text in (
                *_describe_comparison(part),
                *_list_failing_groups(part),
                *_summarize_regimes(part, run),
            )
        ]
    if exceptions := describe_exceptions(get_result(run)):
        lead += f" With {_format_run_name(run)}, {exceptions.removeprefix(' But ')}"
    heading = _format_oracle_note(run) if len(parts[0].runs) > 1 else f"For {_format_run_name(run)}:"
    detail_blocks = build_bullet_list(
        [*list_additional_conclusions(get_result(run)), *describe_performance(get_result(run))]
    )
    return [Paragraph(lead, "lead"), *build_bullet_list(sentences), Paragraph(heading), *detail_blocks]


def _list_conclusions(part: RunGroup) -> list[str]:
    """List the comparison's conclusions. Those of a single run are shown with its analysis."""
    return [text for text in part.conclusions if _FAILURE_MARKER not in text and len(part.runs) > 1]


def _list_failing_groups(part: RunGroup) -> list[str]:
    return [
        text for text in _list_conclusions(part) if " does worst at " in text and " is worse than " in text
    ]


def _summarize_regimes(part: RunGroup, detailed_run: Record) -> Iterator[str]:
    """Yield regime conclusions; beyond `_MAX_TARGETS` they appear only in the part's section."""
    for run in part.runs[:_MAX_ANALYSED_RUNS]:
        sentences = list_additional_conclusions(get_result(run))
        if "regimes" in run.findings.tables and run is not detailed_run and len(sentences) <= _MAX_TARGETS:
            yield " ".join(
                [f"({_format_distinct_overrides(run, part.runs)})"] * (len(part.runs) > 1) + sentences
            )


def _format_distinct_overrides(run: Record, runs: Sequence[Record]) -> str:
    return " ".join(text for text in run.overrides if any(text not in other.overrides for other in runs))


def _describe_baseline_comparison(runs: Sequence[Record]) -> str:
    rows = [get_best_baseline_row(get_result(run)) for run in runs if "scores" in run.findings.tables]
    verdicts = Counter(row["verdict"] for row in rows if pd.notna(row["difference_low"]))
    if not verdicts:
        return "the models cannot be judged: there are too few patients or events."
    baseline = " or ".join(dict.fromkeys(describe_baseline(row.name[1]) for row in rows))
    (first, count), *others = [
        (verdict, verdicts[verdict]) for verdict in COMPARISON_PHRASES if verdicts[verdict]
    ]
    if count == len(runs):
        subject = "the model" if count == 1 else f"each of the {count} settings"
        return f"{subject} {COMPARISON_PHRASES[first]} {baseline}."
    rest = "".join(f"; {number} {COMPARISON_PHRASES[verdict]} it" for verdict, number in others)
    return f"{count} of the {len(runs)} settings {COMPARISON_PHRASES[first]} {baseline}{rest}."


def _describe_comparison(part: RunGroup) -> Iterator[str]:
    if "gamma_curve" in part.tables:
        rows = part.tables["gamma_curve"].frame
        reference_gamma = rows["gamma"][rows["reference"]].min()
        alternative = "another γ" if rows["gamma"].min() < reference_gamma else "a stronger anchor"
        subject = f"Against γ = {reference_gamma:g}, {alternative}"
        rows = rows[~rows["reference"]]
    elif "comparison" in part.tables:
        rows = part.tables["comparison"].frame
        subject = f"Against {rows['run'].iloc[0]}, another setting"
        rows = rows[rows["run"] != rows["run"].iloc[0]]
    else:
        return
    verdicts = rows[rows["headline"] & (rows["group"] == OVERALL)].dropna(subset="difference_low")["verdict"]
    better, worse = ((verdicts == verdict).sum() for verdict in ("better", "worse"))
    if better:
        ending = f", and clearly worse in {worse}." if worse else "."
        yield f"{subject} was clearly better in {better} of {len(verdicts)} settings{ending}"
    elif len(verdicts):
        ending = f", and was clearly worse in {worse} of {len(verdicts)} settings." if worse else "."
        yield f"{subject} brought no clear gain{ending}"
