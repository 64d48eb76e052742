"""Nested selection: scores settings by leaving out each source in turn, without the target's data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require_choice
from icuboost.evaluation.out_of_fold import Fold, FoldOutput, predict_folds
from icuboost.evaluation.targets import (
    LeaveOutSettings,
    exclude_patients,
    find_labelled_stays,
    partition_groups,
)
from icuboost.jobs import Plan
from icuboost.metrics.definitions import METRICS, compute_score, get_selection_metric
from icuboost.plugins.contracts import Model, Problem


@dataclass(frozen=True)
class GammaSelection:
    losses: FloatArray  # (folds, models); NaN for a fold without inner folds
    inner_fold_counts: list[int]
    outer_outputs: list[FoldOutput]  # empty without `predicts_outer`

    def get_best_indices(self, grid_size: int) -> IntArray:
        """(folds, grids): the argmin of the loss in each block of `grid_size` models; 0 without losses."""
        return self.losses.reshape(len(self.losses), -1, grid_size).argmin(axis=2)


@dataclass(frozen=True, kw_only=True)
class NestedEvaluation(LeaveOutSettings):
    """A leave-one-out evaluation that can select γ by the same procedure within each target's sources."""

    select: str

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("evaluation.select", self.select, ("none", "mean", "worst"))

    def select_gamma(
        self,
        problem: Problem,
        models: Sequence[Model],
        folds: Sequence[Fold],
        level: str,
        *,
        allows_single_source: bool,
        predicts_outer: bool = False,
    ) -> Plan[GammaSelection]:
        """With `predicts_outer`, `folds` are predicted in the same stage, where they can share fits."""
        table, outer = problem.table, folds if predicts_outer else []
        inner = [self._build_inner_folds(table, fold, level) for fold in folds]
        for fold, inner_folds in zip(folds, inner, strict=True):
            if not (inner_folds or allows_single_source):
                raise InputError(
                    f"evaluation.select={self.select} cannot select γ for {fold.name}: "
                    "its sources are a single environment. "
                    "Set gamma explicitly, with evaluation.select=none."
                )
        outputs = iter((yield from predict_folds(problem, models, [*outer, *chain(*inner)])))
        outer_outputs, losses = [next(outputs) for _ in outer], np.full((len(folds), len(models)), np.nan)
        for index, inner_folds in enumerate(inner):
            if inner_folds:
                losses[index] = self._compute_nested_loss(table, [next(outputs) for _ in inner_folds])
        return GammaSelection(losses, list(map(len, inner)), outer_outputs)

    def select_export_gamma(
        self, problem: Problem, variants: Mapping[float, Model], stays: BoolArray
    ) -> Plan[tuple[float, str] | None]:
        if self.select == "none":
            return None
        fold = Fold("the exported model", stays, np.zeros_like(stays))
        level, models = self.build_targets(problem.table).level, list(variants.values())
        selection = yield from self.select_gamma(problem, models, [fold], level, allows_single_source=True)
        if not (count := selection.inner_fold_counts[0]):
            return None
        reason = f"it has the least {self.select} loss when each of the {count} sources is left out in turn"
        return list(variants)[selection.losses[0].argmin()], reason

    def _build_inner_folds(self, table: TaskTable, outer: Fold, level: str) -> list[Fold]:
        """A single source site is split into its environments. A single environment gives no folds."""
        stays, sources = table.stays, outer.train & find_labelled_stays(table)
        level = level if stays[level][sources].nunique() > 1 else "environment"
        parts = partition_groups(stays[level], sources, self.max_folds)
        return [
            Fold(f"{name} within {outer.name}", exclude_patients(stays, sources, part), part, inner=True)
            for name, part in parts.items()
            if len(parts) > 1
        ]

    def _compute_nested_loss(self, table: TaskTable, outputs: Sequence[FoldOutput]) -> FloatArray:
        """Each model's mean or worst loss over the omitted sources."""
        metric = get_selection_metric(table.metrics)

        def compute_loss(rows: pd.DataFrame) -> float:
            label, patient = table.label[rows.index], table.patient[rows.index]
            return METRICS[metric].to_loss(
                compute_score(metric, label, rows["prediction"].to_numpy(), patient)
            )

        losses = np.array([[compute_loss(model.rows) for model in output.models] for output in outputs])
        return losses.mean(axis=0) if self.select == "mean" else losses.max(axis=0)
