"""The contract of an evaluation. Above all, no patient may be both trained on and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray
from icuboost.plugins.contracts import Evaluation, Problem, Training
from icuboost.results import Result
from icuboost.testing.rules import assert_rule, compute_digest, enforce_contract, round_trip_pickle

_PATIENT_COLUMN, _LABEL_COLUMN = "probe__patient", "probe__label"


@dataclass(frozen=True)
class LeakageProbe:
    """An uninformative model that, with `memorises`, is exact on the patients in its training data."""

    memorises: bool

    path_settings: ClassVar[tuple[str, ...]] = ("memorises",)

    def fit(self, training: Training) -> _FittedProbe:
        seen_patients = [
            table.features[_PATIENT_COLUMN]
            for table in (training.table, training.watched)
            if table is not None
        ]
        return _FittedProbe(np.unique(np.concatenate(seen_patients)) if self.memorises else np.empty(0))

    def fit_path(self, training: Training, variants: Sequence[LeakageProbe]) -> list[_FittedProbe]:
        return [variant.fit(training) for variant in variants]


@dataclass(frozen=True)
class _FittedProbe:
    patients: FloatArray

    def predict(self, X: pd.DataFrame) -> FloatArray:
        return np.where(
            X[_PATIENT_COLUMN].isin(self.patients), X[_LABEL_COLUMN], 0.5 + 0.4 * np.sin(X[_PATIENT_COLUMN])
        )

    def predict_proba(self, X: pd.DataFrame) -> FloatArray:
        probability = self.predict(X).clip(0.01, 0.99)
        return np.column_stack([1 - probability, probability])


def check_evaluation(evaluation: Evaluation, problem: Problem) -> None:
    table = problem.table
    features = table.features.assign(
        **{_PATIENT_COLUMN: table.patient.astype(np.float64), _LABEL_COLUMN: table.label}
    )
    problem = replace(problem, table=replace(table, features=features, warm_up=None, optimistic=False))
    models = [LeakageProbe(memorises=False), LeakageProbe(memorises=True)]
    with enforce_contract(evaluation, Evaluation, table=problem.table):
        baseline, memorising = _run_evaluation(evaluation, problem, models, threads=1)
        repeated, _ = _run_evaluation(evaluation, problem, models, threads=2)
        assert_rule(
            compute_digest(_get_scores(repeated)) == compute_digest(_get_scores(baseline))
            and _get_metrics(repeated).equals(_get_metrics(baseline)),
            "Evaluating twice, with other threads, must give the same results. Use problem.seed.",
        )
        assert_rule(
            compute_digest(_get_scores(memorising)) == compute_digest(_get_scores(baseline)),
            "No patient may be both trained on and scored: memorising training patients improved a score.",
        )


def _run_evaluation(
    evaluation: Evaluation, problem: Problem, models: list[LeakageProbe], threads: int
) -> list[Result]:
    plan = evaluation.evaluate(problem, models)
    assert_rule(hasattr(plan, "send"), "evaluate must be a generator that yields lists of jobs.")
    outputs: Any = None
    while True:
        try:
            jobs = plan.send(outputs)
        except StopIteration as stop:
            results = stop.value
            break
        outputs = []
        for job in jobs:
            function, arguments = round_trip_pickle(
                (job.function, job.arguments), "A job's function and arguments"
            )
            outputs.append(
                round_trip_pickle(function(job.shared, *arguments, threads=threads), "A job's output")
            )
    has_one_result_per_model = isinstance(results, list) and [
        isinstance(result, Result) for result in results
    ] == [True] * len(models)
    assert_rule(has_one_result_per_model, "evaluate must return one Result for each model.")
    assert_rule(results[0].headline in results[0].metrics, "A result's headline must be one of its metrics.")
    return results


def _get_scores(result: Result) -> tuple[float, FloatArray | None]:
    """Return the primary metric and predictions. Others, such as alarm thresholds, may use training rows."""
    predictions = None if result.predictions is None else result.predictions["prediction"].to_numpy()
    return float(result.metrics[result.headline]), predictions


def _get_metrics(result: Result) -> pd.Series:
    return pd.Series(result.metrics)
