"""Check that the current data are those on which a stored run was scored."""

import shlex
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd

from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.evaluation.out_of_fold import Fold
from icuboost.execution.fingerprints import get_package_versions
from icuboost.execution.table_hashes import FINGERPRINT_PREFIX
from icuboost.jobs import Plan
from icuboost.plugins.capabilities import replace_settings
from icuboost.plugins.evaluations.grouped_cv import GroupedCv
from icuboost.plugins.evaluations.holdout import Holdout
from icuboost.plugins.evaluations.loeo import Loeo
from icuboost.results import Record, Result
from icuboost.workflows.prepare import PreparedExperiment

_COUNT_COLUMNS = ("patients", "stays", "labelled_patients", "rows")
_LABEL_COLUMNS = ("prevalence", "label_mean", "label_sd")
_TOLERANCE = 1e-6  # logarithms differ in their last bits between processors
_PREDICTION_TOLERANCE = 1e-3  # in standard deviations of the label; above the error of iterative solvers
# A stored config gives the same fit under any version of these.
_IGNORED_VERSIONS = {"icuboost", "python", "mlflow", "hydra-core"}


def check_data_unchanged(record: Record, prepared: PreparedExperiment) -> Plan[list[str]]:
    """Raise `InputError` if the task table has changed. Returns warnings about what cannot be compared."""
    if record.fingerprint == prepared.fingerprint:
        return []
    # 0.1.0's fingerprint covered wording and module paths, so no later release can compute it.
    if record.fingerprint.startswith(FINGERPRINT_PREFIX) or not _matches_stored_tables(record, prepared):
        raise _create_change_error(record)
    if (yield from _repeat_first_fold(record, prepared)):
        return []
    return [
        f"The features are unverified: icuboost {record.versions['icuboost']} stored no comparable "
        f"fingerprint for run {record.run_id[:8]}. Its cohort and labels match today's data."
    ]


def _repeat_first_fold(record: Record, prepared: PreparedExperiment) -> Plan[bool]:
    """Whether refitting the first fold reproduces its predictions. Raises if only the data can differ."""
    evaluation, model, problem = prepared.experiment.evaluation, prepared.experiment.model, prepared.problem
    predictions = record.findings.predictions if isinstance(record.findings, Result) else None
    if predictions is None or not isinstance(evaluation, GroupedCv | Holdout | Loeo):
        return False
    gamma = record.config["gamma"]
    if gamma is not None:  # the experiment of an exported sweep has gamma=None
        model = replace_settings(model, gamma=gamma)
    if isinstance(evaluation, Loeo):
        evaluation = replace(evaluation, select="none")
    with closing(evaluation.evaluate(problem, [model])) as plan:
        job = next(plan)[0]
    (fold,) = (argument for argument in job.arguments if isinstance(argument, Fold))
    scored = problem.table.select_stays(fold.test)
    stay_ids, stored_ids = scored.get_stay_column("stay_id"), predictions["stay_id"].astype("str")
    stored = predictions[predictions["fold"].isin(predictions["fold"][stored_ids.isin(stay_ids)])]
    if set(stored_ids[stored.index]) != set(stay_ids):
        raise _create_change_error(record)
    if record.kind == "tune" or (
        prepared.experiment.has_nested_selection and gamma is None
    ):  # each fold chose its settings
        return False
    (output,) = yield [job]
    repeated = np.sort(output.models[0].rows["prediction"].to_numpy())
    expected = np.sort(stored["prediction"].to_numpy())
    tolerance = _PREDICTION_TOLERANCE * problem.table.label.std()
    if len(repeated) == len(expected) and np.allclose(repeated, expected, rtol=0, atol=tolerance):
        return True
    libraries = record.versions.keys() - _IGNORED_VERSIONS
    if all(get_package_versions().get(name) == record.versions[name] for name in libraries):
        raise _create_change_error(record)
    return False


def _create_change_error(record: Record) -> InputError:
    stored_version, current_version = record.versions["icuboost"], get_package_versions()["icuboost"]
    upgrade = f", or icuboost {current_version} reads them differently from {stored_version}"
    upgrade *= stored_version != current_version
    return InputError(
        f"The data have changed since run {record.run_id[:8]}{upgrade}, "
        "so its scores would not describe this model. Restore the data, or repeat the run: "
        f"icuboost run --config {shlex.quote(f'{record.folder}/config.yaml')}"
    )


def _matches_stored_tables(record: Record, prepared: PreparedExperiment) -> bool:
    stored, current = (findings.tables["cohort"].frame for findings in (record.findings, prepared.findings))
    predictions = record.findings.predictions if isinstance(record.findings, Result) else None
    return _matches_cohort(stored, current) and (
        predictions is None or _matches_labels(predictions, prepared.problem.table)
    )


def _matches_cohort(stored: pd.DataFrame, current: pd.DataFrame) -> bool:
    stored, current = (frame.set_index(["site", "environment"]).sort_index() for frame in (stored, current))
    if not stored.index.equals(current.index):
        return False
    columns = [name for name in (*_COUNT_COLUMNS, *_LABEL_COLUMNS) if name in stored and name in current]
    # The label statistics of a small environment are withheld as NaN, which compares as no difference.
    difference = np.abs(stored[columns].to_numpy(np.float64) - current[columns].to_numpy(np.float64))
    return not (difference > _TOLERANCE).any()


def _matches_labels(predictions: pd.DataFrame, table: TaskTable) -> bool:
    """Whether every scored row is still there, with the same label and the same last known value."""
    values = {"label": table.label} | {f"baseline/{name}": column for name, column in table.baselines.items()}
    current = pd.DataFrame({"stay_id": table.get_stay_column("stay_id"), "hour": table.hour, **values})
    stored, current = _index_rows(predictions), _index_rows(current)
    columns = current.columns.intersection(stored.columns)
    if not stored.index.isin(current.index).all():
        return False
    # A scored row's missing baseline was replaced by the training mean, so NaN counts as no difference.
    difference = np.abs(stored[columns].to_numpy(np.float64) - current.loc[stored.index, columns].to_numpy())
    return not (difference > _TOLERANCE).any()


def _index_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Indexed by stay, hour and occurrence, since one stay can have two readings at one time."""
    keys = ["stay_id", "hour"]
    frame = frame.astype({"stay_id": "str"}).sort_values([*keys, "label"])
    return frame.assign(occurrence=frame.groupby(keys).cumcount()).set_index([*keys, "occurrence"])
