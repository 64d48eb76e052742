"""The versions and the source code that a result depends on."""

import hashlib
import importlib.metadata
import platform
import re
from contextlib import suppress
from functools import cache

from icuboost.plugins import registry

_LIBRARIES = (
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "scikit-learn",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
    "optuna",
)
_FRAMEWORKS = ("mlflow", "hydra-core")


@cache
def get_package_versions() -> dict[str, str]:
    """The versions of Python, the core libraries, each plugin package and its requirements."""
    plugins = {
        entry.point.dist.name: entry.point.dist
        for entry in registry.list_plugin_entries()
        if entry.point.dist
    }
    required_names = {
        re.split(r"[^\w.-]", requirement)[0]
        for name, package in plugins.items()
        for requirement in package.requires or ()
        if name != "icuboost" and "extra ==" not in requirement
    }
    versions = {"python": platform.python_version()}
    for name in (*sorted(plugins), *_LIBRARIES, *_FRAMEWORKS, *sorted(required_names)):
        with suppress(importlib.metadata.PackageNotFoundError):  # XGBoost has two names
            versions[name] = importlib.metadata.version(name)
    return versions


@cache
def compute_code_fingerprint() -> str:
    """A hash of the package versions, icuboost's source and all files of plugins, which may read any."""
    digest = hashlib.sha256(repr(get_package_versions()).encode())
    for package in sorted({entry.package for entry in registry.list_plugin_entries()}):
        for directory in registry.find_package_directories(package):
            for file in sorted(directory.rglob("*.py" if package == "icuboost" else "*")):
                if file.is_file() and "__pycache__" not in file.parts:
                    digest.update(file.relative_to(directory).as_posix().encode())
                    with file.open("rb") as content:
                        digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
