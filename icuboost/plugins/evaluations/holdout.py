"""Train on one part of the stays and score another."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from icuboost.arrays import BoolArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, format_list, require, require_choice
from icuboost.evaluation.out_of_fold import Fold
from icuboost.evaluation.splits import TEST_FRACTION, compute_test_mask
from icuboost.evaluation.targets import exclude_patients
from icuboost.jobs import Plan
from icuboost.plugins.contracts import Model, Problem
from icuboost.plugins.evaluations.scored import evaluate_folds
from icuboost.results import Result


@dataclass(frozen=True, kw_only=True)
class Holdout:
    column: str | None
    test: list[str] | None
    test_from: float | None
    train: list[str] | None
    test_fraction: float | None

    def __post_init__(self) -> None:
        fraction = self.test_fraction
        require(fraction is None or 0 < fraction < 1, "evaluation.test_fraction", fraction, "between 0 and 1")
        if self.column is None:
            if (self.test, self.test_from, self.train) != (None, None, None):
                raise InputError(
                    "evaluation.test, test_from and train require a stay column, as in evaluation.column=set."
                )
        elif (self.test is None) == (self.test_from is None) or fraction is not None:
            raise InputError(
                "With evaluation.column, give either evaluation.test=[values] or "
                "evaluation.test_from=number, and no evaluation.test_fraction."
            )

    def evaluate(self, problem: Problem, models: Sequence[Model]) -> Plan[list[Result]]:
        stays = problem.table.stays
        candidates, test = self._split_stays(stays)
        train = exclude_patients(stays, candidates, test)
        notes = [f"Trained on {train.sum():,} stays; {test.sum():,} stays were held out."]
        if overlap_count := int((candidates & ~train).sum()):
            notes.append(f"{overlap_count:,} stays left training because their patient has a held-out stay.")
        if unused_count := int((~candidates & ~test).sum()):
            notes.append(f"{unused_count:,} stays are in neither part.")
        results = yield from evaluate_folds(problem, models, [Fold("holdout", train, test)])
        for result in results:
            result.notes += notes
        return results

    def training_stays(self, table: TaskTable) -> BoolArray:
        return exclude_patients(table.stays, *self._split_stays(table.stays))

    def _split_stays(self, stays: pd.DataFrame) -> tuple[BoolArray, BoolArray]:
        if self.column is None:
            test = compute_test_mask(stays["patient_id"], self.test_fraction or TEST_FRACTION)
            return ~test, test
        require_choice("evaluation.column", self.column, list(stays))
        values = stays[self.column]
        if self.test is not None:
            test = _match_values(values, self.test, "evaluation.test")
        elif pd.api.types.is_numeric_dtype(values):
            test = (values >= self.test_from).to_numpy(dtype=bool, na_value=False)
        else:
            raise InputError(
                f"evaluation.test_from={self.test_from} requires a numeric column, but {self.column} has "
                f"dtype {values.dtype}. List its values in evaluation.test instead."
            )
        if self.train is None:
            return values.notna().to_numpy() & ~test, test
        train = _match_values(values, self.train, "evaluation.train")
        if (train & test).any():
            overlap = format_list(values[train & test].unique())
            raise InputError(
                f"{self.column} {overlap} would be both trained on and scored. "
                "Remove it from evaluation.train or from the test values."
            )
        return train, test


def _match_values(values: pd.Series, requested: list[str], setting: str) -> BoolArray:
    text = values.convert_dtypes().astype("string")  # so that the year 2015.0 is "2015"
    for value in requested:
        require_choice(setting, value, sorted(text.dropna().unique()))
    return text.isin(requested).to_numpy(dtype=bool)
