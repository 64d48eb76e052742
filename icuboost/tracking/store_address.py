"""Resolve the store's address, and convert between paths and URIs."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit
from urllib.request import url2pathname

from icuboost.errors import InputError

DEFAULT_DIRECTORY = Path("mlruns")
DEFAULT_DATABASE = DEFAULT_DIRECTORY / "mlflow.db"
_SQLITE_PREFIX = "sqlite:///"


@dataclass(frozen=True)
class StoreAddress:
    """`database` is the file of an embedded store. Every other store counts as remote."""

    uri: str
    database: Path | None = None

    def __str__(self) -> str:
        return str(self.database or remove_password(self.uri))


def resolve_address(configured_uri: str | None) -> StoreAddress:
    """A SQLite URI is read as SQLAlchemy reads it: a percent-encoded path, then options after `?`."""
    default_uri = format_sqlite_uri(DEFAULT_DATABASE)
    uri = configured_uri or os.environ.get("MLFLOW_TRACKING_URI") or default_uri
    path, separator, options = uri.removeprefix(_SQLITE_PREFIX).partition("?")
    if not uri.startswith(_SQLITE_PREFIX) or (path.startswith("file:") and "uri" in parse_qs(options)):
        return StoreAddress(uri)
    database = Path(unquote(path)).resolve()
    return StoreAddress(format_sqlite_uri(database) + separator + options, database)


def format_sqlite_uri(database: Path) -> str:
    try:
        return _SQLITE_PREFIX + quote(database.as_posix(), safe="/:")
    except UnicodeEncodeError as error:
        raise InputError(
            f"MLflow cannot open {str(database)!r}, as the path is not valid UTF-8. "
            "Rename the directory, or set tracking.uri to a store in another one."
        ) from error


def parse_local_path(artifact_uri: str) -> Path | None:
    """The directory of a local artifact location. MLflow percent-decodes plain paths too."""
    parts = urlsplit(artifact_uri)
    if parts.scheme == "file":
        return Path(url2pathname(parts.path))
    is_plain_path = len(parts.scheme) < 2  # one letter is a Windows drive
    return Path(unquote(artifact_uri)) if is_plain_path else None


def remove_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
