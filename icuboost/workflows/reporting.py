"""The `report` workflow: add diagnostics to a run, redact it, and render and store its page."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from icuboost.analysis.diagnostics import compute_cohort_totals, compute_diagnostics
from icuboost.errors import InputError
from icuboost.files import create_private_directory, is_writable, write_atomically
from icuboost.progress import log_message, report_progress
from icuboost.report.page import has_report_header, render_page
from icuboost.report.page.blocks import Page
from icuboost.report.page.path_redaction import Redactor
from icuboost.report.page.run_page import build_run_page, is_missing_diagnostics
from icuboost.report.page.sweep_page import RunGroup, build_sweep_page, select_best_runs
from icuboost.report.redaction.run import TOO_FEW_PATIENTS_NOTE, redact_run
from icuboost.results import Record, Result
from icuboost.tracking.run_directory import ROW_LEVEL_DIRECTORY, drop_predictions, read_record
from icuboost.tracking.settings import TrackingSettings
from icuboost.tracking.sweep_redaction import (
    get_section_prefixes,
    redact_child,
    redact_sweep,
    select_section,
)
from icuboost.workflows.model_files import require_replaceable_file
from icuboost.workflows.stored_runs import create_child_loader
lazy from icuboost.tracking.store import Store

SHARED_REPORT_FILE = "report.html"
ROW_LEVEL_REPORT_FILE = f"{ROW_LEVEL_DIRECTORY}/confidential_report.html"

type Catalogue = Mapping[str, Mapping[str, str]]  # the summary of each option, by config group and name


def write_report(
    run: str, tracking: TrackingSettings, catalogue: Catalogue, out: Path | None, row_level: bool
) -> Path:
    """Returns `out`, or else the page in the run directory."""
    if out:
        _check_output_path(out)
    store = None if Path(run).is_dir() else Store(tracking, create=False)
    with report_progress("Writing the report"):
        record = store.load_record(run) if store else read_record(Path(run).resolve())
        assert record.folder is not None
        stored_path = record.folder / (ROW_LEVEL_REPORT_FILE if row_level else SHARED_REPORT_FILE)
        can_store = is_writable(stored_path.parent) and (store is None or store.writable)
        if not (can_store or out):
            raise InputError(
                f"The run in {record.folder} is read-only, so the report cannot be stored with it. "
                "Name a writable file, as in --out report.html."
            )
        load_child = create_child_loader(record, lambda: tracking)
        html, is_complete = _render_page(record, load_child, catalogue, row_level)
    if out:
        _write_page(html, out)
    if can_store and not is_complete and stored_path.exists():
        log_message("The row-level predictions are not on this machine, so the stored page is kept as it is.")
    elif can_store:
        create_private_directory(stored_path.parent)
        _write_page(html, stored_path)
        if store:
            # As a part of the row-level directory, which a remote store gets only if the user opts in.
            store.upload_artifacts(record.run_id, stored_path.parent if row_level else stored_path)
    return out or stored_path


def write_record_report(
    record: Record, load_child: Callable[[str], Record], catalogue: Catalogue, out: Path, row_level: bool
) -> None:
    """For a run that is in no store. `load_child` returns a sweep's run by its id."""
    _check_output_path(out)
    with report_progress("Writing the report"):
        _write_page(_render_page(record, load_child, catalogue, row_level)[0], out)


def _check_output_path(out: Path) -> None:
    require_replaceable_file(out, has_report_header, None, (".html", ".htm"))


def _render_page(
    record: Record, load_child: Callable[[str], Record], catalogue: Catalogue, row_level: bool
) -> tuple[str, bool]:
    page, is_complete = (
        _build_sweep_page(record, load_child, catalogue, row_level)
        if record.children
        else _build_run_page(record, catalogue, row_level)
    )
    return render_page(page), is_complete


def _write_page(html: str, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def _build_run_page(record: Record, catalogue: Catalogue, row_level: bool) -> tuple[Page, bool]:
    """The page, and whether all that it needs was available."""
    page_record = _add_diagnostics(record) if row_level else redact_run(record, for_report=True).record
    page_record = Redactor([record]).redact_record(_prepare_page_record(page_record, row_level))
    return build_run_page(page_record, catalogue, row_level), not is_missing_diagnostics(page_record)


def _build_sweep_page(
    parent: Record, load_child: Callable[[str], Record], catalogue: Catalogue, row_level: bool
) -> tuple[Page, bool]:
    children, redactions = {}, {}
    for run_id in parent.children:
        child = load_child(run_id)
        children[run_id] = drop_predictions(child)
        if not row_level:
            redactions[run_id] = redact_child(child)
    runs = children if row_level else {run_id: redaction.record for run_id, redaction in redactions.items()}
    runs = {run_id: _prepare_page_record(run, row_level) for run_id, run in runs.items()}
    detailed_ids = [
        run.run_id
        for run in select_best_runs(
            [[runs[child_id] for child_id in ids] for ids in parent.sections.values()]
        )
    ]
    for run_id in detailed_ids:
        child = load_child(run_id)
        detailed = _add_diagnostics(child) if row_level else redact_run(child, for_report=True).record
        runs[run_id] = _prepare_page_record(drop_predictions(detailed), row_level)
    is_complete = not any(is_missing_diagnostics(runs[run_id]) for run_id in detailed_ids)

    redactor, prefixes = Redactor(children.values()), get_section_prefixes(parent)
    page_record = redactor.redact_record(parent if row_level else redact_sweep(parent, children, redactions))
    groups = []
    for name, run_ids in parent.sections.items():
        section = select_section(page_record.findings, redactor.redact_text(name), prefixes[name])
        members = [redactor.redact_record(runs[run_id]) for run_id in run_ids]
        groups.append(RunGroup(redactor.redact_text(name), members, section.tables, section.conclusions))
    return build_sweep_page(page_record, groups, catalogue, row_level), is_complete


def _add_diagnostics(record: Record) -> Record:
    if isinstance(record.findings, Result):
        record.findings.tables |= compute_diagnostics(record.findings)
    return record


def _prepare_page_record(record: Record, row_level: bool) -> Record:
    if TOO_FEW_PATIENTS_NOTE in record.findings.notes:
        remedy = "Report it where it was run" if row_level else "Add --row-level for a confidential page"
        raise InputError(
            f"Run {record.run_id[:8]} has no shareable results. {TOO_FEW_PATIENTS_NOTE} {remedy}."
        )
    tables = compute_cohort_totals(record.findings.tables) | record.findings.tables
    return replace(record, findings=replace(record.findings, tables=tables))
