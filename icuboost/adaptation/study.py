"""Compare adaptation strategies by nested cross-validation over one site's patients.

A strategy sees the labels of an outer fold's training patients only, and makes all of its choices there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from icuboost.adaptation.samples import FOLD_COUNT, assign_stratified_folds
from icuboost.adaptation.strategy_runner import StrategyRunner
from icuboost.analysis.scores import RANKING_COLUMN
from icuboost.analysis.strategy_spec import StrategySpecs
from icuboost.analysis.verdict import (
    INSUFFICIENT_DATA,
    MIN_VERDICT_PATIENTS,
    SOURCE_ONLY,
    StrategyComparison,
    describe_shortfall,
)
from icuboost.analysis.verdict_curve import build_curve_findings
from icuboost.analysis.verdict_groups import build_subgroup_findings, compare_sites
from icuboost.arrays import FloatArray
from icuboost.cohort.table import TaskTable
from icuboost.evaluation.fold_results import build_results
from icuboost.evaluation.out_of_fold import (
    Fold,
    FoldOutput,
    FoldPrediction,
    find_row_indexes,
    find_test_folds,
)
from icuboost.jobs import Job, Plan
from icuboost.metrics.bootstrap import RESAMPLE_COUNT, compute_score_draws
from icuboost.metrics.definitions import METRICS, get_selection_metric
from icuboost.plugins.capabilities import PredictsSamples, PreservesRanking
from icuboost.plugins.contracts import PatientSample, StrategyResult
from icuboost.results import Findings, Result, Table

# Each point of the learning curve repeats the nested comparison, so the number of points is limited.
_MAX_SIZE_RATIO, _MAX_STEPS, _MIN_STEP_RATIO = 64, 4, 1.4


@dataclass(frozen=True)
class AdaptationStudy:
    """One site's table with one external model's strategies: the shared input of the jobs."""

    table: TaskTable
    runners: Mapping[str, StrategyRunner]
    seed: int
    fingerprint: str

    @property
    def specs(self) -> StrategySpecs:
        return {name: runner.strategy.spec for name, runner in self.runners.items()}

    @cached_property
    def patient_count(self) -> int:
        return len(np.unique(self.table.patient))

    @cached_property
    def folds(self) -> list[Fold]:
        table = self.table
        fold_by_patient = np.full(len(table.stays), -1)  # patients without a label are in no fold
        fold_by_patient[table.patient] = assign_stratified_folds(table, np.arange(len(table)), self.seed)
        fold = fold_by_patient[table.patient_of_stay]
        return [Fold(str(k + 1), (fold >= 0) & (fold != k), fold == k) for k in range(FOLD_COUNT)]

    def draw_sample(self, fold_index: int, size: int) -> PatientSample:
        """Fold `fold_index`, subsampled as if the site had `size` patients. Samples are nested by size."""
        fold, patient = self.folds[fold_index], self.table.patient_of_stay
        candidates = np.random.default_rng([self.seed, fold_index]).permutation(
            np.unique(patient[fold.train])
        )
        sampled = candidates[: round(len(candidates) * size / self.patient_count)]
        return PatientSample(np.isin(patient, sampled), fold.test, self.seed + 1 + fold_index)


@dataclass(frozen=True)
class ComparisonResult:
    comparison: StrategyComparison
    results: dict[str, Result]
    choices: Table


def recommend_strategy(study: AdaptationStudy) -> Plan[tuple[str, Findings]]:
    """The recommendation, and the selected strategy's result with the supporting findings."""
    table = study.table
    if reason := describe_shortfall(table.label, table.patient, table.binary):
        result = _score_source_model(study)
        result.conclusions = [f"{reason} The scores are those of the model as it is, and are very uncertain."]
        return INSUFFICIENT_DATA, result
    compared = yield from compare_strategies(study)
    comparison, selected = compared.comparison, compared.comparison.selected_strategy
    result, external = compared.results[selected], compared.results[SOURCE_ONLY].predictions
    assert result.predictions is not None
    assert external is not None
    findings = comparison.to_findings()
    findings.merge_findings((yield from _compute_learning_curve(study, compared)))
    findings.merge_findings(
        build_subgroup_findings(
            result.predictions, external["prediction"].to_numpy(), comparison.metric, table.binary
        )
    )
    findings.conclusions += compare_sites(result.predictions, external, comparison.metric)
    findings.merge_findings(result)
    findings.tables["option_choices"] = compared.choices
    findings.tables["overview"] = replace(
        result.tables["overview"], title=f"The model ({study.specs[selected].label}) and the baselines"
    )
    return comparison.recommendation, replace(result, **vars(findings))


def compare_strategies(study: AdaptationStudy) -> Plan[ComparisonResult]:
    table, folds = study.table, study.folds
    outcomes = {
        name: by_size[0]
        for name, by_size in (yield from _run_strategies(study, [study.patient_count])).items()
    }
    frames = [_build_out_of_fold_frame(study, strategy_name, outcomes) for strategy_name in outcomes]
    outputs = [_build_fold_output(table, fold, frames) for fold in folds]
    results = dict(zip(outcomes, build_results(table, folds, outputs), strict=True))
    comparison = StrategyComparison(
        {name: result.draws for name, result in results.items()},
        get_selection_metric(table.metrics),
        study.specs,
    )
    rows = [
        {"option": name, "fold": fold.name, "setting": setting, "chosen": value}
        for name, fold_results in outcomes.items()
        for fold, outcome in zip(folds, fold_results, strict=True)
        for setting, value in outcome.settings.items()
    ]
    return ComparisonResult(
        comparison, results, Table("What each option chose in each training fold", pd.DataFrame(rows))
    )


def _compute_learning_curve(study: AdaptationStudy, compared: ComparisonResult) -> Plan[Findings]:
    """Every size is scored on all patients, so the points are paired with each other and with the verdict."""
    table, metric = study.table, compared.comparison.metric
    min_size = max(MIN_VERDICT_PATIENTS, study.patient_count / _MAX_SIZE_RATIO)
    step_count = min(_MAX_STEPS, int(np.log(study.patient_count / min_size) / np.log(_MIN_STEP_RATIO)))
    sizes = np.round(np.geomspace(study.patient_count, min_size, step_count + 1))[::-1].astype(int)
    outcomes = yield from _run_strategies(study, sizes[:-1].tolist())
    losses = {}
    for name, result in compared.results.items():
        assert result.predictions is not None
        subsample_predictions = [
            _pool_predictions(study, fold_results) for fold_results in outcomes.get(name, ())
        ]
        predictions = np.array([*subsample_predictions, result.predictions["prediction"]])
        is_complete = ~np.isnan(predictions).any(axis=1)
        losses[name] = np.full((len(sizes), 1 + RESAMPLE_COUNT), np.nan)
        scored = [(metric, prediction) for prediction in predictions[is_complete]]
        losses[name][is_complete] = METRICS[metric].to_loss(1) * compute_score_draws(
            scored, table.label, table.patient
        )
    return build_curve_findings(compared.comparison, sizes, losses)


def _score_source_model(study: AdaptationStudy) -> Result:
    """The source model's scores, for a site with too few patients to fit a strategy."""
    all_stays = np.ones(len(study.table.stays), dtype=bool)
    fold = Fold("all", all_stays, all_stays)
    (outcome,) = study.runners[SOURCE_ONLY].predict_samples(
        study.table, [PatientSample(~all_stays, all_stays, study.seed)], 1
    )
    output = _build_fold_output(study.table, fold, [pd.DataFrame({"prediction": outcome.prediction})])
    (result,) = build_results(study.table, [fold], [output])
    result.notes.append("The constant baseline is taken from these same patients, which flatters it.")
    return result


def predict_samples(
    study: AdaptationStudy, strategy_name: str, fold_size_pairs: Sequence[tuple[int, int]], *, threads: int
) -> list[StrategyResult]:
    return study.runners[strategy_name].predict_samples(
        study.table, [study.draw_sample(fold_index, size) for fold_index, size in fold_size_pairs], threads
    )


def _run_strategies(
    study: AdaptationStudy, sizes: Sequence[int]
) -> Plan[dict[str, list[list[StrategyResult]]]]:
    """Results by strategy, size and fold. One job per sample, or per strategy for `PredictsSamples`."""
    fold_size_pairs = [(fold_index, size) for size in sizes for fold_index in range(FOLD_COUNT)]
    batches = [
        (name, tuple(batch))
        for name, runner in study.runners.items()
        for batch in (
            [fold_size_pairs]
            if isinstance(runner.strategy, PredictsSamples)
            else [[pair] for pair in fold_size_pairs]
        )
        if batch
    ]
    outputs = yield [
        Job(predict_samples, study, batch, max(size for _, size in batch[1])) for batch in batches
    ]
    results_by_strategy: dict[str, list[StrategyResult]] = {}
    for (name, _), output in zip(batches, outputs, strict=True):
        results_by_strategy.setdefault(name, []).extend(output)
    return {
        name: [results[start : start + FOLD_COUNT] for start in range(0, len(results), FOLD_COUNT)]
        for name, results in results_by_strategy.items()
    }


def _build_out_of_fold_frame(
    study: AdaptationStudy, strategy_name: str, outcomes: Mapping[str, Sequence[StrategyResult]]
) -> pd.DataFrame:
    """A strategy's out-of-fold predictions for all rows, and for a binary label their ranking.

    Each fold's model has its own intercept, which is lowest where most events were held out. Pooled
    predictions would therefore understate AUPRC and AUROC, even those of intercept recalibration.
    """
    frame = pd.DataFrame({"prediction": _pool_predictions(study, outcomes[strategy_name])})
    if not study.table.binary or strategy_name == SOURCE_ONLY:
        return frame
    strategy = study.runners[strategy_name].strategy
    if isinstance(strategy, PreservesRanking) and all(
        strategy.preserves_ranking(outcome.settings) for outcome in outcomes[strategy_name]
    ):
        frame[RANKING_COLUMN] = _pool_predictions(study, outcomes[SOURCE_ONLY])
    else:
        fold = find_test_folds(study.folds)[study.table.rows.stay]
        frame[RANKING_COLUMN] = (frame["prediction"].groupby(fold).rank() - 0.5) / np.bincount(fold)[fold]
    return frame


def _build_fold_output(table: TaskTable, fold: Fold, frames: Sequence[pd.DataFrame]) -> FoldOutput:
    predicted = [FoldPrediction(frame.loc[find_row_indexes(table, fold.test)], None, {}) for frame in frames]
    if not all(np.isfinite(output.rows["prediction"].to_numpy(np.float64)).all() for output in predicted):
        raise RuntimeError(f"A strategy returned non-finite predictions in fold {fold.name}.")
    constant = METRICS[table.metrics[0]].constant(table.label[fold.train[table.rows.stay]])
    return FoldOutput(predicted, float(constant))


def _pool_predictions(study: AdaptationStudy, fold_results: Sequence[StrategyResult]) -> FloatArray:
    """Each row's out-of-fold prediction; NaN in a fold whose sample was skipped."""
    pooled = np.full(len(study.table), np.nan)
    for fold, outcome in zip(study.folds, fold_results, strict=True):
        if outcome.prediction is not None:
            pooled[find_row_indexes(study.table, fold.test)] = outcome.prediction
    return pooled
