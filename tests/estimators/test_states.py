import sys
from dataclasses import dataclass

import pytest

from icuboost.errors import InputError
from icuboost.estimators import states
from icuboost.estimators.capabilities import Saveable


@dataclass
class LinearPipeline:
    """A plugin's class, which shares its name with a built-in one."""

    level: float

    def to_state(self):
        return {"level": self.level}

    @classmethod
    def from_state(cls, state):
        return cls(**state)


@pytest.mark.parametrize("name", states._BUILT_IN_MODULES)
def test_every_listed_class_exists(name):
    assert issubclass(states._find_class(name), Saveable)


@pytest.mark.parametrize("name", ["this", "this:s", "pathlib.Path", "icuboost.Columns", "Columns"])
def test_an_unlisted_name_is_refused_and_imports_nothing(name):
    with pytest.raises(InputError, match="not available"):
        states.deserialize_estimator({"class": name, "state": {}})
    assert "this" not in sys.modules


def test_a_plugin_class_is_saved_once_it_is_registered(monkeypatch):
    monkeypatch.setattr(states, "_registered_classes", {})
    with pytest.raises(InputError, match="register"):
        states.serialize_estimator(LinearPipeline(2.0))
    states.register(LinearPipeline)
    assert states.deserialize_estimator(states.serialize_estimator(LinearPipeline(2.0))) == LinearPipeline(
        2.0
    )
