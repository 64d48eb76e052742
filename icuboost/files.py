"""Private cache directories and atomic writes."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

# Written once and then only read, so a container image can provide them read-only.
_READ_ONLY_CACHES = ("downloads", "xgboost")


def create_private_directory(path: Path) -> Path:
    """Create the directory `path` with mode 0700, or set that mode if it exists."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)
    return path


def is_writable(path: Path) -> bool:
    """Whether `path` can be written or, if it does not exist, created with its parents."""
    path = path.absolute()
    existing_path = next(candidate for candidate in (path, *path.parents) if candidate.exists())
    return os.access(existing_path, os.W_OK) and (existing_path == path or existing_path.is_dir())


def get_cache_directory(name: str) -> Path:
    """A cache under ICUBOOST_CACHE_DIR, else the platform's cache directory, else the temporary one."""
    configured_root = os.environ.get("ICUBOOST_CACHE_DIR")
    directory = Path(configured_root or platformdirs.user_cache_path("icuboost")).expanduser() / name
    try:
        # Checked first, as the owner of a write-protected directory could change its mode.
        if not is_writable(directory):
            raise PermissionError("it is not writable")
        return create_private_directory(directory)
    except OSError as error:
        if name in _READ_ONLY_CACHES and directory.is_dir():
            return directory
        if configured_root:  # the user chose where patient data go, so there is no fallback
            raise OSError(
                f"Cannot use the cache {directory}: {error.strerror or error}. "
                "Set ICUBOOST_CACHE_DIR to a writable directory that you own, or unset it."
            ) from error
    return create_private_directory(_create_temporary_cache_root() / name)


def _create_temporary_cache_root() -> Path:
    """The name is predictable and the caches hold pickles, so it must be private and owned by this user."""
    root = Path(tempfile.gettempdir()) / f"icuboost-{os.geteuid()}"
    with suppress(FileExistsError):
        root.mkdir(mode=0o700)
    status = root.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise OSError(
            f"The home directory is not writable, and {root} is not a private directory of this user. "
            "Set ICUBOOST_CACHE_DIR to a writable directory that you own."
        )
    return root


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as temporary_directory:
        temporary_path = Path(temporary_directory) / path.name
        temporary_path.touch(mode=0o600)
        yield temporary_path
        temporary_path.replace(path)
