"""Load stored runs, and compare them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from icuboost.analysis.comparison import compare_results, has_same_rows
from icuboost.analysis.scores import compute_draws_by_group, get_prediction_array
from icuboost.errors import InputError
from icuboost.results import OVERALL, Findings, Record, Result
from icuboost.tracking.run_directory import get_child_directory, read_record
from icuboost.tracking.settings import TrackingSettings
lazy from icuboost.tracking.store import Store

# Deferred, as runs that are named by directory need no store.
type TrackingLoader = Callable[[], TrackingSettings]


def load_runs(references: Sequence[str], load_tracking: TrackingLoader) -> list[Record]:
    """Runs by directory, id, id prefix or "latest"."""
    get_store = _create_store_getter(load_tracking)
    return [
        read_record(Path(reference)) if Path(reference).is_dir() else get_store().load_record(reference)
        for reference in references
    ]


def load_children(parent: Record, load_tracking: TrackingLoader) -> list[Record]:
    return list(map(create_child_loader(parent, load_tracking), parent.children))


def create_child_loader(parent: Record, load_tracking: TrackingLoader) -> Callable[[str], Record]:
    """Loads a sweep's run by its id: from beside `parent`, or else from the store."""
    assert parent.folder is not None
    resolved_parent = replace(parent, folder=parent.folder.resolve())  # "." does not hold the id
    get_store = _create_store_getter(load_tracking)

    def load_child(run_id: str) -> Record:
        if directory := get_child_directory(resolved_parent, run_id):
            return read_record(directory)
        try:
            return get_store().load_record(run_id)
        except InputError as error:
            raise InputError(
                f"{parent.folder} holds a sweep without its run {run_id[:8]}. {error}"
            ) from error

    return load_child


def _create_store_getter(load_tracking: TrackingLoader) -> Callable[[], Store]:
    return cache(lambda: Store(load_tracking(), create=False))


def compare_runs(records: Sequence[Record]) -> Findings:
    """Each run minus the first, on the rows that they all scored."""
    if len({record.run_id for record in records}) < max(len(records), 2):
        raise InputError("Give two or more different runs, as in: icuboost compare RUN RUN.")
    frames = [_get_predictions(record) for record in records]
    for record, frame in zip(records, frames, strict=True):
        if not has_same_rows(frames[0], frame):
            raise InputError(
                f"Runs {records[0].run_id[:8]} and {record.run_id[:8]} scored different rows "
                f"({len(frames[0]):,} and {len(frame):,}), so they cannot be paired. "
                "Give them the same data, task and test split."
            )
    rows, notes = frames[0], []
    if not all(has_same_rows(rows, frame, ["group"]) for frame in frames):
        rows = rows.assign(group=OVERALL)
        notes.append("The runs average over different groups, so all rows are pooled here.")
    metrics = list(records[0].findings.tables["scores"].frame["metric"].unique())
    draws = compute_draws_by_group(rows, [get_prediction_array(frame) for frame in frames], metrics)
    findings = compare_results(dict(zip(map(_format_run_name, records), draws, strict=True)), metrics[0])
    findings.notes += notes + [
        f"{_format_run_name(record)}: {text}" for record in records for text in record.warnings
    ]
    return findings


def _format_run_name(record: Record) -> str:
    return f"{' '.join(record.overrides) or record.config['model']['name']} ({record.run_id[:8]})"


def _get_predictions(record: Record) -> pd.DataFrame:
    if record.children:
        children = ", ".join(run_id[:8] for run_id in record.children[:6])
        raise InputError(f"Run {record.run_id[:8]} is a sweep. Compare its runs instead: {children}.")
    if not isinstance(record.findings, Result) or record.findings.predictions is None:
        raise InputError(
            f"Run {record.run_id[:8]} has no row-level predictions here. They come from grouped_cv, holdout "
            "and loeo, and are stored only in the local run directory."
        )
    return record.findings.predictions
