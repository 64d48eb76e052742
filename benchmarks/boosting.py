"""Anchor boosting against the `anchorboosting` package, with the paper's settings on both sides."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.boosting_data import ENVIRONMENT_COUNT, BoostingData, ChallengeData, SimulatedData
from benchmarks.case import BenchmarkConfig, BenchmarkResult, Case, time_call

DataLoader = Callable[[BenchmarkConfig], tuple[BoostingData, BoostingData]]

GAMMA = 4.0
SWEEP_GAMMAS = [2 ** (power / 2) for power in range(9)]
REFIT_GAMMAS = [1.0, 2.0, 4.0, 8.0, 16.0]
DECAY_RATES = [1.0, 0.8, 0.6, 0.4, 0.2, 0.0]
FOLD_COUNT = 5


@dataclass(frozen=True)
class IcuboostAdapter:
    threads: int

    def prepare_data(self, rows: BoostingData) -> BoostingData:
        return rows

    def fit(self, rows: BoostingData, gammas: Sequence[float], trees: int, depth: int = 3) -> list[Any]:
        from icuboost import AnchorBoostingClassifier, AnchorBoostingRegressor

        booster = AnchorBoostingClassifier if rows.binary else AnchorBoostingRegressor
        model = booster(n_estimators=trees, max_depth=depth, min_split_gain=0.1, n_jobs=self.threads)
        return model.fit_path(rows.X, rows.y, gammas, rows.anchor)

    def predict(self, model: Any, rows: BoostingData) -> np.ndarray:
        return model.predict_proba(rows.X)[:, 1] if rows.binary else model.predict(rows.X)

    def prepare_refit(self, model: Any) -> Any:
        return model

    def predict_refit_grid(self, model: Any, rows: BoostingData, fold: np.ndarray) -> np.ndarray:
        """Out-of-fold predictions, (decay rates, rows)."""
        predictions, refitter = np.empty((len(DECAY_RATES), len(fold))), model.refitter(rows.X)
        for test in range(FOLD_COUNT):
            parts = np.flatnonzero(fold != test), np.flatnonzero(fold == test)
            predictions[:, fold == test] = refitter.predictions(rows.y, *parts, DECAY_RATES)
        return predictions


@dataclass(frozen=True)
class AnchorboostingAdapter:
    threads: int

    def prepare_data(self, rows: BoostingData) -> BoostingData:
        """The peer takes dense anchors only. Converting them is not timed."""
        anchor = rows.anchor.toarray() if sparse.issparse(rows.anchor) else rows.anchor
        return BoostingData(rows.X, rows.y, anchor, rows.binary)

    def fit(self, rows: BoostingData, gammas: Sequence[float], trees: int, depth: int = 3) -> list[Any]:
        from anchorboosting import AnchorBooster

        settings = {
            "objective": "binary" if rows.binary else "regression",
            "num_boost_round": trees,
            "max_depth": depth,
            "num_leaves": 2**depth,
            "min_gain_to_split": 0.1,
            "num_threads": self.threads,
            "force_col_wise": True,
            "verbosity": -1,
        }
        categorical = list(rows.X.select_dtypes("category")) if isinstance(rows.X, pd.DataFrame) else []
        return [
            AnchorBooster(gamma, **settings).fit(rows.X, rows.y, rows.anchor, categorical or None)
            for gamma in gammas
        ]

    def predict(self, model: Any, rows: BoostingData) -> np.ndarray:
        return model.predict(rows.X, num_threads=self.threads)

    def prepare_refit(self, model: Any) -> Any:
        """The peer's refit overwrites its model, so each needs a copy. Copying is not timed."""
        return [copy.deepcopy(model) for _ in range(FOLD_COUNT * len(DECAY_RATES))]

    def predict_refit_grid(self, copies: Any, rows: BoostingData, fold: np.ndarray) -> np.ndarray:
        predictions = np.empty((len(DECAY_RATES), len(fold)))
        for test in range(FOLD_COUNT):
            train, held_out = rows[fold != test], rows[fold == test]
            for index, rate in enumerate(DECAY_RATES):
                refitted = copies.pop().refit(train.X, train.y, rate)
                predictions[index, fold == test] = self.predict(refitted, held_out)
        return predictions


LibraryAdapter = IcuboostAdapter | AnchorboostingAdapter


def compute_loss(predicted: np.ndarray, rows: BoostingData) -> float:
    """The log loss for events, else the mean squared error."""
    if rows.binary:
        return float(-np.log(np.where(rows.y > 0, predicted, 1 - predicted)).mean())
    return float(((predicted - rows.y) ** 2).mean())


def time_fit(
    library: LibraryAdapter, train: BoostingData, test: BoostingData, trees: int, depth: int = 3
) -> BenchmarkResult:
    seconds, [model] = time_call(lambda: library.fit(train, [GAMMA], trees, depth))
    return BenchmarkResult(seconds, compute_loss(library.predict(model, test), test))


def time_per_tree(
    library: LibraryAdapter, train: BoostingData, test: BoostingData, trees: int
) -> BenchmarkResult:
    """The time that further trees add to a fit of one tree."""
    first, full = time_fit(library, train, test, 1), time_fit(library, train, test, trees + 1)
    return BenchmarkResult((full.seconds - first.seconds) / trees, full.score)


def time_sweep(
    library: LibraryAdapter, train: BoostingData, test: BoostingData, trees: int
) -> BenchmarkResult:
    def compute_losses() -> list[float]:
        held_out_losses = []
        for environment in range(ENVIRONMENT_COUNT):
            left_out = train[train.anchor == environment]
            models = library.fit(train[train.anchor != environment], SWEEP_GAMMAS, trees)
            held_out_losses += [compute_loss(library.predict(model, left_out), left_out) for model in models]
        return held_out_losses

    seconds, held_out_losses = time_call(compute_losses)
    return BenchmarkResult(seconds, float(np.mean(held_out_losses)))


def time_prediction(
    library: LibraryAdapter, train: BoostingData, test: BoostingData, trees: int
) -> BenchmarkResult:
    [model] = library.fit(train, [GAMMA], trees)
    seconds, predicted = time_call(lambda: library.predict(model, test))
    return BenchmarkResult(seconds, compute_loss(predicted, test))


def time_refit_grid(
    library: LibraryAdapter, train: BoostingData, test: BoostingData, trees: int, rows: int
) -> BenchmarkResult:
    models = [library.prepare_refit(model) for model in library.fit(train, REFIT_GAMMAS, trees)]
    target, fold = test[:rows], np.arange(rows) % FOLD_COUNT
    library.predict_refit_grid(library.prepare_refit(library.fit(train, [GAMMA], 2)[0]), target, fold)
    seconds, grids = time_call(lambda: [library.predict_refit_grid(model, target, fold) for model in models])
    return BenchmarkResult(seconds, compute_loss(np.array(grids), target))


def _run_workload(
    adapter_class: type[LibraryAdapter],
    workload: Callable[..., BenchmarkResult],
    load_data: DataLoader,
    config: BenchmarkConfig,
) -> BenchmarkResult:
    library = adapter_class(config.threads)
    train, test = load_data(config)
    train = library.prepare_data(train)
    warm_up_data, _ = SimulatedData(10_000, 10, train.binary, test_rows=0)(config)
    time_fit(library, warm_up_data, warm_up_data, trees=2)  # loads the libraries and the compiled kernels
    # The peer is quickest this way: idle BLAS threads would spin on the cores that LightGBM needs.
    with threadpool_limits(1, "blas"):
        return workload(library, train, test)


def _build_case(
    name: str, title: str, load_data: DataLoader, workload: Callable[..., BenchmarkResult], target: float = 1
) -> Case:
    return Case(
        name=name,
        title=title,
        ours=partial(_run_workload, IcuboostAdapter, workload, load_data),
        peer=partial(_run_workload, AnchorboostingAdapter, workload, load_data),
        peer_name="anchorboosting",
        target=target,
        needs_data=isinstance(load_data, ChallengeData),
    )


def _build_shape_case(name: str, title: str, load_data: DataLoader, trees: int, depth: int = 3) -> Case:
    workload = partial(time_fit, trees=trees, depth=depth)
    return _build_case(name, f"{title}; {trees:,} trees of depth {depth}", load_data, workload)


_DENSE_REGRESSION, _DENSE_BINARY = SimulatedData(1_000_000, 100), SimulatedData(1_000_000, 100, binary=True)
_LACTATE = ChallengeData("lactate")
_SEPSIS = ChallengeData(
    "outcome",
    (
        ("label", "sepsis"),
        ("inputs", ["age", "lact", "map", "sbp", "dbp", "hr", "spo2", "glu", "resp", "temp", "crea", "wbc"]),
    ),
)
# A score on 200 rows is noisy, so both sides should refit the same trees.
_REFIT_DATA = SimulatedData(5000, 100, coarse=True)

CASES = [
    _build_case(
        "regression", "Regression, 1M × 100, per tree", _DENSE_REGRESSION, partial(time_per_tree, trees=80), 5
    ),
    _build_case("probit", "Probit, 1M × 100, per tree", _DENSE_BINARY, partial(time_per_tree, trees=80), 5),
    _build_case(
        "binning", "Binning 1M × 100, and one tree", _DENSE_REGRESSION, partial(time_fit, trees=1), 4
    ),
    _build_case(
        "sepsis", "Challenge 2019 sepsis, probit, per tree", _SEPSIS, partial(time_per_tree, trees=60), 4
    ),
    _build_case("lactate", "Challenge 2019 lactate, 1,000 trees", _LACTATE, partial(time_fit, trees=1000), 4),
    _build_case(
        "sweep",
        "Lactate, nine γ × six left-out units, 1,000 trees",
        _LACTATE,
        partial(time_sweep, trees=1000),
        8,
    ),
    _build_case(
        "predict",
        "Predicting 300k × 100, 1,000 trees",
        SimulatedData(20_000, 100, test_rows=300_000),
        partial(time_prediction, trees=1000),
        15,
    ),
    _build_case(
        "refit_200",
        "Refit grid, 5 γ × 6 decay rates × 5 folds, 200 rows",
        _REFIT_DATA,
        partial(time_refit_grid, trees=1000, rows=200),
        20,
    ),
    _build_case(
        "refit_3000",
        "The same grid, 3,000 rows",
        _REFIT_DATA,
        partial(time_refit_grid, trees=1000, rows=3000),
        20,
    ),
    _build_shape_case("tiny", "500 × 20", SimulatedData(500, 20), 1000),
    _build_shape_case("tall", "10M × 20, probit", SimulatedData(10_000_000, 20, binary=True), 8, depth=2),
    _build_shape_case("wide", "50k × 400", SimulatedData(50_000, 400), 50, depth=4),
    _build_shape_case("missing", "200k × 400, 98% missing", SimulatedData(200_000, 400, missing=0.98), 200),
    _build_shape_case(
        "categories",
        "200k × 40, half categorical, probit",
        SimulatedData(200_000, 40, True, categorical=20),
        100,
        depth=5,
    ),
    _build_shape_case("deep", "100k × 100", SimulatedData(100_000, 100), 100, depth=6),
    _build_shape_case(
        "patients",
        "500k × 50, 20,000 patients as the anchor",
        SimulatedData(500_000, 50, anchor="patient"),
        50,
        depth=6,
    ),
    _build_shape_case(
        "diagnoses",
        "200k × 50, a sparse anchor of 100 columns, probit",
        SimulatedData(200_000, 50, True, anchor="diagnoses"),
        50,
    ),
]
