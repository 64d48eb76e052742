"""Units of work that can be cached and sent to workers."""

import glob
import os
import pickle
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import joblib
from threadpoolctl import threadpool_limits


class SharedData(Protocol):
    """A dataclass that many jobs read. It is hashed once, and its task tables are sent once per worker."""

    @property
    def fingerprint(self) -> str: ...


@dataclass(frozen=True)
class Job:
    """The call `function(shared, *arguments, threads=n)`.

    The function is at module level and pure: its result depends on nothing else, not even on `threads`.
    The arguments are hashed for every job, so large data belongs in `shared`.
    """

    function: Callable[..., Any]
    shared: SharedData
    arguments: tuple[Any, ...] = ()
    cost: float = 1.0  # relative work, roughly rows × fits, for ordering and the time estimate

    def try_execute(self, threads: int) -> Any:
        """The function's result, or a `Failure`."""
        # BLAS sums in an order that depends on its threads. The limits are not restored, as other
        # jobs may be running in this process.
        threadpool_limits({"blas": 1, "openmp": threads})
        try:
            return self.function(self.shared, *self.arguments, threads=threads)
        except Exception as error:
            return Failure.from_exception(error)


@dataclass(frozen=True)
class Failure:
    """An exception with its formatted traceback, which may come from another machine."""

    error: Exception
    traceback: str

    @classmethod
    def from_exception(cls, error: Exception) -> Self:
        traceback.clear_frames(error.__traceback__)  # they hold the job's copy of the table
        return cls(error, "".join(traceback.format_exception(error)))

    def to_exception(self) -> Exception:
        if self.error.__traceback__ is None:
            self.error.add_note(f"Raised in a worker:\n{self.traceback}")
        return self.error

    def __reduce__(self) -> tuple[type[Self], tuple[Exception, str]]:
        """An exception that cannot be pickled and unpickled is replaced by a RuntimeError with its text."""
        try:
            error = pickle.loads(pickle.dumps(self.error))
        except Exception:
            error = RuntimeError(f"{type(self.error).__name__}: {self.error}")
        return type(self), (error, self.traceback)


# Work in stages: `outputs = yield jobs` waits for a stage, and the generator returns its result.
type Plan[T] = Generator[Sequence[Job], Sequence[Any], T]


_PLUGIN_METHODS = ("fit", "build", "evaluate")


def hash_settings(*values: Any) -> str:
    """A cache key of `values` and of the metadata of each file that their plugin settings name."""
    return joblib.hash((values, list(stat_named_files(values))), "sha1")


def stat_named_files(value: Any, is_setting: bool = False) -> Iterator[tuple[str, int, int, int]]:
    """The path, size, mtime and ctime of each file that a plugin's settings name, directories included."""
    if is_dataclass(value) and not isinstance(value, type):
        is_setting = is_setting or any(hasattr(value, method) for method in _PLUGIN_METHODS)
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from stat_named_files(item, is_setting)
    elif is_setting and isinstance(value, str | Path) and value != "":
        with suppress(OSError, ValueError):  # most strings are not paths
            for path in _list_files(str(value)):
                status = path.stat()
                yield str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _list_files(pattern: str) -> list[Path]:
    """The files that match `pattern`: a file path, a glob pattern or a directory."""
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111  (it never raises)
    paths: Iterable[Path]
    if not path.is_dir():
        paths = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    elif pattern.strip("./\\~"):
        paths = path.rglob("*", recurse_symlinks=True)
    else:  # "." and its parents hold the store, which every run changes
        paths = path.iterdir()
    return sorted(file for file in paths if file.is_file())
