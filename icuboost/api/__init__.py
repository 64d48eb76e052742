"""One function for each command. The package's docstring describes the keywords that they share."""

import copy
import numbers
import os
import warnings
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from icuboost import progress
from icuboost.api.arguments import (
    PathLike,
    TableSource,
    check_type,
    convert_names,
    convert_optional_path,
    convert_path,
    parse_arguments,
)
from icuboost.api.results import AdaptResult, RunResult, Summary, SweepResult
from icuboost.config import catalogue, expand
from icuboost.config.export_settings import ExportArguments
from icuboost.errors import InputError, require
from icuboost.report import terminal
from icuboost.results import Record
from icuboost.workflows import check, features, prepare, reporting, runner, stored_runs, sweep, tuning
lazy from icuboost.bundle.file import read_bundle
lazy from icuboost.bundle.model import emit_data_warnings
lazy from icuboost.config.site_settings import compose_adaptation_experiment, compose_prediction_experiment
lazy from icuboost.workflows.adapt import adapt as adapt_model
lazy from icuboost.workflows.export import ExportResult
lazy from icuboost.workflows.export import export as export_model
lazy from icuboost.workflows.predict import compute_predictions

progress.set_listener(terminal)


def run_experiment(
    *settings: str,
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    model: Any = None,
    config: PathLike | None = None,
    log: bool = True,
) -> RunResult:
    """Evaluate one model, as `icuboost run` does."""
    arguments = parse_arguments(settings, dataset, static, model, config)
    invocation = arguments.create_invocation("run_experiment", log)
    return RunResult(
        runner.run_experiment(expand.parse_experiment(arguments.to_list(), arguments.config), invocation)
    )


def run_sweep(
    *settings: str,
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    model: Any = None,
    config: PathLike | None = None,
    log: bool = True,
) -> SweepResult:
    """Evaluate every combination of the listed values, or a study, as `icuboost sweep` does.

    `model` may also be a list of estimators and names, or a dictionary of estimators by name.
    A run that fails gives a `RuntimeWarning`, and its error is in the result's `failures`.
    """
    arguments = parse_arguments(settings, dataset, static, model, config, is_sweep=True)
    invocation = arguments.create_invocation("run_sweep", log)
    result = sweep.run_sweep(expand.parse_sweep(arguments.to_list(), arguments.config), invocation)
    failures = {
        sweep.format_run_label(experiment): failure.to_exception() for experiment, failure in result.failures
    }
    for name, error in failures.items():
        warnings.warn(f"{name} failed: {error}", RuntimeWarning, stacklevel=2)
    return SweepResult(result.parent, dict(zip(result.labels, result.children, strict=True)), failures)


def tune_model(
    *settings: str,
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    model: Any = None,
    config: PathLike | None = None,
    trials: int = 20,
    out: PathLike | None = None,
    log: bool = True,
) -> RunResult:
    """Search a model's settings in `trials` trials and report the nested score, as `icuboost tune` does.

    The locked config is stored with the run, and in `out`. Pass it as `config` to `run_experiment`.
    """
    check_type("trials", trials, numbers.Integral, "an integer")
    require(1 <= trials <= 10_000 and trials is not True, "trials", trials, "between 1 and 10,000")
    arguments, path = (
        parse_arguments(settings, dataset, static, model, config),
        convert_optional_path("out", out),
    )
    invocation = arguments.create_invocation("tune_model", log, trials=int(trials), out=path)
    experiment = expand.parse_experiment(arguments.to_list(), arguments.config or tuning.DEFAULT_CONFIG)
    return RunResult(tuning.tune_model(experiment, int(trials), path, invocation))


def build_features(
    *settings: str,
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    config: PathLike | None = None,
    stay_columns: Collection[str] = (),
) -> pd.DataFrame:
    """A task's table, as `icuboost features` writes it: `stay_id`, `hour`, `label` and the features.

    `stay_columns`, such as `["patient_id", "site"]`, follow `label`. Notes on the data are `DataWarning`s.
    """
    arguments = parse_arguments(settings, dataset, static, config=config)
    experiment = expand.parse_experiment(arguments.to_list(), arguments.config, only=expand.TASK_SECTIONS)
    frame, findings = features.build_feature_frame(experiment, convert_names("stay_columns", stay_columns))
    emit_data_warnings(findings.notes)
    return frame


def describe_dataset(
    *settings: str, dataset: TableSource | None = None, static: TableSource | None = None
) -> Summary:
    """Describe a dataset and flag what would invalidate a result, as `icuboost check` does."""
    arguments = parse_arguments(settings, dataset, static)
    experiment = expand.parse_experiment(arguments.to_list(), only=expand.DATA_SECTIONS)
    cohort = prepare.load_cohort(experiment)
    findings = check.check_cohort(cohort, expand.compose_default_tasks(), experiment.filters.units_checked)
    return Summary(
        f"dataset={experiment.get_plugin_name('dataset')}", findings, private_notes=cohort.private_notes
    )


def compare_runs(*runs: RunResult | PathLike) -> Summary:
    """Paired differences of each run minus the first, as `icuboost compare` gives them.

    A run is a result, logged or not; or an id, its prefix, a directory or `"latest"`.
    Strings that start with `tracking.` select the store.
    """
    tracking = [run for run in runs if isinstance(run, str) and run.startswith("tracking.")]
    records = [
        run.record
        if isinstance(run, RunResult)
        else stored_runs.load_runs([_get_reference(run)], partial(expand.parse_tracking, tracking))[0]
        for run in runs
        if not (isinstance(run, str) and run in tracking)
    ]
    return Summary(f"Comparison of {len(records)} runs", stored_runs.compare_runs(records))


def write_report(
    run: RunResult | PathLike, *settings: str, out: PathLike | None = None, row_level: bool = False
) -> Path:
    """Write a run as one HTML page, as `icuboost report` does, and return the page's path.

    The page is stored with a logged run, and in `out`. `row_level=True` shows single patients and readings.
    """
    check_type("row_level", row_level, bool, "True or False")
    for argument in settings:
        check_type("Each setting", argument, str, "a 'key=value' string; pass the file as out=")
    path = convert_optional_path("out", out)
    if not isinstance(run, RunResult) or run.run_id:
        reference, tracking = _get_reference(run, bool(settings)), expand.parse_tracking(settings)
        return reporting.write_report(reference, tracking, catalogue.list_config_options(), path, row_level)
    if path is None or settings:
        raise InputError("This run has no store, as it had log=False. Pass out='report.html' and no setting.")
    children = run.runs.values() if isinstance(run, SweepResult) else ()
    records = {child.record.run_id: child.record for child in children}
    reporting.write_record_report(
        _copy_record(run.record),
        lambda run_id: _copy_record(records[run_id]),
        catalogue.list_config_options(),
        path,
        row_level,
    )
    return path


def export(
    run: RunResult | PathLike,
    *settings: str,
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    out: PathLike | None = None,
    format: str = "icuboost",
    log: bool = False,
    register: str | None = None,
) -> ExportResult:
    """Fit a logged run's model on all of its training data, and write, log or register it.

    `run` is a result, an id, its prefix, a directory or `"latest"`; or a model file, which is only converted.
    A run on DataFrames needs them again as `dataset` and `static`; data that differ are rejected.
    """
    check_type("format", format, str, "icuboost, lightgbm or xgboost")
    check_type("log", log, bool, "True or False")
    check_type("register", register, str | None, "a model name")
    arguments = parse_arguments(settings, dataset, static, has_stored_dataset=True)
    path = convert_optional_path("out", out)
    return export_model(
        _get_reference(run),
        ExportArguments(arguments.to_list()),
        out=path,
        format=format,
        log=log,
        register=register,
    )


def predict(
    file: PathLike,
    *settings: str,
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    sites: Collection[str] = (),
    units_checked: Collection[str] = (),
) -> pd.DataFrame:
    """A model file's prediction for each hour of each stay, as `icuboost predict` writes it.

    `predict(file, frame)` is short for `predict(file, dataset=frame)`. No labels are needed.
    Absent inputs and unseen categories give a `DataWarning`. A wrong unit raises `InputError`.
    """
    arguments = parse_arguments(settings, dataset, static)
    names = convert_names("sites", sites), convert_names("units_checked", units_checked)
    bundle = read_bundle(convert_path("file", file))
    experiment = compose_prediction_experiment(bundle, arguments.to_list())
    predictions = compute_predictions(bundle, experiment, *names)
    emit_data_warnings(predictions.notes)
    return predictions.frame


def adapt(
    file: PathLike,
    *settings: str,
    dataset: TableSource | None = None,
    static: TableSource | None = None,
    out: PathLike | None = None,
    sites: Collection[str] = (),
    option: str | None = None,
    units_checked: Collection[str] = (),
    log: bool = True,
) -> AdaptResult:
    """Recommend how one site should use a model file, as `icuboost adapt` does.

    The adapted model is stored with the run, and in `out`. It is the recommended one, unless `option` names
    another strategy.
    """
    check_type("option", option, str | None, "a strategy's name")
    arguments, path = parse_arguments(settings, dataset, static), convert_path("file", file)
    options: dict[str, Any] = {
        "out": convert_optional_path("out", out),
        "sites": convert_names("sites", sites),
        "option": option and str(option),
        "units_checked": convert_names("units_checked", units_checked),
    }
    invocation = arguments.create_invocation("adapt", log, path, **options)
    create_experiment = partial(compose_adaptation_experiment, arguments=arguments.to_list())
    return AdaptResult(adapt_model(path, create_experiment, **options, invocation=invocation))


def _get_reference(run: RunResult | PathLike, by_id: bool = False) -> str:
    """The run's command-line reference. A result's directory is valid from any working directory."""
    if not isinstance(run, RunResult):
        check_type("run", run, str | os.PathLike, "a result, an id, a directory or 'latest'")
        return str(convert_path("run", run))
    if run.run_id is None:
        raise InputError("This run was not stored, as it had log=False. Repeat it with log=True.")
    return run.run_id if by_id else str(run.directory)


def _copy_record(record: Record) -> Record:
    """A report adds tables to the record that it is given."""
    findings = copy.replace(record.findings, tables=dict(record.findings.tables))
    return copy.replace(record, findings=findings)
