"""Learning curves of every adaptation strategy at each held-out target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import joblib
import numpy as np
import pandas as pd

from icuboost.adaptation.regime_jobs import fit_sources
from icuboost.adaptation.regime_target import (
    RegimeTarget,
    SamplesByStrategy,
    TargetStudy,
    count_skipped_samples,
)
from icuboost.adaptation.samples import compact_table
from icuboost.adaptation.strategy_runner import build_runners, describe_inapplicable
from icuboost.analysis.regime_findings import build_regime_findings
from icuboost.analysis.sample_size import check_sample_size
from icuboost.arrays import BoolArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import format_list, require, require_choice
from icuboost.evaluation.fold_results import build_results
from icuboost.evaluation.nested import NestedEvaluation
from icuboost.evaluation.out_of_fold import Fold, FoldOutput
from icuboost.evaluation.splits import compute_test_mask
from icuboost.evaluation.targets import TargetSplit
from icuboost.jobs import Job, Plan, hash_settings
from icuboost.plugins.capabilities import HasGamma, PreservesRanking, replace_settings
from icuboost.plugins.contracts import Fitted, Model, Problem, SourceModel, Strategy
from icuboost.results import Findings, Result, Table

_MAX_SEEDS = 1_000

GammaVariants = dict[float, Model]  # one model's variants, by γ


@dataclass(frozen=True, kw_only=True)
class Regime(NestedEvaluation):
    test_fraction: float
    seeds: int
    patients: list[int]
    metric: str | None
    min_test_patients: int
    min_test_events: int
    strategies: dict[str, Any] = field(default_factory=dict)  # the plugins of `strategy.names`

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.test_fraction < 1, "evaluation.test_fraction", self.test_fraction, "between 0 and 1")
        require(1 <= self.seeds <= _MAX_SEEDS, "evaluation.seeds", self.seeds, f"between 1 and {_MAX_SEEDS}")
        is_increasing = len(self.patients) >= 2 and all(a < b for a, b in pairwise([0, *self.patients]))
        require(
            is_increasing,
            "evaluation.patients",
            self.patients,
            "two or more positive counts in increasing order",
        )
        for name in ("min_test_patients", "min_test_events"):
            require(getattr(self, name) >= 1, f"evaluation.{name}", getattr(self, name), "at least 1")

    @property
    def selects_gamma(self) -> bool:
        """Even with select=none, since refitting selects γ on the local sample."""
        return True

    def get_gamma_grid(self, model: HasGamma) -> Sequence[float]:
        return model.refit_gamma_grid

    def evaluate(self, problem: Problem, models: Sequence[Model]) -> Plan[list[Result]]:
        table = problem.table
        require_choice("evaluation.metric", self.metric or table.metrics[0], table.metrics)
        test = compute_test_mask(table.stays["patient_id"], self.test_fraction)
        targets = self.build_targets(table).filter_by_test_stays(test)
        folds = [Fold(target.name, target.sources, target.stays & test) for target in targets.splits]
        sites = [self._build_target(problem, target, test) for target in targets.splits]
        families = _build_gamma_variants(problem, models)
        variants = [variant for family in families for variant in family.values()]

        sources = yield from _fit_source_models(problem, variants, folds)
        gamma_indices, notes = yield from self._select_source_gammas(
            problem, variants, folds, targets.level, len(models)
        )
        studies = [
            [
                _build_study(*target_inputs, family, family_index, self.strategies)
                for target_inputs in zip(sites, folds, sources, gamma_indices, strict=True)
            ]
            for family_index, family in enumerate(families)
        ]
        samples = yield from self._score_samples(studies, problem.seed)

        selected_outputs = [
            replace(
                output,
                models=[output.models[k * len(families[0]) + index] for k, index in enumerate(indices)],
            )
            for (_, output), indices in zip(sources, gamma_indices, strict=True)
        ]
        results = build_results(table, folds, selected_outputs, targets.level)
        for result, model_studies, model_samples in zip(results, studies, samples, strict=True):
            result.merge_findings(
                self._build_findings(model_studies, model_samples, self.metric or table.metrics[0])
            )
            result.notes += [*targets.notes, *notes]
        return results

    def _build_target(self, problem: Problem, target: TargetSplit, test: BoolArray) -> RegimeTarget:
        table, test = compact_table(problem.table, target.stays), test[target.stays]
        available = len(np.unique(table.patient_of_stay[~test]))
        sizes = tuple(size for size in self.patients if size <= available)
        fingerprint = joblib.hash((problem.fingerprint, target.stays, test))
        return RegimeTarget(
            target.name, table, test, sizes, self._check_test_size(table, test[table.rows.stay]), fingerprint
        )

    def _check_test_size(self, table: TaskTable, rows: BoolArray) -> str | None:
        minimums = self.min_test_patients, self.min_test_events
        match check_sample_size(table.label[rows], table.patient[rows], table.binary, *minimums):
            case [(None, count, minimum), *_]:
                return f"it has {count} of the {minimum} test patients that are needed"
            case [(label, count, minimum), *_]:
                class_description = "an event" if label else "a row without an event"
                return f"{count} of its test patients have {class_description}, and {minimum} are needed"
        return None

    def _select_source_gammas(
        self, problem: Problem, variants: list[Model], folds: list[Fold], level: str, family_count: int
    ) -> Plan[tuple[np.ndarray, list[str]]]:
        """The source-only model's index in each family, (targets, families), selected on the sources."""
        if len(variants) == family_count or self.select == "none":
            return np.zeros((len(folds), family_count), dtype=int), []
        selection = yield from self.select_gamma(problem, variants, folds, level, allows_single_source=True)
        single_source_names = [
            fold.name for fold, count in zip(folds, selection.inner_fold_counts, strict=True) if not count
        ]
        target_names = format_list(single_source_names)
        note = f"The source-only γ is 1 where a single source environment leaves no choice: {target_names}."
        return selection.get_best_indices(len(variants) // family_count), [
            note
        ] if single_source_names else []

    def _score_samples(
        self, studies: list[list[TargetStudy]], seed: int
    ) -> Plan[list[list[SamplesByStrategy]]]:
        jobs = [[study.build_jobs(seed, self.seeds) for study in model_studies] for model_studies in studies]
        outputs = iter(
            (
                yield [
                    job
                    for model_jobs in jobs
                    for by_strategy in model_jobs
                    for strategy_jobs in by_strategy.values()
                    for job in strategy_jobs
                ]
            )
        )
        return [
            [
                {
                    name: [sample for _ in strategy_jobs for sample in next(outputs)]
                    for name, strategy_jobs in by_strategy.items()
                }
                for by_strategy in model_jobs
            ]
            for model_jobs in jobs
        ]

    def _build_findings(
        self, studies: list[TargetStudy], scored: list[SamplesByStrategy], metric: str
    ) -> Findings:
        pairs = list(zip(studies, scored, strict=True))
        findings = build_regime_findings(
            [study.collect_scores(by_strategy, self.seeds, metric) for study, by_strategy in pairs], metric
        )
        findings.notes.append(
            f"Scores are the unchanged external model's, on {self.test_fraction:.0%} of the patients."
        )
        if metric in ("auprc", "auroc") and any(
            isinstance(s, PreservesRanking) for s in self.strategies.values()
        ):
            findings.notes.append(
                "Recalibration keeps the order of the predictions unless its slope is 0, so its curves lie "
                "on the external model's. evaluation.metric=log_loss shows what it gains."
            )
        findings.notes += describe_inapplicable(self.strategies, studies[0].runners)
        samples = pd.DataFrame(
            [row for study, by_strategy in pairs for row in study.build_sample_rows(by_strategy)]
        )
        if len(samples):
            findings.tables["regime_samples"] = Table("Each sample's test scores and choices", samples)
            skipped = count_skipped_samples(samples)
            title = f"Samples that could not be learnt from, of {self.seeds} seeds"
            findings.tables["regime_skipped"] = Table(title, skipped, in_terminal=len(skipped) > 0)
        return findings


def _build_gamma_variants(problem: Problem, models: Sequence[Model]) -> list[GammaVariants]:
    """With γ unset, a model expands to its refit grid, which begins at 1."""
    first = models[0]
    if (
        isinstance(first, HasGamma)
        and first.gamma is None
        and problem.anchor.build(problem.table) is not None
    ):
        return [
            {gamma: replace_settings(model, gamma=gamma) for gamma in first.refit_gamma_grid}
            for model in models
        ]
    gammas = [model.gamma if isinstance(model, HasGamma) else None for model in models]
    return [{1.0 if gamma is None else gamma: model} for model, gamma in zip(models, gammas, strict=True)]


def _fit_source_models(
    problem: Problem, variants: list[Model], folds: list[Fold]
) -> Plan[list[tuple[list[Fitted], FoldOutput]]]:
    """Targets with the same sources share their models."""
    folds_by_sources: dict[bytes, list[Fold]] = {}
    for fold in folds:
        folds_by_sources.setdefault(fold.train.tobytes(), []).append(fold)
    outputs = yield [
        Job(
            fit_sources,
            problem,
            (tuple(variants), group[0].train, tuple(fold.test for fold in group)),
            len(variants) * int(group[0].train[problem.table.rows.stay].sum()),
        )
        for group in folds_by_sources.values()
    ]
    output_iterators = {key: iter(output) for key, output in zip(folds_by_sources, outputs, strict=True)}
    return [next(output_iterators[fold.train.tobytes()]) for fold in folds]


def _build_study(
    site: RegimeTarget,
    fold: Fold,
    sources: tuple[list[Fitted], FoldOutput],
    gamma_indices: np.ndarray,
    family: GammaVariants,
    family_index: int,
    strategies: Mapping[str, Strategy],
) -> TargetStudy:
    """`sources` and `gamma_indices` cover all families; `family_index` is the index of `family`."""
    family_slice = slice(family_index * len(family), (family_index + 1) * len(family))
    fitted, output = sources
    predictions = [predicted.rows["prediction"].to_numpy() for predicted in output.models[family_slice]]
    gamma = list(family)[gamma_indices[family_index]]
    source = SourceModel(
        dict(zip(family, fitted[family_slice], strict=True)), gamma, family[gamma], site.table.binary
    )
    by_gamma = dict(zip(family, predictions, strict=True))
    return TargetStudy(
        site, build_runners(strategies, source), by_gamma, gamma, hash_settings(fold.train, family)
    )
