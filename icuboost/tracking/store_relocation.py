"""Repair the artifact locations of a SQLite store that was moved or copied.

MLflow stores absolute locations. The *root* is the database's directory; former roots are inferred from the
rows, as 0.1.0 did not record them. A location outside the store that the user chose is never rewritten.
"""

import hashlib
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from icuboost.tracking.store_address import DEFAULT_DIRECTORY, parse_local_path

ARTIFACTS_DIRECTORY = "artifacts"
EXPERIMENT_TAG = ("mlflow.experimentKind", "custom_model_development")

_FORMER_ROOT_TAG = "icuboost.former_root."
_URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("trace_tags", "value"),
)
_ENTRIES_QUERY = """
    SELECT experiment_id, artifact_location, NULL FROM experiments
    UNION ALL SELECT experiment_id, artifact_uri, run_uuid FROM runs
    UNION ALL SELECT experiment_id, artifact_location, 'models/' || model_id FROM logged_models
"""


@dataclass
class ArtifactLocation:
    """An experiment's artifact location. `entries` are its subdirectories: `RUN_ID` and `models/MODEL_ID`."""

    uri: str
    path: Path
    experiment_id: str
    tagged: bool  # the experiment has EXPERIMENT_TAG
    entries: list[str] = field(default_factory=list)

    def has_entry_in(self, directory: Path) -> bool:
        return directory.is_dir() and any((directory / entry).is_dir() for entry in self.entries)


@dataclass(frozen=True)
class Relocation:
    location: ArtifactLocation
    former_root: Path
    target: Path


def connect_database(database: Path, mode: str = "ro") -> closing[sqlite3.Connection]:
    """Open `database` without creating it. The timeout equals MLflow's."""
    return closing(sqlite3.connect(f"{database.as_uri()}?mode={mode}", uri=True, timeout=20))


def read_locations(connection: sqlite3.Connection) -> list[ArtifactLocation]:
    """The local artifact locations. A database that MLflow has yet to initialise or migrate has none."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'logged_models'").fetchone():
        return []
    tag_query = "SELECT experiment_id FROM experiment_tags WHERE key = ? AND value = ?"
    tagged_ids = {experiment_id for (experiment_id,) in connection.execute(tag_query, EXPERIMENT_TAG)}
    entries: dict[tuple[str, int], list[str]] = {}
    for experiment_id, uri, entry in connection.execute(_ENTRIES_QUERY):
        if uri:
            base_uri = uri.removesuffix(f"/{entry}/artifacts").rstrip("/")
            entries.setdefault((base_uri, experiment_id), []).extend([entry] if entry else [])
    locations = []
    for (uri, experiment_id), names in entries.items():
        # MLflow derives the default location from the working directory, and decodes it only on first use.
        is_literal = experiment_id == 0 and not names and uri.startswith("/")
        path = Path(uri) if is_literal else parse_local_path(uri)
        if path and path.is_absolute():
            locations.append(
                ArtifactLocation(uri, path, str(experiment_id), experiment_id in tagged_ids, names)
            )
    return locations


def plan_relocations(connection: sqlite3.Connection, root: Path) -> list[Relocation]:
    locations = read_locations(connection)
    # Deepest first, as one root can lie inside another.
    roots = sorted({root, *_infer_roots(locations, root)}, key=lambda path: (-len(path.parts), path))
    relocations = (_find_relocation(location, roots, root) for location in locations)
    return [
        relocation
        for relocation in relocations
        if relocation and relocation.target != parse_local_path(relocation.location.uri)
    ]


def read_former_roots(database: Path) -> set[Path]:
    """The directories that the store has been in, whether or not it has been relocated since."""
    query = "SELECT value FROM experiment_tags WHERE key GLOB ?"
    with suppress(sqlite3.Error), connect_database(database) as connection:
        recorded = {parse_local_path(uri) for (uri,) in connection.execute(query, (f"{_FORMER_ROOT_TAG}*",))}
        pending = {relocation.former_root for relocation in plan_relocations(connection, database.parent)}
        return {root for root in recorded | pending if root}
    return set()


def _infer_roots(locations: Sequence[ArtifactLocation], root: Path) -> Iterator[Path]:
    default_roots = {location.path.parent for location in locations if location.experiment_id == "0"}
    for location in locations:
        path = location.path
        if location.tagged and location.uri.startswith("file:") and path.parent.name == ARTIFACTS_DIRECTORY:
            # This is icuboost's layout, unless the user chose the same one and all files are still there.
            candidate = path.parent.parent
            if (
                candidate in default_roots
                or location.has_entry_in(root / path.relative_to(candidate))
                or not location.has_entry_in(path)
            ):
                yield candidate
        elif path.name == location.experiment_id and location.has_entry_in(root / path.name):
            yield path.parent  # MLflow's default layout


def _find_relocation(location: ArtifactLocation, roots: Sequence[Path], root: Path) -> Relocation | None:
    path = location.path
    for former_root in roots:
        if former_root in path.parents:
            relative = path.relative_to(former_root)
            store_directories = (ARTIFACTS_DIRECTORY, location.experiment_id)
            if former_root.name == DEFAULT_DIRECTORY.name or relative.parts[0] in store_directories:
                return Relocation(location, former_root, root / relative)
    # A user-defined location in the project directory is relocated only if its files moved too.
    for former_root in roots:
        for source, destination in ((former_root, root), (former_root.parent, root.parent)):
            if source != destination and source in path.parents:
                target = destination / path.relative_to(source)
                if location.has_entry_in(target):
                    return Relocation(location, former_root, target)
    return None


def find_orphaned_entries(relocation: Relocation, database_name: str) -> list[str]:
    """The entries that 0.1.0 wrote to the former location after the store had left it.

    An entry that a database at the former root lists belongs to that store, and was omitted from the copy.
    """
    location = relocation.location
    orphaned_entries = [
        entry
        for entry in location.entries
        if not (relocation.target / entry).exists() and (location.path / entry).is_dir()
    ]
    original = relocation.former_root / database_name
    if orphaned_entries and original.is_file():
        with suppress(sqlite3.DatabaseError), connect_database(original) as connection:
            listed_entries = {
                entry
                for original_location in read_locations(connection)
                for entry in original_location.entries
            }
            return [entry for entry in orphaned_entries if entry not in listed_entries]
    return orphaned_entries


def copy_entry(relocation: Relocation, entry: str) -> None:
    """Copy `entry` to `relocation.target` atomically, as an existing entry counts as complete."""
    target = relocation.target / entry
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as directory:
        temporary_path = Path(directory) / target.name
        temporary_path.mkdir(mode=0o700)
        shutil.copytree(
            relocation.location.path / entry / "artifacts", temporary_path / "artifacts", symlinks=True
        )
        temporary_path.rename(target)


def rewrite_uris(
    connection: sqlite3.Connection, relocations: Sequence[Relocation], excluded_uris: Collection[str] = ()
) -> None:
    """Apply all relocations in one transaction, except at and below `excluded_uris`."""
    targets = {relocation.location.uri: relocation.target.as_uri() for relocation in relocations}
    targets |= {uri: uri for uri in excluded_uris}

    def relocate_uri(uri: str | None) -> str | None:
        prefix = uri
        while uri and prefix:
            if prefix in targets:
                return targets[prefix] + uri.removeprefix(prefix)
            prefix = prefix.rpartition("/")[0]
        return uri

    connection.create_function("relocate_uri", 1, relocate_uri, deterministic=True)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for relocation in relocations:  # stored configs can name data files beside a former root
            uri = relocation.former_root.as_uri()
            key = _FORMER_ROOT_TAG + hashlib.sha256(uri.encode()).hexdigest()[:8]
            connection.execute(
                "INSERT OR IGNORE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
                (key, uri, relocation.location.experiment_id),
            )
        for table, column in _URI_COLUMNS:
            relocated = f"relocate_uri({column})"
            connection.execute(f"UPDATE {table} SET {column} = {relocated} WHERE {column} != {relocated}")
