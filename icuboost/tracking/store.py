"""The MLflow store. Only the driver uses it."""

import atexit
import json
import logging
import math
import os
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.telemetry import set_telemetry_client
from sqlalchemy.exc import SQLAlchemyError

from icuboost.errors import InputError
from icuboost.files import create_private_directory, is_writable, write_atomically
from icuboost.results import Record, build_slugs
from icuboost.tracking import store_models
from icuboost.tracking.config_file import format_config, read_config, redact_config
from icuboost.tracking.run_directory import (
    ROW_LEVEL_DIRECTORY,
    get_shareable_record,
    read_record,
    write_record,
)
from icuboost.tracking.settings import TrackingSettings
from icuboost.tracking.store_address import (
    DEFAULT_DIRECTORY,
    format_sqlite_uri,
    parse_local_path,
    remove_password,
    resolve_address,
)
from icuboost.tracking.store_database import (
    create_snapshot,
    is_database_writable,
    lock_database,
    relocate_store,
    require_database,
    require_writable_database,
)
from icuboost.tracking.store_relocation import ARTIFACTS_DIRECTORY, EXPERIMENT_TAG, connect_database
from icuboost.tracking.tuned_patients import WITHHELD_PLACEHOLDER

set_telemetry_client()  # reads the opt-out again, in case the user's program imported MLflow first
logging.getLogger("mlflow").setLevel(logging.WARNING)
# The default waits four minutes for an unreachable server.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

_KIND_TAG = "icuboost.kind"
_SECRET_KEY_PATTERN = r"(?i:password|passwd|secret|token|(?:api|access|secret|private)_key)"


class Store:
    def __init__(self, tracking: TrackingSettings, create: bool = True, models_only: bool = False) -> None:
        """Connects immediately, so that an invalid or read-only store is detected before training.

        With `create=False` the store must exist, and may be read-only. With `models_only=True` a remote store
        needs no writable working directory.
        """
        self.tracking, self.address = tracking, resolve_address(tracking.uri)
        self.database = database = self.address.database
        self.writable = not database or is_database_writable(database)
        if database and not create:
            require_database(database)
        if database and create:
            require_writable_database(database)
        with self._translate_errors(connecting=True):
            if not database:
                self._connect_client(self.address.uri, create)
            elif not self.writable:
                snapshot = create_snapshot(database, Path(tempfile.mkdtemp(dir=_get_session_directory())))
                self._connect_client(format_sqlite_uri(snapshot), create)
            else:
                database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Processes that create the database together crash in its migrations.
                with lock_database(database):
                    if not database.exists():
                        _create_database(database)
                    relocate_store(database)
                    self._connect_client(self.address.uri, create)
        if create and not database and not models_only:
            _require_writable_directory(_get_local_root())

    @contextmanager
    def _translate_errors(self, connecting: bool = False) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            reason = remove_password(str(error).splitlines()[0])[:300]
            cause = f"Cannot use the MLflow store {self.address}: {reason}\n"
            if not self.database:
                remedy = "Check tracking.uri and MLFLOW_TRACKING_URI, or unset both to use mlruns/mlflow.db."
            elif connecting or self.database.exists():
                remedy = "Check the free disk space. If the file is damaged, move it to create a new store."
            else:
                remedy = "It was moved or deleted while in use. Repeat the command in its new directory."
            raise (InputError if connecting and not self.database else OSError)(cause + remedy) from error

    def _connect_client(self, uri: str, create: bool) -> None:
        self.client = MlflowClient(uri, registry_uri=uri)
        name = self.tracking.experiment
        experiment = self.client.get_experiment_by_name(name)
        if create and not experiment:
            subdirectory = Path(ARTIFACTS_DIRECTORY, build_slugs([name])[name])
            location = (self.database.parent / subdirectory).as_uri() if self.database else None
            with store_models.ignore_exists_error():  # no lock covers a remote store
                self.client.create_experiment(name, location, dict([EXPERIMENT_TAG]))
            experiment = self.client.get_experiment_by_name(name)
        self.experiment_id = experiment.experiment_id if experiment else ""
        if not create:
            return
        if not experiment or experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment {name!r} was deleted. Set tracking.experiment to a new name."
            )
        if self.database:
            _require_writable_directory(parse_local_path(experiment.artifact_location) or _get_local_root())

    @contextmanager
    def start_run(self, name: str, parent: str | None = None) -> Iterator[str]:
        """Yield a new run's id. The run is marked FINISHED only if the block raises no exception."""
        tags = {"mlflow.parentRunId": parent} if parent else {}
        with self._translate_errors():
            run = self.client.create_run(self.experiment_id, run_name=_remove_secrets(name), tags=tags)
            run_id = run.info.run_id
            try:
                yield run_id
            except BaseException as error:
                with suppress(Exception):  # the store itself may be what failed
                    self.client.set_terminated(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
                raise
            self.client.set_terminated(run_id, "FINISHED")

    def has_run(self, run_id: str) -> bool:
        with suppress(MlflowException):
            return self.client.get_run(run_id).info.lifecycle_stage == "active"
        return False

    def mark_run_failed(self, run_id: str) -> None:
        self.client.set_terminated(run_id, "FAILED")

    def log_config(self, run_id: str, config: dict[str, Any]) -> None:
        params = _flatten_config(_remove_secrets(redact_config(config)))
        self.client.log_batch(run_id, params=[Param(key, value) for key, value in params.items()])

    def log_record(self, record: Record, run_id: str) -> None:
        """Store `record`, and set `record.run_id` and `record.folder`."""
        findings = record.findings
        findings.metrics = {
            name: float(value) for name, value in findings.metrics.items() if math.isfinite(value)
        }
        record.run_id, record.folder = run_id, self.get_run_directory(run_id)
        write_record(record, record.folder)
        self.upload_artifacts(run_id, *record.folder.iterdir())
        unrestricted = self.tracking.upload_row_level or self._find_local_artifacts(run_id)
        logged_record = record if unrestricted else get_shareable_record(record)
        tags = {f"version.{name}": version for name, version in record.versions.items()} | {
            _KIND_TAG: record.kind,
            "data.fingerprint": record.fingerprint,
            "synthetic": str(any(text.startswith("Synthetic") for text in record.warnings)).lower(),
            "optimistic": str(any(text.startswith("Optimistic") for text in record.warnings)).lower(),
            "mlflow.note.content": "\n\n".join(logged_record.warnings),
        }
        timestamp_ms = int(time.time() * 1000)
        metrics = [
            Metric(name, value, timestamp_ms, 0) for name, value in logged_record.findings.metrics.items()
        ]
        self.client.log_batch(run_id, metrics, tags=[RunTag(key, value) for key, value in tags.items()])

    def upload_artifacts(self, run_id: str, *paths: Path) -> None:
        """Send entries of a run's directory to a remote store; row-level ones only if the user opts in."""
        if not self.writable or self._find_local_artifacts(run_id):
            return
        run_directory, restricted = self.get_run_directory(run_id), not self.tracking.upload_row_level
        with self._translate_errors():
            for path in paths:
                relative = path.relative_to(run_directory)
                parent = relative.parent.as_posix() if relative.parent.name else None
                if restricted and relative.parts[0] == ROW_LEVEL_DIRECTORY:
                    continue
                if restricted and path.suffix == ".yaml":
                    text = format_config(_remove_secrets(redact_config(read_config(path))))
                    self.client.log_text(run_id, text, relative.as_posix())
                elif path.is_file():
                    self.client.log_artifact(run_id, str(path), parent)
                else:
                    self.client.log_artifacts(run_id, str(path), relative.as_posix())

    def log_model(self, run_id: str, file: Path, gamma: float) -> str:
        """Log a model file with its run as a pyfunc model, and return the URI that loads it."""
        with self._translate_errors():
            if self.database:
                relocate_store(self.database)
            return store_models.log_model(self.client, run_id, file, gamma)

    def register_model(self, name: str, model_uri: str, run_id: str) -> str:
        """Make a logged model the next version of a registered one, and return that version's URI."""
        with self._translate_errors():
            return store_models.register_model(self.client, name, model_uri, run_id)

    def get_run_directory(self, run_id: str) -> Path:
        """The local directory of the run `run_id`."""
        if directory := self._find_local_artifacts(run_id):
            return directory
        directory = _get_local_root() / run_id
        if directory.exists() or is_writable(directory):
            return directory
        return _get_session_directory() / run_id

    def _find_local_artifacts(self, run_id: str) -> Path | None:
        if not self.database:
            return None
        directory = parse_local_path(self.client.get_run(run_id).info.artifact_uri)
        in_store = directory and directory.is_relative_to(self.database.parent)
        if directory and self.writable and not (in_store and self.database.exists()):
            # A process that sees the store under another mount point may have relocated it since it was
            # opened. If the store itself has moved meanwhile, this raises, and nothing is written here.
            relocate_store(self.database)
            return parse_local_path(self.client.get_run(run_id).info.artifact_uri)
        return directory

    def load_record(self, reference: str) -> Record:
        """Load the run that `reference` names: a run id, a prefix of one, or "latest"."""
        with self._translate_errors():
            run = self._find_run(reference)
            run_id = run.info.run_id
            directory = self.get_run_directory(run_id)
            uploaded = _KIND_TAG in run.data.tags  # set after the upload
            if uploaded and not directory.exists() and not self._find_local_artifacts(run_id):
                self._download_run(run_id, directory)
        return read_record(directory)

    def _download_run(self, run_id: str, directory: Path) -> None:
        """Download atomically, as an existing `directory` is never downloaded again."""
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".partial-") as temporary:
            temporary_path = create_private_directory(Path(temporary) / run_id)
            self.client.download_artifacts(run_id, "", str(temporary_path))
            if not directory.exists():
                temporary_path.rename(directory)

    def _find_run(self, reference: str) -> Run:
        if re.fullmatch("[0-9a-f]{32}", reference):
            with suppress(MlflowException):
                return self.client.get_run(reference)
        runs: list[Run] = []
        if reference == "latest" and self.experiment_id:
            filter_string = f"attributes.status = 'FINISHED' AND tags.`{_KIND_TAG}` LIKE '%'"
            runs = self.client.search_runs(
                [self.experiment_id], filter_string, max_results=1, order_by=["end_time DESC"]
            )
        elif re.fullmatch("[0-9a-f]{4,31}", reference) and self.experiment_id:
            runs = self.client.search_runs([self.experiment_id], f"attributes.run_id LIKE '{reference}%'")
        if len(runs) != 1:
            raise InputError(
                f"{len(runs) or 'No'} runs match {reference!r} in {self.address}. "
                "Pass a run id, a unique prefix of one, a run directory, or 'latest'."
            )
        return runs[0]


def check_model_store(tracking: TrackingSettings) -> None:
    """Raise before training the errors that logging a model would raise. Creates no database."""
    database = resolve_address(tracking.uri).database
    if database and not database.exists():
        require_writable_database(database)
    else:
        Store(tracking, models_only=True)


def _require_writable_directory(directory: Path) -> None:
    if not is_writable(directory):
        raise InputError(
            f"This command stores its files in {directory}, which is read-only. "
            "Make it writable, or change to a writable directory."
        )


def _get_local_root() -> Path:
    """Holds the complete directories of the runs whose artifacts go to a remote store."""
    return DEFAULT_DIRECTORY.resolve() / "local"


@cache
def _get_session_directory() -> Path:
    """Private, and removed when the process exits. Records that were read from it can outlive their Store."""
    directory = Path(tempfile.mkdtemp(prefix="icuboost-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def _create_database(database: Path) -> None:
    """Migrate a temporary file first: a database that is left partially migrated cannot be opened."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        temporary_database = Path(directory) / database.name
        # MlflowClient would put the working directory into an SQL statement, with its quotes unescaped.
        SqlAlchemyStore(
            format_sqlite_uri(temporary_database), default_artifact_root="file:///placeholder"
        ).engine.dispose()
        with connect_database(temporary_database, "rw") as connection, connection:
            location = (database.parent / "0").as_uri()
            connection.execute("UPDATE experiments SET artifact_location = ?", (location,))
        with write_atomically(database) as temporary_path:
            shutil.copyfile(temporary_database, temporary_path)


def _remove_secrets(value: Any) -> Any:
    """A config or a string, without the credentials that a plugin's settings can hold."""
    if isinstance(value, dict):
        return {
            key: WITHHELD_PLACEHOLDER
            if item and re.search(f"{_SECRET_KEY_PATTERN}$", str(key))
            else _remove_secrets(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return list(map(_remove_secrets, value))
    if isinstance(value, str):
        return re.sub(
            rf"({_SECRET_KEY_PATTERN}=)[^\s&;]+", rf"\1{WITHHELD_PLACEHOLDER}", remove_password(value)
        )
    return value


def _flatten_config(config: dict[str, Any]) -> dict[str, str]:
    """`model=v4` and `model.max_depth=3`, as on the command line."""
    flattened: dict[str, Any] = {}
    for section, values in config.items():
        if isinstance(values, dict) and section != "concepts":
            flattened |= {
                section if key == "name" else f"{section}.{key}": value for key, value in values.items()
            }
        elif section != "tuned_on":
            flattened[section] = values
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in flattened.items()}
