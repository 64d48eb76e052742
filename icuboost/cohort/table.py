"""The task table: labelled rows with every feature that the task's models use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray, State
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Exclusion, Rows


class Recipe(Protocol):
    """Computes features from a cohort. It holds no patient data, and is stored in the model file."""

    @property
    def concepts(self) -> tuple[Concept, ...]:
        """The inputs, with the units and ranges that they were read in."""

    def features(self, cohort: Cohort, rows: Rows) -> pd.DataFrame:
        """Float and categorical columns named `<concept>__<summary>`, from nothing later than each row.

        The columns are the same for every cohort: an input that the cohort lacks counts as never measured.
        """

    def to_state(self) -> State: ...

    @classmethod
    def from_state(cls, state: State) -> Self: ...


@dataclass(frozen=True)
class TaskTable:
    rows: Rows
    features: pd.DataFrame  # RangeIndex, aligned with `rows`
    label: FloatArray  # 0 or 1 if binary
    stays: pd.DataFrame  # all of the cohort's stays, with or without rows
    binary: bool
    label_name: str  # with its unit, for axes and reports
    metrics: tuple[str, ...]  # names in `metrics.definitions`; the first is the primary metric
    recipe: Recipe | None = None
    baselines: Mapping[str, FloatArray] = field(default_factory=dict)  # per row; NaN where there is none
    # Labelled rows that lack the history which the task requires. They never enter the main score.
    warm_up: TaskTable | None = None
    # Under protocol=paper, models may stop early on the rows that are scored.
    optimistic: bool = False
    # For early-warning labels: when each event began, and how many hours ahead the label looks.
    onsets: Rows | None = None
    horizon_hours: int | None = None
    evaluation_only: tuple[str, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()  # the task's own, after the cohort's
    notes: tuple[str, ...] = ()
    source_concepts: tuple[str, ...] = ()  # those behind the labels, the baselines and derived inputs

    def __len__(self) -> int:
        return len(self.label)

    @property
    def concept_names(self) -> tuple[str, ...]:
        """Every concept that the features or the labels use, with those that they derive from."""
        inputs = [concept.name for concept in self.recipe.concepts] if self.recipe else []
        return tuple(dict.fromkeys([*inputs, *self.source_concepts]))

    @property
    def hour(self) -> FloatArray:
        return self.rows.second / HOUR

    @cached_property
    def patient_of_stay(self) -> IntArray:
        """Each stay's patient as a number, which is the same in every part of the table."""
        return pd.factorize(self.stays["patient_id"], sort=True)[0].astype(np.int32)

    @cached_property
    def patient(self) -> IntArray:
        """Each row's patient."""
        return self.patient_of_stay[self.rows.stay]

    def get_stay_column(self, name: str) -> pd.Series:
        """A column of `stays`, repeated for each row."""
        return self.stays[name].take(self.rows.stay).reset_index(drop=True)

    def select_stays(self, mask: BoolArray) -> TaskTable:
        """Return the rows of the stays in `mask`. Every split is such a mask over `stays`."""
        warm_up = None if self.warm_up is None else self.warm_up.select_stays(mask)
        return replace(self.select_rows(mask[self.rows.stay]), warm_up=warm_up)

    def select_rows(self, keep: BoolArray) -> TaskTable:
        """Return the rows in `keep`, which has one entry per row. `warm_up` is unchanged."""
        if keep.all():
            return self
        return replace(
            self,
            rows=self.rows[keep],
            features=self.features[keep].reset_index(drop=True),
            label=self.label[keep],
            baselines={name: values[keep] for name, values in self.baselines.items()},
        )
