"""Anchors that put each row in one group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.arrays import IntArray
from icuboost.cohort.table import TaskTable


@dataclass(frozen=True, kw_only=True)
class NoAnchor:
    def build(self, table: TaskTable) -> None:
        return None


@dataclass(frozen=True, kw_only=True)
class EnvironmentAnchor:
    def build(self, table: TaskTable) -> IntArray:
        return group_of_rows(table, ["environment"])


@dataclass(frozen=True, kw_only=True)
class PatientAnchor:
    def build(self, table: TaskTable) -> IntArray:
        return group_of_rows(table, ["site", "patient_id"])


def group_of_rows(table: TaskTable, columns: list[str]) -> IntArray:
    """Each row's combination of these stay columns, numbered 0, 1, … among the table's rows."""
    group_by_stay = table.stays.groupby(columns, observed=True, dropna=False).ngroup().to_numpy()
    return pd.factorize(group_by_stay[table.rows.stay], sort=True)[0].astype(np.int32)
