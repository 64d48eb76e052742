"""The study of one source model at one target: builds its jobs and collects their outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.adaptation.regime_jobs import (
    AdaptationInput,
    ScoredSample,
    bootstrap_test_scores,
    score_samples,
)
from icuboost.adaptation.strategy_runner import StrategyRunner
from icuboost.analysis.regime_findings import TargetScores
from icuboost.arrays import BoolArray, FloatArray
from icuboost.cohort.table import TaskTable
from icuboost.jobs import Job, hash_settings

# A job applies each source model to the target's rows once for all of its seeds. Its size is limited,
# because an interrupted job is not cached.
_MAX_SEEDS_PER_JOB, _ROWS_PER_JOB = 4, 300_000
_OVERHEAD_ROWS = 1_000  # the fixed cost of a sample, in rows

SamplesByStrategy = Mapping[str, Sequence[ScoredSample]]


@dataclass(frozen=True)
class RegimeTarget:
    """The data of one target site."""

    name: str
    table: TaskTable  # compacted to the target's stays
    test: BoolArray
    sizes: tuple[int, ...]
    insufficient_reason: str | None  # why its test patients cannot support a crossing
    fingerprint: str


@dataclass(frozen=True)
class TargetStudy:
    site: RegimeTarget
    runners: Mapping[str, StrategyRunner]
    predictions: Mapping[float, FloatArray]  # of the sources by γ, for the test rows
    gamma: float  # of the source-only model
    source_fingerprint: str  # a hash of the source models' training stays and settings

    def build_jobs(self, study_seed: int, seeds: int) -> dict[str, list[Job]]:
        site = self.site
        row_cost = sum(site.sizes) * len(site.table) / len(site.table.stays) + _OVERHEAD_ROWS * len(
            site.sizes
        )
        seeds_per_job = int(np.clip(_ROWS_PER_JOB // max(row_cost, 1), 1, _MAX_SEEDS_PER_JOB))
        seed_batches = [
            tuple(range(seeds))[start : start + seeds_per_job] for start in range(0, seeds, seeds_per_job)
        ]
        jobs_by_strategy = {}
        for name, runner in self.runners.items():
            spec = runner.strategy.spec
            if spec.family == "reference":  # `predictions` has its results
                continue
            source_key = runner.source if spec.family == "local" else (self.source_fingerprint, self.gamma)
            fingerprint = hash_settings(site.fingerprint, name, runner.strategy, source_key)
            shared, cost = AdaptationInput(site.table, site.test, runner, fingerprint), row_cost * spec.cost
            jobs_by_strategy[name] = [
                Job(score_samples, shared, (study_seed, seed_batch, site.sizes), cost * len(seed_batch))
                for seed_batch in seed_batches
            ]
        return jobs_by_strategy

    def collect_scores(self, scored: SamplesByStrategy, seeds: int, metric: str) -> TargetScores:
        site, metric_index = self.site, self.site.table.metrics.index(metric)
        sources = bootstrap_test_scores(site.table, site.test, list(self.predictions.values()))[
            :, metric_index
        ]
        shape = seeds, len(site.sizes), sources.shape[1]
        strategies = {
            name: np.reshape([sample.draws[metric_index] for sample in samples], shape)
            for name, samples in scored.items()
        }
        by_gamma = dict(zip(self.predictions, sources, strict=True))
        specs = {name: runner.strategy.spec for name, runner in self.runners.items()}
        return TargetScores(
            site.name, np.array(site.sizes), by_gamma, self.gamma, strategies, specs, site.insufficient_reason
        )

    def build_sample_rows(self, scored: SamplesByStrategy) -> Iterator[dict[str, object]]:
        for name, samples in scored.items():
            for sample in samples:
                identifiers = {
                    "target": self.site.name,
                    "strategy": name,
                    "seed": sample.seed,
                    "patients": sample.patients,
                }
                scores = dict(zip(self.site.table.metrics, sample.draws[:, 0], strict=True))
                row = identifiers | scores | {"skipped": sample.skipped}
                yield row | {key: value for key, value in sample.settings.items() if key not in row}


def count_skipped_samples(samples: pd.DataFrame) -> pd.DataFrame:
    """The number of seeds whose sample was skipped, by target, size and reason."""
    skipped = samples.dropna(subset="skipped").groupby(["target", "patients", "skipped"])["seed"].nunique()
    return skipped.reset_index().rename(columns={"skipped": "reason", "seed": "seeds"})
