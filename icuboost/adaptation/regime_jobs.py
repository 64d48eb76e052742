"""The two kinds of job in a regime study: fit the external models, and score a strategy on samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icuboost.adaptation.strategy_runner import StrategyRunner
from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.table import TaskTable
from icuboost.evaluation.out_of_fold import Fold, FoldOutput, fit_predict_fold
from icuboost.metrics.bootstrap import compute_score_draws
from icuboost.plugins.capabilities import fit_path_models
from icuboost.plugins.contracts import Fitted, Model, PatientSample, Problem, SelectedSettings, Training

RESAMPLE_COUNT = 400  # each resample repeats the smoothing of every seed's curve


@dataclass(frozen=True)
class AdaptationInput:
    """One strategy at one target: the shared input of its jobs."""

    table: TaskTable  # the target's stays only
    test: BoolArray
    runner: StrategyRunner
    fingerprint: str


@dataclass(frozen=True)
class ScoredSample:
    """Holds scores instead of predictions, so its size is independent of the row count."""

    seed: int
    patients: int
    draws: FloatArray  # (metrics, 1 + RESAMPLE_COUNT); NaN if skipped
    settings: SelectedSettings
    skipped: str | None


@dataclass(frozen=True)
class _PrefitModel:
    fitted: Fitted

    def fit(self, training: Training) -> Fitted:
        return self.fitted


def fit_sources(
    problem: Problem, models: Sequence[Model], train: BoolArray, tests: Sequence[BoolArray], *, threads: int
) -> list[tuple[list[Fitted], FoldOutput]]:
    """For each target with these sources: the external models, and their predictions for its test stays."""
    fitted = fit_path_models(problem.build_training(train, threads), models)
    prefit_models = [_PrefitModel(model) for model in fitted]
    return [
        (fitted, fit_predict_fold(problem, prefit_models, Fold("", train, test), threads=threads))
        for test in tests
    ]


def score_samples(
    shared: AdaptationInput, study_seed: int, seeds: Sequence[int], sizes: Sequence[int], *, threads: int
) -> list[ScoredSample]:
    table = shared.table
    seed_size_pairs = [(seed, size) for seed in seeds for size in sizes]
    ranks_by_seed = {seed: sample_patient_ranks(table, shared.test, study_seed, seed) for seed in seeds}
    samples = [
        PatientSample(ranks_by_seed[seed] < size, shared.test, study_seed + seed)
        for seed, size in seed_size_pairs
    ]
    results = shared.runner.predict_samples(table, samples, threads)
    predictions = [result.prediction for result in results if result.prediction is not None]
    draws = iter(bootstrap_test_scores(table, shared.test, predictions) if predictions else ())
    nan_draws = np.full((len(table.metrics), 1 + RESAMPLE_COUNT), np.nan)
    return [
        ScoredSample(
            seed, size, nan_draws if result.skipped else next(draws), result.settings, result.skipped
        )
        for (seed, size), result in zip(seed_size_pairs, results, strict=True)
    ]


def sample_patient_ranks(table: TaskTable, test: BoolArray, study_seed: int, seed: int) -> IntArray:
    """Each stay's rank in a permutation of the training patients. A sample of size n has ranks < n."""
    patients = np.unique(table.patient_of_stay[~test])
    rank = np.full(len(table.stays), len(table.stays))
    rank[patients] = np.random.default_rng([study_seed, seed]).permutation(len(patients))
    return rank[table.patient_of_stay]


def bootstrap_test_scores(table: TaskTable, test: BoolArray, predictions: Sequence[FloatArray]) -> FloatArray:
    """(predictions, metrics, draws). The resamples are the same in every call, so all draws are paired."""
    rows = test[table.rows.stay]
    label, patient = table.label[rows], table.patient[rows]
    return np.array(
        [
            compute_score_draws(
                [(metric, prediction) for metric in table.metrics], label, patient, RESAMPLE_COUNT
            )
            for prediction in predictions
        ]
    )
