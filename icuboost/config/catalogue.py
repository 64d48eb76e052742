"""List the installed options from their config files, without importing built-in plugins."""

from pathlib import Path

from icuboost.errors import require_choice
from icuboost.plugins import registry

_CONFIG_GROUPS = (*registry.PLUGIN_KINDS, "experiment", "preset", "compute")


def list_config_options(group: str | None = None) -> dict[str, dict[str, str]]:
    """The summary of each option of each group."""
    if group:
        require_choice("kind", group, _CONFIG_GROUPS)
    return {name: _read_summaries(name) for name in _CONFIG_GROUPS if group in (None, name)}


def read_settings_text(group: str, name: str) -> str:
    require_choice("kind", group, _CONFIG_GROUPS)
    files = registry.find_config_files(group)
    require_choice(group, name, files)
    return files[name].read_text(encoding="utf-8").rstrip()


def _read_summaries(group: str) -> dict[str, str]:
    files = registry.find_config_files(group)
    if group not in registry.PLUGIN_KINDS:
        return {name: _read_first_comment(file) for name, file in files.items()}
    summaries = {}
    for entry in sorted(
        (entry for entry in registry.list_plugin_entries() if entry.kind == group),
        key=lambda entry: entry.name,
    ):
        try:
            # Loading the built-ins would take seconds, and only a third party's can be broken.
            if entry.package != "icuboost" or entry.name not in files:
                registry.load_plugin_class(group, entry.name)
            summaries[entry.name] = _read_first_comment(files[entry.name])
        except registry.PluginError as error:
            summaries[entry.name] = f"BROKEN. {error}"
    return summaries


def _read_first_comment(file: Path) -> str:
    lines = file.read_text(encoding="utf-8").splitlines()
    return next((line[2:] for line in lines if line.startswith("# ") and "@package" not in line), "")
