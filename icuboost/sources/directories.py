"""Lists a dataset's files. Symbolic links are followed, and a broken one is an error."""

from collections.abc import Callable
from pathlib import Path

from icuboost.errors import InputError


def list_entries(directory: Path) -> list[Path]:
    """The entries that are not hidden, sorted by name."""
    try:
        entries = sorted((entry for entry in directory.iterdir() if entry.name[0] != "."), key=str)
    except OSError as error:
        raise InputError(f"{directory} cannot be read: {error.strerror}. Check its permissions.") from error
    for entry in entries:
        if entry.info.is_symlink() and not entry.info.exists():
            raise InputError(
                f"{entry} is a symbolic link to {entry.readlink()}, which does not exist. "
                "Restore the target, or remove the link."
            )
    return entries


def find_files(root: Path, is_included: Callable[[str], object]) -> list[Path]:
    """The files below `root` whose name `is_included`. A directory that several links reach counts once."""
    files: list[Path] = []
    visited: set[Path] = set()

    def visit_directory(directory: Path) -> None:
        if (target := directory.resolve()) not in visited:
            visited.add(target)
            for entry in list_entries(directory):
                if entry.info.is_dir():
                    visit_directory(entry)
                elif is_included(entry.name):
                    files.append(entry)

    visit_directory(root)
    return files
