"""The six kinds of plugin.

A plugin is a frozen dataclass. Its fields are its settings, its YAML file gives their values, and its
`__post_init__` rejects invalid values with an `InputError`, before any data are read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy import sparse

from icuboost.analysis.strategy_spec import StrategySpec
from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.cohort.table import TaskTable
from icuboost.jobs import Plan
from icuboost.results import Result

# A group index per row, or a matrix of shape (rows, anchor columns).
type AnchorValues = IntArray | FloatArray | sparse.csr_array
# What a strategy selected or estimated, by name. `gamma` names the source estimator that it used.
type SelectedSettings = Mapping[str, Any]


@runtime_checkable
class Dataset(Protocol):
    def load(self, concepts: Mapping[str, Concept]) -> Cohort: ...


@runtime_checkable
class Task(Protocol):
    """A task with a `protocol` field receives the top-level setting of that name."""

    def build(self, cohort: Cohort) -> TaskTable: ...


@runtime_checkable
class Anchor(Protocol):
    def build(self, table: TaskTable) -> AnchorValues | None:
        """The anchor of these rows. It is rebuilt for each training set."""


@dataclass(frozen=True)
class Training:
    """The complete input of `Model.fit`."""

    table: TaskTable
    anchor: AnchorValues | None
    seed: int
    threads: int  # changes the speed, never the model
    watched: TaskTable | None = None  # the scored rows, for early stopping under protocol=paper only


class Fitted(Protocol):
    """A fitted estimator that takes the task's features. For binary labels it has `predict_proba` too."""

    def predict(self, X: pd.DataFrame, /) -> Any: ...


@runtime_checkable
class Model(Protocol):
    def fit(self, training: Training) -> Fitted: ...


@dataclass(frozen=True)
class Problem:
    """The input of an evaluation, and the shared input of its jobs."""

    table: TaskTable
    anchor: Anchor
    seed: int
    fingerprint: str

    def build_training(self, stays: BoolArray, threads: int, watched: TaskTable | None = None) -> Training:
        table = self.table.select_stays(stays)
        return Training(table, self.anchor.build(table), self.seed, threads, watched)


@runtime_checkable
class Evaluation(Protocol):
    """An evaluation with a `strategies` field receives the plugins of `strategy.names`, by name."""

    def evaluate(self, problem: Problem, models: Sequence[Model]) -> Plan[list[Result]]:
        """One result per model. Several models are passed only if they lie on one path."""


@dataclass(frozen=True)
class SourceModel:
    """The external model that a strategy adapts. A strategy of the family "local" gets no estimators."""

    estimators: Mapping[float, Any]  # by γ; a model without γ has the one key 1
    gamma: float  # the key of the estimator that is used unchanged
    model: Model  # the plugin that fitted them
    binary: bool

    @property
    def estimator(self) -> Any:
        return self.estimators[self.gamma]


@runtime_checkable
class Strategy(Protocol):
    @property
    def spec(self) -> StrategySpec: ...

    def is_applicable(self, source: SourceModel) -> bool: ...

    def fit(self, source: SourceModel, training: Training) -> tuple[Fitted, SelectedSettings]:
        """The adapted estimator. `training` holds the local sample, and has no anchor."""


@dataclass(frozen=True)
class PatientSample:
    """Masks over a table's stays: the training stays, and other patients' test stays."""

    train: BoolArray
    test: BoolArray
    seed: int

    def find_train_rows(self, table: TaskTable) -> IntArray:
        return np.flatnonzero(self.train[table.rows.stay])

    def find_test_rows(self, table: TaskTable) -> IntArray:
        return np.flatnonzero(self.test[table.rows.stay])


@dataclass(frozen=True)
class StrategyResult:
    """The expected labels of a sample's test rows, or the reason why the sample was skipped."""

    prediction: FloatArray | None
    settings: SelectedSettings = field(default_factory=dict)
    skipped: str | None = None
