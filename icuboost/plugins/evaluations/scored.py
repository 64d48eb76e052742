"""An evaluation that consists of its folds alone."""

from collections.abc import Sequence

from icuboost.evaluation.fold_results import build_results
from icuboost.evaluation.out_of_fold import Fold, predict_folds
from icuboost.jobs import Plan
from icuboost.plugins.contracts import Model, Problem
from icuboost.results import Result


def evaluate_folds(problem: Problem, models: Sequence[Model], folds: Sequence[Fold]) -> Plan[list[Result]]:
    """Score all the folds' rows together."""
    outputs = yield from predict_folds(problem, models, folds)
    return build_results(problem.table, folds, outputs)
