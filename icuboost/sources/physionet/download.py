"""Fetching a challenge from its publisher into the user's cache."""

import functools
import os
import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Protocol

import requests
from filelock import FileLock

from icuboost.errors import InputError
from icuboost.files import create_private_directory, get_cache_directory, write_atomically
from icuboost.sources.physionet.records import ChallengeLayout, read_records
from icuboost.sources.physionet.retries import RetryingSession

_PHYSIONET_URL = "https://physionet.org/files"
_MAX_CONNECTIONS = 8
_TIMEOUT_SECONDS = 10, 60  # connect timeout, read timeout
_CHUNK_BYTES = 1 << 14


class ProgressReporter(Protocol):
    """Receives the download's log messages and progress."""

    def log_message(self, text: str) -> None: ...

    def report_progress(self, name: str, done: int, total: int) -> None: ...


def download_challenge(
    layout: ChallengeLayout, fetch: Callable[[Downloader], None], reporter: ProgressReporter
) -> Path:
    """The challenge's cache directory. It is renamed into place only when complete and validated."""
    base_url = f"{os.environ.get('ICUBOOST_PHYSIONET_URL', _PHYSIONET_URL).rstrip('/')}/{layout.project}/"
    directory = get_cache_directory("downloads") / layout.project.partition("/")[0]
    if directory.is_dir():
        return directory
    with FileLock(directory.with_suffix(".lock")):
        if directory.is_dir():  # another run has fetched it while this one waited
            return directory
        reporter.log_message(f"Downloading {layout.title} from {base_url} to {directory}")
        reporter.log_message(f"Licence and citation: {layout.credit}")
        staging_directory = create_private_directory(directory.with_suffix(".unfinished"))
        try:
            with RetryingSession() as session:
                fetch(Downloader(layout, base_url, staging_directory, session, reporter))
        except (requests.RequestException, InputError) as error:
            raise InputError(
                f"The download of {layout.title} stopped: {_describe_error(error)}\n"
                "Run the command again to resume. Without internet access, fetch "
                f"{', '.join(layout.sets)} and the files beside them from {base_url} on another machine, "
                "put them into one directory, and set dataset.path to it."
            ) from error
        staging_directory.rename(directory)
    return directory


def require_published_count(name: str, actual: int, published: int, unit: str) -> None:
    if actual != published:
        raise InputError(f"{name} has {actual:,} {unit}, where {published:,} are published.")


class Downloader:
    """Each method skips the files that an earlier attempt completed."""

    def __init__(
        self,
        layout: ChallengeLayout,
        base_url: str,
        directory: Path,
        session: RetryingSession,
        reporter: ProgressReporter,
    ) -> None:
        self.layout, self.base_url, self.directory = layout, base_url, directory
        self.session, self.reporter = session, reporter

    def fetch_file(self, name: str) -> Path:
        partial = self.directory / f"{name}.part"
        return self.session.call_with_retries(
            lambda: self._transfer_file(
                name, lambda done, total: self.reporter.report_progress(name, done, total)
            ),
            get_size=lambda: partial.stat().st_size if partial.exists() else 0,
        )

    def fetch_archive(self, name: str) -> None:
        """A set that is published as one archive."""
        self._check_set(name, self.fetch_file(f"{name}.tar.gz"))

    def fetch_record_files(self, name: str) -> None:
        """A set that is published as one file for each stay. It is kept as an archive, which reads faster."""
        archive, record_directory = self.directory / f"{name}.zip", self.directory / name
        if not archive.exists():
            records = self.session.call_with_retries(lambda: self._list_records(name))
            record_directory.mkdir(exist_ok=True)
            with ThreadPoolExecutor(_MAX_CONNECTIONS) as pool:
                try:
                    calls = (functools.partial(self._fetch_record, record) for record in records)
                    for done, _ in enumerate(pool.map(self.session.call_with_retries, calls), start=1):
                        self.reporter.report_progress(name, done, len(records))
                finally:
                    pool.shutdown(cancel_futures=True)
            self._check_set(name, record_directory)
            with write_atomically(archive) as partial:
                shutil.make_archive(str(partial.with_suffix("")), "zip", self.directory, name)
        if record_directory.exists():
            shutil.rmtree(record_directory)

    @contextmanager
    def remove_on_error(self, path: Path) -> Iterator[None]:
        """Remove `path` if its validation fails, so that the next attempt downloads it again."""
        try:
            yield
        except InputError:
            (shutil.rmtree if path.is_dir() else os.remove)(path)
            raise

    def _list_records(self, name: str) -> list[str]:
        """Only names that match `layout.record_name` are used, which prevents path traversal."""
        response = self.session.get(f"{self.base_url}{name}/", timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        records = sorted(set(re.findall(self.layout.record_name, response.text)))
        require_published_count(f"The list of {name}", len(records), self.layout.sets[name], "stays")
        return [f"{name}/{record}" for record in records]

    def _fetch_record(self, name: str) -> None:
        """An error page or a truncated record is detected here, so only that file is downloaded again."""
        path = self._transfer_file(name, lambda done, total: None)
        content = path.read_bytes()
        with self.remove_on_error(path):
            if content and not content.startswith(next(iter(self.layout.columns)).encode()):
                raise InputError(f"{self.base_url}{name} did not return a record.")
        # Without Content-Length, only the content shows that the connection closed early.
        last_fields = content.rstrip().rpartition(b"\n")[2].split(self.layout.delimiter.encode())
        if len(last_fields) < len(self.layout.columns) or not last_fields[-1]:
            path.unlink()
            raise requests.exceptions.ChunkedEncodingError(f"{name} is truncated.")

    def _check_set(self, name: str, path: Path) -> None:
        with self.remove_on_error(path):
            records = read_records({name: path}, self.layout)
            require_published_count(name, len(records.stays), self.layout.sets[name], "stays")
            if name in self.layout.row_counts:
                require_published_count(name, len(records.rows), self.layout.row_counts[name], "rows")

    def _transfer_file(self, name: str, on_progress: Callable[[int, int], None]) -> Path:
        path, partial = self.directory / name, self.directory / f"{name}.part"
        if path.exists():
            return path
        offset = partial.stat().st_size if partial.exists() else 0
        # A range counts the bytes as they are sent, so the remainder must be uncompressed.
        headers = {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"} if offset else {}
        with self.session.get(
            self.base_url + name, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
        ) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and offset:
                return partial.replace(path)  # the file was already complete
            response.raise_for_status()
            offset = offset if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
            total = offset + int(response.headers.get("Content-Length", 0))
            with partial.open("ab" if offset else "wb") as file:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    file.write(chunk)
                    on_progress(file.tell(), max(total, file.tell()))
        return partial.replace(path)


def _describe_error(error: Exception) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate was rejected. Behind a proxy, set REQUESTS_CA_BUNDLE."
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server cannot be reached."
    if isinstance(error, requests.exceptions.ChunkedEncodingError | requests.exceptions.ContentDecodingError):
        return "the connection was interrupted."
    return str(error)
