"""A record as a run directory. The full results are in `row_level/`; all else is redacted for sharing."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import yaml
from pyarrow import ArrowException

from icuboost.analysis.scores import BASELINE_PREFIX
from icuboost.errors import InputError, format_list
from icuboost.files import create_private_directory
from icuboost.metrics.definitions import METRICS
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.report.page.path_redaction import Redactor
from icuboost.report.redaction.run import redact_run
from icuboost.report.spreadsheet import write_csv
from icuboost.report.terminal import format_cell, log_message
from icuboost.results import RUN_FORMAT_VERSION, Findings, Record, Result
from icuboost.tracking.config_file import format_config, redact_config
from icuboost.tracking.record_file import (
    PREDICTIONS_TABLE,
    create_corruption_error,
    read_record_file,
    require_columns,
    write_record_file,
)
from icuboost.tracking.sweep_redaction import redact_child, redact_sweep, rename_sections

ROW_LEVEL_DIRECTORY = "row_level"
_RECORD_FILE = "record.json"
_FULL_RECORD_FILE = f"{ROW_LEVEL_DIRECTORY}/full_record.json"
_CONFIG_FILE = "config.yaml"


def write_record(record: Record, directory: Path) -> None:
    from icuboost.report.figures import render_stored_figures

    def create_path(name: str) -> Path:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        return directory / name

    create_private_directory(directory)
    create_private_directory(directory / ROW_LEVEL_DIRECTORY)
    findings, in_sweep = record.findings, bool(record.overrides)
    create_path(_CONFIG_FILE).write_text(format_config(record.config), encoding="utf-8")
    if isinstance(findings, Result) and findings.predictions is not None:
        findings.predictions.to_parquet(
            create_path(f"{ROW_LEVEL_DIRECTORY}/{PREDICTIONS_TABLE}.parquet"), index=False
        )
    shared = _redact_record(replace(record, folder=directory))
    shared_tables = shared.findings.tables
    confidential = {
        name
        for name, table in findings.tables.items()
        if name not in shared_tables or not table.frame.equals(shared_tables[name].frame)
    }
    for name in confidential:
        if (table := findings.tables[name]).row_level:
            table.frame.to_parquet(create_path(f"{ROW_LEVEL_DIRECTORY}/{name}.parquet"), index=False)
        else:
            write_csv(table.frame, create_path(f"{ROW_LEVEL_DIRECTORY}/tables/{name}.csv"))
    for image in render_stored_figures(findings.tables, record.warnings, in_sweep, using=confidential):
        create_path(
            f"{ROW_LEVEL_DIRECTORY}/{'' if image.row_level else 'figures/'}{image.name}.png"
        ).write_bytes(image.png)
    write_record_file(record, directory / _FULL_RECORD_FILE)

    for name, table in shared_tables.items():
        write_csv(table.frame, create_path(f"tables/{name}.csv"))
    for image in render_stored_figures(shared_tables, shared.warnings, in_sweep):
        create_path(f"figures/{image.name}.png").write_bytes(image.png)
    write_record_file(shared, directory / _RECORD_FILE)  # last, so a directory that has it is complete
    if len(shared.warnings) > len(record.warnings) and not in_sweep:
        log_message(_describe_score_difference(findings, shared.findings), "bold yellow")


def _describe_score_difference(full: Findings, shared: Findings) -> str:
    example = ""
    if isinstance(full, Result):
        full_score, shared_score = (
            findings.metrics.get(full.headline, math.nan) for findings in (full, shared)
        )
        if format_cell(full_score) != format_cell(shared_score):
            title = METRICS[full.headline].title
            example = f": {title} {format_cell(shared_score)} instead of {format_cell(full_score)}"
    return (
        f"To protect groups of fewer than {MIN_GROUP_PATIENTS} patients, the report, tables/ and a remote "
        f"store get other scores than those below{example}. The full results are in {ROW_LEVEL_DIRECTORY}/."
    )


def get_shareable_record(record: Record) -> Record:
    """The redacted form of `record`. A stored run's record.json is reused, which avoids rescoring."""
    if (
        record.folder
        and record.format_version == RUN_FORMAT_VERSION
        and (record.folder / _RECORD_FILE).exists()
    ):
        return read_record_file(record.folder / _RECORD_FILE, lambda _: None)
    return _redact_record(record)


def _redact_record(record: Record) -> Record:
    children, redactions = {}, {}
    for run_id in record.children:
        if (directory := get_child_directory(record, run_id)) is None:
            raise InputError(f"Run {run_id[:8]} has no directory beside its sweep's. Repeat the sweep.")
        child = read_record(directory)
        redactions[run_id], children[run_id] = redact_child(child), drop_predictions(child)
    shared = redact_sweep(record, children, redactions) if children else redact_run(record).record
    redactor = Redactor([*children.values(), record])
    shared = rename_sections(redactor.redact_record(shared), redactor.redact_text)
    shared.findings.metrics = {
        name: float(value) for name, value in shared.findings.metrics.items() if math.isfinite(value)
    }
    return shared


def drop_predictions(record: Record) -> Record:
    """`record` without its largest frames, as those of all runs of a study would not fit in memory."""
    if not isinstance(findings := record.findings, Result):
        return record
    tables = {name: table for name, table in findings.tables.items() if name not in ("warm_up", "onsets")}
    return replace(record, findings=replace(findings, predictions=None, tables=tables))


def get_child_directory(parent: Record, run_id: str) -> Path | None:
    """`parent.folder` with `parent.run_id` replaced by `run_id`, if that directory exists."""
    parts = parent.folder.resolve().parts if parent.folder else ()
    directory = Path(*(run_id if part == parent.run_id else part for part in parts))
    return directory if parent.run_id in parts and directory.is_dir() else None


def read_record(directory: Path) -> Record:
    """The full record; or the redacted one where `row_level/` is absent, as on another machine."""
    if not (directory / _RECORD_FILE).exists():
        raise InputError(
            f"{directory} holds no finished icuboost run: {_RECORD_FILE} is missing. Restore it, "
            "or repeat the run."
        )
    # A confidential report alone creates row_level/ too.
    has_row_level_data = (directory / _FULL_RECORD_FILE).exists() or any(
        (directory / ROW_LEVEL_DIRECTORY).glob("*.parquet")
    )
    read_frame = partial(_read_frame, directory) if has_row_level_data else lambda _: None
    record = read_record_file(directory / _RECORD_FILE, read_frame)
    if record.redacted and has_row_level_data:
        record = read_record_file(directory / _FULL_RECORD_FILE, read_frame)
    elif record.redacted and (directory / _CONFIG_FILE).exists():
        record.config = _read_full_config(directory / _CONFIG_FILE)
    _check_predictions(record.findings, directory)
    return replace(record, folder=directory)


def _check_predictions(findings: Findings, directory: Path) -> None:
    """A valid file with other rows, such as another run's, would put wrong figures in a report."""
    if not isinstance(findings, Result) or findings.predictions is None or "folds" not in findings.tables:
        return
    path = directory / ROW_LEVEL_DIRECTORY / f"{PREDICTIONS_TABLE}.parquet"
    if (row_count := len(findings.predictions)) != findings.counts.rows:
        cause = ValueError(f"it has {row_count:,} rows, but the run scored {findings.counts.rows:,}")
        raise create_corruption_error(path, cause)
    predictors = findings.tables["scores"].frame["predictor"] if "scores" in findings.tables else ()
    baseline_columns = {f"{BASELINE_PREFIX}{name}" for name in predictors if name != "model"}
    if missing_columns := baseline_columns.difference(findings.predictions.columns):
        cause = ValueError(f"it lacks the columns {format_list(sorted(missing_columns))}")
        raise create_corruption_error(path, cause)


def _read_frame(directory: Path, name: str) -> pd.DataFrame:
    path = directory / ROW_LEVEL_DIRECTORY / f"{name}.parquet"
    try:
        return require_columns(name, pd.read_parquet(path))
    except (OSError, ValueError, ArrowException) as error:
        raise create_corruption_error(path, error) from error


def _read_full_config(path: Path) -> dict[str, object]:
    """The config at `path`, including the data paths that `export` needs and the redacted record omits."""
    try:
        config = {"tuned_on": [], **yaml.safe_load(path.read_bytes())}
        del config["format"]
    except (OSError, yaml.YAMLError, TypeError, KeyError) as error:
        raise create_corruption_error(path, error) from error
    return redact_config(config)
