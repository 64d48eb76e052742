"""Leave one environment out, with γ optionally chosen by the same procedure within the sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.analysis.gamma_curve import build_gamma_findings
from icuboost.arrays import BoolArray, FloatArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require
from icuboost.evaluation.fold_results import build_results
from icuboost.evaluation.nested import NestedEvaluation
from icuboost.evaluation.out_of_fold import Fold, predict_folds
from icuboost.evaluation.splits import compute_test_mask
from icuboost.jobs import Plan
from icuboost.metrics.definitions import METRICS, get_selection_metric
from icuboost.plugins.capabilities import HasGamma, replace_settings
from icuboost.plugins.contracts import Model, Problem
from icuboost.results import Result, Table


@dataclass(frozen=True, kw_only=True)
class Loeo(NestedEvaluation):
    test_fraction: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        fraction = self.test_fraction
        require(fraction is None or 0 < fraction < 1, "evaluation.test_fraction", fraction, "between 0 and 1")

    @property
    def selects_gamma(self) -> bool:
        return self.select != "none"

    def get_gamma_grid(self, model: HasGamma) -> Sequence[float]:
        return model.gamma_grid

    def evaluate(self, problem: Problem, models: Sequence[Model]) -> Plan[list[Result]]:
        table = problem.table
        trained, scored = self._split_stays(table)
        targets = self.build_targets(table).filter_by_test_stays(scored)
        folds = [
            Fold(target.name, target.sources & trained, target.stays & scored) for target in targets.splits
        ]
        notes = list(targets.notes)
        if self.test_fraction is not None:
            notes.append(
                f"{self.test_fraction:.0%} of the patients are scored, and only the rest trained on."
            )
        if self.select == "none":
            outputs = yield from predict_folds(problem, models, folds)
            results = build_results(table, folds, outputs, targets.level)
        else:
            results = yield from self._evaluate_with_selection(problem, models, folds, targets.level)
        for result in results:
            result.notes += notes
        return results

    def training_stays(self, table: TaskTable) -> BoolArray:
        return super().training_stays(table) & self._split_stays(table)[0]

    def _split_stays(self, table: TaskTable) -> tuple[BoolArray, BoolArray]:
        if self.test_fraction is None:
            all_stays = np.ones(len(table.stays), dtype=bool)
            return all_stays, all_stays
        test = compute_test_mask(table.stays["patient_id"], self.test_fraction)
        return ~test, test

    def _evaluate_with_selection(
        self, problem: Problem, models: Sequence[Model], folds: list[Fold], level: str
    ) -> Plan[list[Result]]:
        """Add the nested losses to each result. If γ is unset, also select it per target from the grid."""
        table, first = problem.table, models[0]
        if not isinstance(first, HasGamma):
            raise InputError(
                f"evaluation.select={self.select} requires a model with gamma. Set evaluation.select=none."
            )
        grid = first.gamma_grid if first.gamma is None else ()
        if grid and problem.anchor.build(table) is None:
            raise InputError(
                "evaluation.select chooses γ, which needs an anchor, such as anchor=environment."
            )
        variants = [replace_settings(model, gamma=gamma) for model in models for gamma in grid] or list(
            models
        )
        selection = yield from self.select_gamma(
            problem, variants, folds, level, allows_single_source=False, predicts_outer=True
        )
        outer = selection.outer_outputs
        results = build_results(table, folds, outer, level)
        for result, loss in zip(results, selection.losses.T, strict=True):
            result.tables["nested"] = self._build_nested_table(table, folds, level, loss)
        if not grid:
            return results
        paths = [slice(start, start + len(grid)) for start in range(0, len(variants), len(grid))]
        selected_outputs = [
            replace(
                output,
                models=[output.models[path][index] for path, index in zip(paths, indices, strict=True)],
            )
            for output, indices in zip(outer, selection.get_best_indices(len(grid)), strict=True)
        ]
        selected = build_results(table, folds, selected_outputs, level)
        for result, path in zip(selected, paths, strict=True):
            result.merge_findings(build_gamma_findings({"": dict(zip(grid, results[path], strict=True))}))
        return selected

    def _build_nested_table(
        self, table: TaskTable, folds: list[Fold], level: str, losses: FloatArray
    ) -> Table:
        rows = [
            {"group": group, "loss": loss}
            for fold, loss in zip(folds, losses, strict=True)
            for group in table.stays[level][fold.test].unique()
        ]
        title = METRICS[get_selection_metric(table.metrics)].title
        return Table(f"The {self.select} {title} over each target's omitted sources", pd.DataFrame(rows))
