"""An estimator's state together with the name of its class.

A file must not choose what code runs, so a name is only ever looked up in a table that code has filled.
"""

from pkgutil import resolve_name
from typing import Any

from icuboost.arrays import State
from icuboost.errors import InputError
from icuboost.estimators.capabilities import Saveable

# Model files hold these names, so a class may move but keeps its name. Only the one in use is imported.
_BUILT_IN_MODULES = {
    "AnchorBoostingClassifier": "icuboost.estimators.boosting",
    "AnchorBoostingRegressor": "icuboost.estimators.boosting",
    "IntervalSensor": "icuboost.estimators.sensor.v5",
    "LinearPipeline": "icuboost.estimators.linear",
    "PlainLightGbm": "icuboost.estimators.plain_boosting",
    "PlainXgBoost": "icuboost.estimators.plain_boosting",
    "Recalibrated": "icuboost.estimators.recalibration",
    "VirtualSensor": "icuboost.estimators.sensor.virtual_sensor",
}
_registered_classes: dict[str, Any] = {}


def register[SaveableClass: type[Saveable]](estimator_class: SaveableClass) -> SaveableClass:
    """A class decorator that admits a plugin's estimator or feature recipe to model files."""
    _registered_classes[_format_class_name(estimator_class)] = estimator_class
    return estimator_class


def serialize_estimator(estimator: Any) -> State:
    estimator_class = type(estimator)
    for name in (_format_class_name(estimator_class), estimator_class.__name__):
        if _find_class(name) is estimator_class:
            return {"class": name, "state": estimator.to_state()}
    raise InputError(
        f"A {estimator_class.__name__} cannot be saved. Its class needs to_state, from_state and the "
        "decorator icuboost.estimators.states.register."
    )


def deserialize_estimator(state: State) -> Any:
    estimator_class = _find_class(state["class"])
    if estimator_class is None:
        raise InputError(
            f"The model needs the class {state['class']!r:.100}, which is not available. "
            "Install the plugin that made it, or upgrade icuboost."
        )
    return estimator_class.from_state(state["state"])


def _format_class_name(estimator_class: type) -> str:
    return f"{estimator_class.__module__.partition('.')[0]}.{estimator_class.__name__}"


def _find_class(name: str) -> Any:
    return (
        resolve_name(f"{_BUILT_IN_MODULES[name]}:{name}")
        if name in _BUILT_IN_MODULES
        else _registered_classes.get(name)
    )
