"""Find the data files of a stored config after its project moved, or from another working directory."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from icuboost.report.terminal import log_message
from icuboost.sources.table.frame import FRAME_PLACEHOLDER
from icuboost.tracking.store_address import DEFAULT_DATABASE, DEFAULT_DIRECTORY
from icuboost.tracking.store_relocation import read_former_roots

_PATH_SETTINGS = ("path", "static", "mapping")


def relocate_data_paths(
    config: Mapping[str, Any], config_file: Path, overridden_keys: Collection[str]
) -> dict[str, Any]:
    """`config` with each missing path under the project directory replaced by its current location."""
    if "dataset" not in config or "dataset" in overridden_keys:
        return dict(config)
    dataset, project = dict(config["dataset"]), _find_project_directory(config_file)
    paths = {
        key: Path(os.path.expanduser(dataset[key]))  # noqa: PTH111  (it never raises)
        for key in _PATH_SETTINGS
        if isinstance(dataset.get(key), str) and f"dataset.{key}" not in overridden_keys
    }
    # Relative paths share one base, so that the files of two directories are never combined.
    uses_working_directory = any(not path.is_absolute() and path.exists() for path in paths.values())
    for key, path in paths.items():
        if path.exists() or dataset[key] == FRAME_PLACEHOLDER:
            continue
        is_searched = path.is_absolute() or not uses_working_directory
        candidates = _list_candidates(path, project) if project and is_searched else ()
        if len(matches := [candidate for candidate in candidates if candidate.exists()]) == 1:
            log_message(f"dataset.{key}: {path} does not exist, so {matches[0]} is read.")
            dataset[key] = str(matches[0])
        elif key != "mapping" and "://" not in dataset[key]:  # neither a built-in mapping nor a URL is a path
            log_message(
                f"The stored dataset.{key} was not found. If it has moved, add dataset.{key}=NEW_PATH."
            )
    return {**config, "dataset": dataset}


def _find_project_directory(config_file: Path) -> Path | None:
    """The parent of the store that holds the file, or the file's own directory if that has a store."""
    directory = config_file.resolve().parent
    roots = [parent for parent in directory.parents if parent.name == DEFAULT_DIRECTORY.name]
    root = roots[0] if roots else directory / DEFAULT_DIRECTORY
    return root.parent if root.is_dir() else None


def _list_candidates(path: Path, project: Path) -> set[Path]:
    if not path.is_absolute():
        return {project / path}
    former_projects = (root.parent for root in read_former_roots(project / DEFAULT_DATABASE))
    return {project / path.relative_to(former) for former in former_projects if path.is_relative_to(former)}
