"""Prepare the file of a SQLite store before MLflow opens it."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from icuboost.errors import InputError
from icuboost.files import is_writable
from icuboost.report.terminal import log_message
from icuboost.tracking.store_address import resolve_address
from icuboost.tracking.store_relocation import (
    ARTIFACTS_DIRECTORY,
    connect_database,
    copy_entry,
    find_orphaned_entries,
    plan_relocations,
    read_locations,
    rewrite_uris,
)

if TYPE_CHECKING:
    from filelock import BaseFileLock


def _get_lock_path(database: Path) -> Path:
    return database.with_name(f"{database.name}.lock")


def lock_database(database: Path) -> BaseFileLock:
    """Held while a process creates, migrates or relocates the store."""
    from filelock import FileLock  # slow to import, and most commands take no lock

    return FileLock(_get_lock_path(database), is_singleton=True)


def is_database_writable(database: Path) -> bool:
    """SQLite needs the directory too, for its journal."""
    return all(map(is_writable, (database, database.parent, _get_lock_path(database))))


def require_database(database: Path) -> None:
    if not database.exists():
        raise InputError(
            f"There is no store at {database}. Change to the project directory, or pass the store's URI."
        )


def require_writable_database(database: Path) -> None:
    if not is_database_writable(database):
        raise InputError(
            f"The store {database} is read-only, and this command writes to it. "
            "Change to a writable directory, or set tracking.uri to a writable store."
        )


def relocate_store(database: Path) -> None:
    """Make a writable store refer to its current directory. A store that has not moved is only read."""
    with connect_database(database, "rw") as connection:
        if not (
            _find_misplaced_database(connection, database) or plan_relocations(connection, database.parent)
        ):
            return
        with lock_database(database):  # another process may have done the work meanwhile, so plan again
            if misplaced := _find_misplaced_database(connection, database):
                _copy_database(misplaced, connection)
                log_message(
                    f"Copied this store's database from {misplaced}, where icuboost 0.1.0 had put it."
                )
            relocations = plan_relocations(connection, database.parent)
            for relocation in relocations:
                orphaned_entries = find_orphaned_entries(relocation, database.name)
                for entry in orphaned_entries:
                    copy_entry(relocation, entry)
                if orphaned_entries:
                    log_message(
                        f"Copied {len(orphaned_entries)} runs or models from {relocation.location.path} to "
                        f"{relocation.target}. The originals can hold patient rows, and are no longer needed."
                    )
            rewrite_uris(connection, relocations)


def create_snapshot(database: Path, directory: Path) -> Path:
    """A relocated copy of a read-only store's database, in `directory`. MLflow may migrate the copy."""
    snapshot = directory / database.name
    snapshot.touch(mode=0o600)
    with connect_database(snapshot, "rw") as connection:
        _copy_database(database, connection)
        if misplaced := _find_misplaced_database(connection, database):
            _copy_database(misplaced, connection)
        if relocations := plan_relocations(connection, database.parent):
            # These cannot be copied into the store, so they keep their former URIs.
            orphaned_uris = [
                f"{relocation.location.uri}/{entry}"
                for relocation in relocations
                for entry in find_orphaned_entries(relocation, database.name)
            ]
            rewrite_uris(connection, relocations, orphaned_uris)
    return snapshot


def relocate_default_store() -> None:
    """For MLflow's own API, which reads the locations too. Commands that use the store report errors."""
    with suppress(InputError, OSError, sqlite3.Error):
        database = resolve_address(None).database
        if database and database.is_file() and is_database_writable(database):
            relocate_store(database)


def _copy_database(source: Path, destination: sqlite3.Connection) -> None:
    """SQLite's backup is one transaction on each side."""
    with connect_database(source) as connection:
        connection.backup(destination)


def _find_misplaced_database(connection: sqlite3.Connection, database: Path) -> Path | None:
    """0.1.0 did not escape the path in the URI, and so used the file at the decoded path, cut at any `?`.

    It left an empty database at the right path, and the artifacts beside that one.
    """
    artifacts = database.parent / ARTIFACTS_DIRECTORY
    locations = read_locations(connection)
    if not artifacts.is_dir() or any(
        location.entries or location.experiment_id != "0" for location in locations
    ):
        return None
    # The default experiment's location shows where the directory was, if it has been renamed since.
    for path in (database, *(location.path.with_name(database.name) for location in locations)):
        candidate = Path(unquote(path.as_posix().partition("?")[0]))
        if candidate != path and candidate.is_file():
            with suppress(sqlite3.DatabaseError), connect_database(candidate) as candidate_connection:
                if any(
                    location.has_entry_in(artifacts / location.path.name)
                    for location in read_locations(candidate_connection)
                ):
                    return candidate
    return None
