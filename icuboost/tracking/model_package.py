"""The source code and requirements that make a logged model load without icuboost installed.

Neither icuboost nor a plugin is named as a requirement: in a registry, the name may belong to someone else.
"""

import importlib.util
import json
import sys
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from icuboost.bundle import standalone_loader
from icuboost.errors import InputError

# A process imports one module of this name for all its models, so an incompatible loader needs a new name.
_LOADER_FILE = "icuboost_model_loader_v1.py"
# Other files are excluded, as a package under development may have data beside its code.
_SOURCE_SUFFIXES = (".py", ".so", ".pyd", ".yaml")


@dataclass(frozen=True)
class ModelPackage:
    loader: Path
    sources: Path  # belongs beside the model file
    requirements: list[str]


def write_model_package(model_file: Path, output_directory: Path) -> ModelPackage:
    plugin_modules = _find_plugin_modules(model_file)
    packages, requirements = _resolve_dependencies({module.partition(".")[0] for module in plugin_modules})
    sources = output_directory / standalone_loader.SOURCES_DIRECTORY
    sources.mkdir()
    for package in packages:
        _write_archive(package, sources / f"{package}.zip")
    (sources / standalone_loader.MODULES_FILE).write_text(json.dumps(plugin_modules), encoding="utf-8")
    loader = output_directory / _LOADER_FILE
    loader.write_bytes(Path(standalone_loader.__file__).read_bytes())
    return ModelPackage(loader, sources, requirements)


def _find_plugin_modules(model_file: Path) -> list[str]:
    """The modules that define the file's plugin classes, which it names as PACKAGE.CLASS at any depth."""
    class_names: set[str] = set()

    def collect_class_name(value: dict[str, Any]) -> None:
        if value.keys() >= {"class", "state"} and isinstance(value["class"], str):
            class_names.add(value["class"])

    json.loads(model_file.read_bytes(), object_hook=collect_class_name)
    return sorted(
        {
            module_name
            for package, _, class_name in (name.partition(".") for name in class_names)
            if class_name and package != "__main__"  # a script cannot be imported without running it
            for module_name, module in sys.modules.copy().items()
            if module_name.partition(".")[0] == package
            and getattr(vars(module).get(class_name), "__module__", None) == module_name
        }
    )


def _resolve_dependencies(plugin_packages: Collection[str]) -> tuple[set[str], list[str]]:
    """The import packages to ship, and the pinned requirements of those packages."""
    packages = {"icuboost", *plugin_packages}
    requirements = {
        canonicalize_name(requirement.name): _pin_requirement(requirement)
        for requirement in _read_requirements("icuboost")
    }
    packages_by_distribution = _map_distributions_to_packages() if plugin_packages else {}
    pending = [
        name for name, names in packages_by_distribution.items() if not names.isdisjoint(plugin_packages)
    ]
    shipped = {"icuboost", *pending}
    while pending:
        for requirement in _read_requirements(pending.pop()):
            name = canonicalize_name(requirement.name)
            if name in shipped or name in requirements:
                continue
            if _is_unpublished(name):
                shipped.add(name)
                pending.append(name)
                packages |= packages_by_distribution.get(name) or {name.replace("-", "_")}
            else:
                requirements[name] = _pin_requirement(requirement)
    return packages, sorted(requirements.values())


def _map_distributions_to_packages() -> dict[str, set[str]]:
    """The metadata of an editable installation may list no package, but a plugin's entry points do."""
    pairs = [
        (name, package) for package, names in metadata.packages_distributions().items() for name in names
    ]
    pairs += [
        (entry_point.dist.name, entry_point.module.partition(".")[0])
        for entry_point in metadata.entry_points()
        if entry_point.dist and entry_point.group.startswith("icuboost.")
    ]
    packages_by_distribution: dict[str, set[str]] = {}
    for name, package in pairs:
        if name and package.isidentifier():
            packages_by_distribution.setdefault(canonicalize_name(name), set()).add(package)
    return packages_by_distribution


def _read_requirements(distribution_name: str) -> Iterator[Requirement]:
    """The requirements of `distribution_name`, excluding those of its extras."""
    for requirement in map(Requirement, metadata.requires(distribution_name) or ()):
        if "extra" not in str(requirement.marker or ""):
            yield requirement


def _is_unpublished(distribution_name: str) -> bool:
    """Whether the distribution is a plugin, or came from a path or a URL. Conda always records a path."""
    try:
        distribution = metadata.distribution(distribution_name)
    except metadata.PackageNotFoundError:
        return False
    from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    is_plugin = any(entry_point.group.startswith("icuboost.") for entry_point in distribution.entry_points)
    return is_plugin or (distribution.origin is not None and not from_conda)


def _pin_requirement(requirement: Requirement) -> str:
    """Pin `requirement` to the installed version. A requirement for another platform keeps its range."""
    try:
        specifier = f"=={Version(metadata.version(requirement.name)).public}"
    except metadata.PackageNotFoundError:
        specifier = str(requirement.specifier)
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    marker = f"; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}{extras}{specifier}{marker}"


def _write_archive(package: str, archive_path: Path) -> None:
    """Zip `package` without `conf/`: loading needs no config, and a plugin's may hold data paths."""
    spec = importlib.util.find_spec(package)
    if spec is None or not (spec.submodule_search_locations or spec.origin):
        raise InputError(f"The model needs the package {package}, whose source was not found. Reinstall it.")
    files = {
        Path(package, file.relative_to(directory)): file
        for directory in map(Path, spec.submodule_search_locations or ())
        for file in directory.rglob("*")
        if file.suffix in _SOURCE_SUFFIXES
        and not (file.suffix == ".yaml" and directory / "conf" in file.parents)
    } or {Path(Path(str(spec.origin)).name): Path(str(spec.origin))}
    with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, file in sorted(files.items()):
            archive.write(file, name)
