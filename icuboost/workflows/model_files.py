"""Helpers of export, predict and adapt: site selection, training provenance and output path checks."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as parquet
from pyarrow import ArrowException

from icuboost.arrays import BoolArray
from icuboost.bundle.contents import TrainingEvent
from icuboost.bundle.disclosure import compute_label_digests
from icuboost.cohort.data import Cohort
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require_choice
from icuboost.execution.fingerprints import get_package_versions
from icuboost.report.spreadsheet import require_writable_path
from icuboost.workflows.experiment import Experiment

type PathLike = str | os.PathLike[str]

ADAPTED_MODEL_FILE = "adapted.icuboost"  # in the run directory of `adapt`
_HEADER_BYTES = 4096


def select_sites(cohort: Cohort, names: Collection[str]) -> Cohort:
    """The stays whose site or environment is in `names`; all stays if `names` is empty."""
    locations = cohort.stays[["site", "environment"]]
    for name in names:
        require_choice(
            "--site", name, sorted({*locations["site"].unique(), *locations["environment"].unique()})
        )
    return cohort.select_stays(locations.isin(list(names)).any(axis=1).to_numpy()) if names else cohort


def list_site_names(cohort: Cohort, sites: Iterable[str]) -> list[str]:
    """Sort `sites`, omitting `cohort.name`: the placeholder site of data without a site column."""
    return sorted(set(sites) - {cohort.name})


def require_replaceable_file(
    out: Path, is_own_format: Callable[[bytes], bool], model_file: Path | None, suffixes: tuple[str, ...] = ()
) -> None:
    """Raise unless `out` is absent, empty, or a file whose first bytes satisfy `is_own_format`."""
    require_writable_path(out, suffixes)
    if not out.exists():
        return
    if model_file and out.samefile(model_file):
        raise InputError(f"{out} is the model that this command reads. Choose another name for the output.")
    if out.is_file():
        with out.open("rb") as file:
            if not (first_bytes := file.read(_HEADER_BYTES)) or is_own_format(first_bytes):
                return
    raise InputError(
        f"{out} exists, and is not a previous output of this format. Delete it, or choose another name."
    )


def require_replaceable_table(out: Path, header: str, model_file: Path | None = None) -> None:
    """An existing `out` is replaceable if its column names match the regular expression `header`."""

    def is_own_format(first_bytes: bytes) -> bool:
        with suppress(ArrowException):
            first_bytes = ",".join(parquet.read_schema(out).names).encode()
        return bool(re.match(header.encode(), first_bytes))

    require_replaceable_file(out, is_own_format, model_file, (".parquet", ".csv"))


def build_training_event(
    method: str,
    experiment: Experiment,
    cohort: Cohort,
    table: TaskTable,
    stays: BoolArray,
    **event_fields: Any,
) -> TrainingEvent:
    """The event of training on the mask `stays` of `table`. `event_fields` has `run_id` and `chosen`."""
    rows = stays[table.rows.stay]
    training_stays = table.stays.take(np.unique(table.rows.stay[rows]))
    sites, digests = sorted(training_stays["site"].unique()), compute_label_digests(table)
    # An environment without training stays remains valid as evaluation data.
    is_unused = ~table.stays["environment"].isin(training_stays["environment"]).to_numpy()
    unused_digests = set().union(*compute_label_digests(table.select_stays(is_unused)).values())
    return TrainingEvent(
        method=method,
        dataset=experiment.get_plugin_name("dataset"),
        sites=list_site_names(cohort, sites),
        digests=sorted(set().union(*(digests.get(site, ()) for site in sites)) - unused_digests),
        environments=training_stays["environment"].nunique(),
        patients=training_stays["patient_id"].nunique(),
        rows=int(rows.sum()),
        synthetic=cohort.synthetic,
        credit=cohort.credit,
        date=datetime.now(UTC).date().isoformat(),
        versions=get_package_versions(),
        **event_fields,
    )
