from dataclasses import dataclass
from importlib.metadata import EntryPoint

import pytest

from icuboost.plugins import registry


@dataclass
class NoFit:
    pass


def register_plugin(monkeypatch, name, target):
    entry = registry.PluginEntry("model", name, EntryPoint(name, target, "icuboost.model"))
    installed = (*registry.list_plugin_entries(), entry)
    monkeypatch.setattr(registry, "list_plugin_entries", lambda: installed)


@pytest.mark.parametrize(
    "entry", registry.list_plugin_entries(), ids=lambda entry: f"{entry.kind}={entry.name}"
)
def test_every_built_in_meets_its_contract(entry):
    assert isinstance(entry.load(), type)


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("no_such_package.models:Model", "cannot be imported"),
        ("json:loads", "must be a dataclass"),
        (f"{__name__}:NoFit", "lacks the method fit"),
        ("icuboost.plugins.models.linear:Logistic", "lacks the file"),
    ],
)
def test_a_broken_plugin_is_named_and_the_others_work(cli, monkeypatch, target, reason):
    register_plugin(monkeypatch, "broken", target)
    models = cli("list model --json").json["model"]
    assert reason in models["broken"]
    assert "BROKEN" not in models["v4"]
    result = cli("run model=broken")
    assert result.code == 1
    assert "'broken'" in result.err
    assert cli("features dataset.patients=60 --out table.parquet").code == 0


def test_two_plugins_with_one_name_are_refused(monkeypatch):
    register_plugin(monkeypatch, "v4", "other.models:Model")
    with pytest.raises(registry.PluginError, match="icuboost and other both"):
        registry.load_plugin_class("model", "v4")
