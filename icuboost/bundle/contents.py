"""The contents of a model file, which include no row, patient id or path."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from icuboost.bundle.profile import InputProfile
from icuboost.cohort.table import Recipe, TaskTable
from icuboost.errors import InputError, format_list

SYNTHETIC_WARNING = "Synthetic origin: this model learnt from simulated patients, and knows no real ones."

_GAMMA_TOLERANCE = 5e-3  # relative; 1.41 matches √2


@dataclass(frozen=True)
class LabelSpec:
    """What the model predicts."""

    name: str
    binary: bool
    at_second: int | None  # the one time in a stay that the model was trained for; None for any hour
    log_offset: float | None  # set if the label is ln(value + log_offset)

    @classmethod
    def from_table(cls, table: TaskTable, log_offset: float | None) -> Self:
        second = table.rows.second
        at_second = int(second[0]) if second.min() == second.max() else None
        return cls(table.label_name, table.binary, at_second, log_offset)


@dataclass(frozen=True)
class TrainingEvent:
    """One fit of the model: its training, or a later adaptation."""

    method: str  # "training", or a strategy
    dataset: str
    sites: list[str]  # empty if the data name none
    digests: list[str]  # see `disclosure.compute_label_digests`
    environments: int
    patients: int
    rows: int
    synthetic: bool
    credit: str
    run_id: str
    date: str
    versions: dict[str, str]
    chosen: dict[str, Any]  # settings that were chosen or estimated on these data

    def describe_source(self) -> str:
        sites = f" of {self.dataset} ({format_list(self.sites, 6)})" if self.sites else ""
        return f"{self.patients:,} patients{sites}"


@dataclass(frozen=True)
class Bundle:
    target: LabelSpec
    recipe: Recipe
    estimators: Mapping[float, Any]  # by γ; a model without γ has the one key 1
    gamma: float  # the estimator that is used unless another is asked for
    inputs: Mapping[str, InputProfile]  # by concept, at the sites where the model was last fitted
    settings: Mapping[str, Any]  # the config sections task, model, concepts, cleaning and cohort
    history: tuple[TrainingEvent, ...]

    def __post_init__(self) -> None:
        if not self.history or self.gamma not in self.estimators:
            raise ValueError(f"history is empty, or gamma={self.gamma} is not in estimators")

    @property
    def synthetic(self) -> bool:
        return any(event.synthetic for event in self.history)

    @property
    def warnings(self) -> tuple[str, ...]:
        return (SYNTHETIC_WARNING,) if self.synthetic else ()

    def resolve_gamma(self, gamma: float | None) -> float:
        """Return the key of `estimators` that matches `gamma`, or the default for None."""
        if gamma is None:
            return self.gamma
        nearest = min(self.estimators, key=lambda key: abs(key - gamma))
        if not np.isclose(nearest, gamma, rtol=_GAMMA_TOLERANCE, atol=0):
            available = format_list((f"{key:g}" for key in self.estimators), max_count=40)
            raise InputError(f"The file has no model for γ = {gamma:g}. It holds: {available}.")
        return nearest

    def describe_model(self) -> str:
        first, *later = self.history
        adapted = "".join(f", then adapted ({event.method}) to {event.describe_source()}" for event in later)
        model_name = self.settings["model"]["name"]
        return f"{model_name} for {self.target.name}, trained on {first.describe_source()}{adapted}"
