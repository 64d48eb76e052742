"""The rules that hold for every kind of plugin."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any

import joblib

from icuboost.cohort.data import Cohort
from icuboost.cohort.table import TaskTable
from icuboost.execution.table_hashes import compute_cache_key


class ContractError(AssertionError):
    """A plugin breaks a rule of its kind."""


def assert_rule(condition: object, rule: str) -> None:
    if not condition:
        raise ContractError(rule)


def compute_digest(value: Any) -> str | None:
    """Return a hash that is equal for equal contents."""
    if isinstance(value, TaskTable):
        return compute_cache_key(value)
    if isinstance(value, Cohort):
        return joblib.hash((value.stays.to_csv(), dict(value.series)))
    return joblib.hash(value)


def round_trip_pickle[T](value: T, description: str) -> T:
    """Pickle and unpickle `value`, as when it is sent to another process."""
    try:
        return pickle.loads(pickle.dumps(value))
    except Exception as error:
        raise ContractError(
            f"{description} must survive pickling, to be cached or reach a worker: {error}"
        ) from error


@contextmanager
def enforce_contract(plugin: Any, contract: type, **inputs: Any) -> Iterator[None]:
    """Assert that `plugin` implements `contract`, and that the block mutates neither it nor `inputs`."""
    name = type(plugin).__name__
    assert_rule(is_dataclass(plugin), f"{name} must be a dataclass whose fields are its settings.")
    assert_rule(isinstance(plugin, contract), f"{name} lacks the method of the {contract.__name__} contract.")
    round_trip_pickle(plugin, name)
    monitored = {"its own settings": plugin} | {
        f"the {description}": value for description, value in inputs.items()
    }
    digests = {description: compute_digest(value) for description, value in monitored.items()}
    yield
    for description, value in monitored.items():
        assert_rule(
            compute_digest(value) == digests[description],
            f"{name} must not change {description}, which other jobs share.",
        )
