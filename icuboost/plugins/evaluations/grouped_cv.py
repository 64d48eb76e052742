"""Cross-validation grouped by patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icuboost.cohort.table import TaskTable
from icuboost.errors import require
from icuboost.evaluation.out_of_fold import Fold
from icuboost.evaluation.splits import assign_patient_folds
from icuboost.jobs import Plan
from icuboost.plugins.contracts import Model, Problem
from icuboost.plugins.evaluations.scored import evaluate_folds
from icuboost.results import Result


@dataclass(frozen=True, kw_only=True)
class GroupedCv:
    folds: int

    def __post_init__(self) -> None:
        require(self.folds >= 2, "evaluation.folds", self.folds, "at least 2")

    def evaluate(self, problem: Problem, models: Sequence[Model]) -> Plan[list[Result]]:
        return evaluate_folds(problem, models, build_grouped_folds(problem.table, self.folds, problem.seed))


def build_grouped_folds(table: TaskTable, count: int, seed: int) -> list[Fold]:
    """Folds with equal numbers of labelled patients, independent of the table's warm-up rows."""
    patient = table.patient_of_stay
    labelled = np.unique(table.patient)
    fold = np.arange(patient.max() + 1) % count
    fold[labelled] = assign_patient_folds(labelled, count, seed)
    return [Fold(str(k + 1), fold[patient] != k, fold[patient] == k) for k in range(count)]
