"""Inputs for the boosting benchmarks: simulated shapes, and the tasks' tables on Challenge 2019."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.case import BenchmarkConfig
from tests.support import create_plugin

ENVIRONMENT_COUNT = 6
_ROWS_PER_PATIENT = 25
_DIAGNOSIS_COUNT = 100
_LEVEL_COUNT = 24


@dataclass(frozen=True)
class BoostingData:
    X: Any
    y: np.ndarray
    anchor: Any
    binary: bool

    def __getitem__(self, selection: Any) -> BoostingData:
        return replace(self, X=self.X[selection], y=self.y[selection], anchor=self.anchor[selection])


@dataclass(frozen=True)
class SimulatedData:
    """The label depends on ten columns and an interaction. Environments shift it and three columns."""

    rows: int
    columns: int
    binary: bool = False
    missing: float = 0.0  # the fraction of the values, in all but the first five columns
    categorical: int = 0  # the last columns
    anchor: str = "environment"  # or patient, or diagnoses
    test_rows: int = 50_000
    coarse: bool = False  # so few distinct values that both libraries find the same bins

    def __call__(self, config: BenchmarkConfig) -> tuple[BoostingData, BoostingData]:
        rng, rows = np.random.default_rng(0), self.rows + self.test_rows
        patient = np.arange(rows) // _ROWS_PER_PATIENT
        environment = rng.integers(ENVIRONMENT_COUNT, size=patient[-1] + 1)[patient]
        shift = np.linspace(-1, 1, ENVIRONMENT_COUNT, dtype=np.float32)[environment]
        X: Any = rng.standard_normal((rows, self.columns), np.float32)
        X[:, :3] += shift[:, None]
        if self.coarse:
            X = np.round(10 * X.clip(-2.5, 2.5)) / 10
        y = X[:, :10] @ np.linspace(1, 0.1, 10, dtype=np.float32) + X[:, 0] * X[:, 1] + shift
        y = y + 2 * rng.standard_normal(rows)
        for column in range(5, self.columns if self.missing else 0):
            X[rng.random(rows, np.float32) < self.missing, column] = np.nan
        if self.categorical:
            X = pd.DataFrame(X, copy=False).add_prefix("x")
            for name in X.columns[-self.categorical :]:
                codes = rng.integers(_LEVEL_COUNT, size=rows)
                y += rng.normal(scale=0.3, size=_LEVEL_COUNT)[codes]
                X[name] = pd.Categorical.from_codes(
                    codes, [f"level{code:02}" for code in range(_LEVEL_COUNT)]
                )

        anchor = patient if self.anchor == "patient" else environment
        if self.anchor == "diagnoses":
            anchor = sparse.csr_array(rng.random((patient[-1] + 1, _DIAGNOSIS_COUNT)) < 0.05, dtype=float)[
                patient
            ]
        all_rows = BoostingData(X, (y > 2).astype(float) if self.binary else y, anchor, self.binary)
        return all_rows[: self.rows], all_rows[self.rows :]


@dataclass(frozen=True)
class ChallengeData:
    """A task's table, with the six units as the anchor. Every tenth patient is held out."""

    task: str
    settings: tuple[tuple[str, Any], ...] = ()

    def __call__(self, config: BenchmarkConfig) -> tuple[BoostingData, BoostingData]:
        from icuboost.cohort.concepts import load_concepts

        dataset = create_plugin("dataset", "physionet2019", path=str(config.data / "challenge-2019"))
        table = create_plugin("task", self.task, **dict(self.settings)).build(dataset.load(load_concepts()))
        environment = pd.factorize(table.get_stay_column("environment"))[0]
        all_rows = BoostingData(table.features, table.label, environment, table.binary)
        held_out = table.patient % 10 == 0
        return all_rows[~held_out], all_rows[held_out]
