"""The `export` workflow: write a run's model as a model file or a native booster, or log it to MLflow."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from icuboost.bundle.contents import Bundle
from icuboost.bundle.file import has_model_header, read_bundle, write_bundle
from icuboost.bundle.native_export import FILE_SIGNATURES, describe_native_usage, serialize_native_model
from icuboost.bundle.protection import strip_node_statistics
from icuboost.errors import InputError, format_list, require, require_choice
from icuboost.execution.executor import execute_plans_or_raise
from icuboost.files import write_atomically
from icuboost.plugins.capabilities import HasGamma
from icuboost.results import Findings, Record
from icuboost.tracking.settings import TrackingSettings
from icuboost.workflows.data_check import check_data_unchanged
from icuboost.workflows.experiment import Experiment, is_estimator_name
from icuboost.workflows.export_fit import ExportBundle, fit_bundle
from icuboost.workflows.model_files import ADAPTED_MODEL_FILE, PathLike, require_replaceable_file
from icuboost.workflows.prepare import ExperimentPreparer
from icuboost.workflows.stored_runs import load_children, load_runs
lazy from icuboost.tracking.store import Store, check_model_store

_DEFAULT_FORMAT = "icuboost"


class ExportSettings(Protocol):
    """The caller's overrides. They are applied on demand, as they depend on the run that is exported."""

    def list_keys(self) -> list[str]:
        """The overridden keys. Raises `InputError` for a key that `export` does not accept."""

    def list_gammas(self, max_gamma: float) -> list[float]:
        """The requested γ values, if any. An open-ended list continues up to `max_gamma`."""

    def load_config(self, file: Path) -> dict[str, Any]:
        """A run's stored config, with its data paths relocated unless they are overridden."""

    def create_experiment(self, config: Mapping[str, Any]) -> Experiment:
        """The experiment of `config`, with every override except `gamma`."""

    def load_run_tracking(self) -> TrackingSettings:
        """The settings of the store in which the run is looked up."""

    def load_model_tracking(self) -> TrackingSettings:
        """The settings of the store to which the model is logged."""


@dataclass(frozen=True)
class ExportResult:
    description: str
    run_id: str
    gammas: tuple[float, ...]
    gamma: float  # the default among `gammas`
    file: Path | None
    model_uri: str | None  # for mlflow.pyfunc.load_model
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    def to_findings(self) -> Findings:
        conclusions = [f"Wrote {self.file}"] * bool(self.file) + [f"In MLflow as {self.model_uri}"] * bool(
            self.model_uri
        )
        return Findings(notes=list(self.notes), conclusions=conclusions)


def export(
    run: PathLike,
    settings: ExportSettings,
    *,
    out: PathLike | None = None,
    format: str = _DEFAULT_FORMAT,
    log: bool = False,
    register: str | None = None,
) -> ExportResult:
    """Fit a run's model on all of its training environments, and write it, log it or register it.

    `run` is an id, an id prefix, a directory or "latest"; or a model file, which is only converted.
    """
    require_choice("--format", format, (_DEFAULT_FORMAT, *FILE_SIGNATURES))
    if out is None and (format != _DEFAULT_FORMAT or not (log or register is not None)):
        raise InputError("export needs a destination: --out FILE, or for MLflow --log or --register NAME.")
    if register is not None:
        is_valid_name = re.fullmatch(r"\w[\w .\-]{0,199}", register) is not None
        require(is_valid_name, "--register", register, "a name of letters, digits, spaces, dots and hyphens")
    settings.list_keys()  # rejects an unsupported key before any file is read
    source, path = Path(run), None if out is None else Path(out)
    if source.suffix and not source.exists():
        raise InputError(
            f"There is no file or directory {source}. Give a model file, a run's id or 'latest'."
        )
    if path:
        is_own_format = (
            has_model_header
            if format == _DEFAULT_FORMAT
            else lambda header: header.startswith(FILE_SIGNATURES[format])
        )
        require_replaceable_file(path, is_own_format, source if source.is_file() else None)
    if log or register is not None:
        check_model_store(settings.load_run_tracking())
    exportable = (
        _load_stored_bundle(source, settings) if source.is_file() else _build_run_bundle(str(run), settings)
    )
    bundle, notes = exportable.bundle, exportable.notes
    if path and format == _DEFAULT_FORMAT:
        write_bundle(bundle, path)
    elif path:
        notes = [*notes, *_write_native_model(bundle, format, path)]
    uri = _log_bundle(bundle, settings, register) if log or register else None
    run_id, gammas = bundle.history[-1].run_id, tuple(bundle.estimators)
    return ExportResult(
        bundle.describe_model(), run_id, gammas, bundle.gamma, path, uri, bundle.warnings, tuple(notes)
    )


def _build_run_bundle(reference: str, settings: ExportSettings) -> ExportBundle:
    (record,) = load_runs([reference], settings.load_run_tracking)
    assert record.folder
    if record.kind == "adapt":
        if not (record.folder / ADAPTED_MODEL_FILE).is_file():
            raise InputError(f"Run {record.run_id[:8]} had too few patients for a verdict, and has no model.")
        return _load_stored_bundle(record.folder / ADAPTED_MODEL_FILE, settings)
    children = load_children(record, settings.load_run_tracking)
    scored_run = children[0] if children else record
    gammas = _list_swept_gammas(record, children)
    assert scored_run.folder
    config_file = scored_run.folder / ("locked.yaml" if record.kind == "tune" else "config.yaml")
    config = settings.load_config(config_file)
    if is_estimator_name(model_name := config["model"]["name"]):
        raise InputError(
            f"model={model_name} cannot be exported: a scikit-learn estimator can only be saved as a pickle, "
            "which a model file never holds. Repeat the run with a built-in model, such as model=lightgbm."
        )
    if children:
        config["gamma"] = None
    experiment = settings.create_experiment(config)
    grid = experiment.model.gamma_grid if isinstance(experiment.model, HasGamma) else (1.0,)
    gammas = settings.list_gammas(max(grid)) or gammas
    experiment.compute.check_availability()
    preparer = ExperimentPreparer()
    prepared = preparer.prepare_experiment(experiment)
    (warnings,) = execute_plans_or_raise([check_data_unchanged(scored_run, prepared)], experiment.compute)
    plan = fit_bundle(prepared, preparer.get_cohort(experiment), gammas, record.run_id)
    exportable = execute_plans_or_raise([plan], experiment.compute)[0]
    return replace(exportable, notes=[*warnings, *exportable.notes])


def _list_swept_gammas(parent: Record, children: Sequence[Record]) -> list[float]:
    """The values of γ in a sweep whose runs differ in nothing else."""
    configs = [child.config | {"gamma": None} for child in children]
    if any(config != configs[0] for config in configs):
        runs = format_list((f"{child.run_id[:8]} ({' '.join(child.overrides)})" for child in children), 8)
        raise InputError(f"Sweep {parent.run_id[:8]} varies more than gamma. Export one of its runs: {runs}.")
    return [child.config["gamma"] for child in children if child.config["gamma"] is not None]


def _load_stored_bundle(file: Path, settings: ExportSettings) -> ExportBundle:
    """Read a model file, keeping only the requested γ values, if any."""
    if unused_keys := [key for key in settings.list_keys() if key.startswith(("dataset", "compute"))]:
        raise InputError(f"{unused_keys[0]} has no effect on a model that is already fitted. Remove it.")
    bundle = read_bundle(file)
    if gammas := sorted(
        {bundle.resolve_gamma(gamma) for gamma in settings.list_gammas(max(bundle.estimators))}
    ):
        estimators = {gamma: bundle.estimators[gamma] for gamma in gammas}
        bundle = replace(
            bundle, estimators=estimators, gamma=bundle.gamma if bundle.gamma in gammas else gammas[0]
        )
    return ExportBundle(*strip_node_statistics(bundle))


def _write_native_model(bundle: Bundle, library: str, path: Path) -> list[str]:
    estimator = bundle.estimators[bundle.gamma]
    content = serialize_native_model(estimator, library)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    notes = [f"A {library} file has room for one model, so this is γ = {bundle.gamma:g} alone."]
    return [*notes * (len(bundle.estimators) > 1), *describe_native_usage(estimator)]


def _log_bundle(bundle: Bundle, settings: ExportSettings, name: str | None) -> str:
    """Log to the run of the last training event if the store has it, or else to a new run."""
    store, run_id = Store(settings.load_model_tracking(), models_only=True), bundle.history[-1].run_id
    if not store.has_run(run_id):
        with store.start_run(bundle.describe_model()) as run_id:
            pass
    with tempfile.TemporaryDirectory() as directory:
        write_bundle(bundle, file := Path(directory) / "model.icuboost")
        uri = store.log_model(run_id, file, bundle.gamma)
    return store.register_model(name, uri, run_id) if name else uri
