"""From checked inputs to forests: prepares the training loop, and runs it in batches of rounds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.errors import InputError
from icuboost.estimators.boosting.binning import Bins, bin_columns
from icuboost.estimators.boosting.cvar import update_cvar_strengths
from icuboost.estimators.boosting.early_stopping import EarlyStoppingMonitor
from icuboost.estimators.boosting.forest import Forest
from icuboost.estimators.boosting.leaves import create_leaf_system
from icuboost.estimators.boosting.lightgbm_grower import LightGbmGrower, build_lightgbm_dataset
from icuboost.estimators.boosting.losses import Loss, LossInputs
from icuboost.estimators.boosting.penalty import build_anchor_rows, create_penalty
from icuboost.estimators.boosting.root_histogram import RootSums, create_root_sums
from icuboost.estimators.boosting.rounds import PROGRESS_DTYPE, TrainingState, run_rounds
from icuboost.estimators.boosting.settings import BoosterSettings, get_max_leaves, get_thread_count
from icuboost.estimators.boosting.shallow_grower import create_grower
from icuboost.estimators.columns import ColumnSchema
from icuboost.estimators.projection import Projection

_CHUNK_ROW_BOUNDS = (2048, 32_768)  # minimum and maximum; row indices in a chunk take 16 bits
_TARGET_CHUNK_COUNT = 8
_MAX_GAMMA_PARALLEL_ROWS = 200_000
_BATCH_CELLS = 2e9  # about a second's work, after which Ctrl-C is noticed


@dataclass(frozen=True)
class TrainingData:
    """The inputs of a fit. Rows without weight are in neither part."""

    columns: ColumnSchema
    X: list[FloatArray]
    y: FloatArray
    weight: FloatArray
    start: FloatArray  # each row's score before the first tree
    projection: Projection | None  # weights the training rows only
    training: IntArray | slice
    validation: IntArray | None


@dataclass(frozen=True)
class TrainingResult:
    forest: Forest  # every tree that was grown, including those that early stopping then drops
    training_loss: FloatArray  # the mean anchor loss before the first tree and after each
    validation_loss: FloatArray | None


class Trainer:
    """Bins the data and prepares the anchor once, for all values of γ."""

    def __init__(self, data: TrainingData, loss: Loss, settings: BoosterSettings) -> None:
        self._data, self._loss, self._settings = data, loss, settings
        self._threads = get_thread_count(settings.n_jobs)
        self._anchor = build_anchor_rows(data.projection, data.training)
        self._roots: dict[int, RootSums] = {}  # with the anchor, and without it for γ = 1
        self._dataset, self._cancelled = None, False
        if settings.grower == "shallow":
            categorical = data.columns.categorical_indices
            self._bins = bin_columns(data.X, categorical, data.training, settings.max_bin, self._threads)
        else:
            self._bins = Bins.create_empty()
            self._X = [column[data.training] for column in data.X]
            self._dataset = build_lightgbm_dataset(self._X, data.columns.categorical_indices, settings)

    def train_forests(self, gammas: list[float]) -> list[TrainingResult]:
        """On a small table, parallelism across γ is faster than parallelism within a round."""
        is_small = self._dataset is None and len(self._data.y) <= _MAX_GAMMA_PARALLEL_ROWS
        parallel_count = len(gammas) - len(gammas) % self._threads if is_small and self._threads > 1 else 0
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                results = list(pool.map(self._train_forest, gammas[:parallel_count], [1] * parallel_count))
            except BaseException:
                self._cancelled = True
                raise
        return results + [self._train_forest(gamma, self._threads) for gamma in gammas[parallel_count:]]

    def _train_forest(self, gamma: float, threads: int) -> TrainingResult:
        settings, state, monitor = (
            self._settings,
            self._create_state(gamma, threads),
            self._create_monitor(threads),
        )
        worker_count, chunk_rows = state.scratch.shape
        grower = create_grower(
            self._bins,
            self._create_root_sums(state),
            settings,
            len(state.chunks) - 1,
            chunk_rows,
            worker_count,
        )
        lightgbm = None if self._dataset is None else LightGbmGrower(self._dataset, self._X, settings)
        uses_cvar = settings.tail_fraction < 1
        cell_count = len(state.leaf) * (len(self._bins.features) + 20)
        batch_size = 1 if lightgbm or uses_cvar else max(5, int(_BATCH_CELLS / cell_count))

        tree_count = 0
        run_rounds(state, grower, tree_count)
        if not np.isfinite(state.losses[0]):
            raise InputError("The loss overflows. Rescale y, sample_weight or init_score, or lower gamma.")
        while (
            target := min(
                tree_count + batch_size,
                settings.n_estimators,
                monitor.get_tree_limit() if monitor else np.inf,
            )
        ) > tree_count:
            if uses_cvar:
                update_cvar_strengths(
                    state.penalty, self._data.projection, self._loss, gamma, settings.tail_fraction
                )
            if lightgbm:
                if uses_cvar:
                    run_rounds(state, grower, tree_count)
                lightgbm.grow_tree(state.rows, state.forest, tree_count, state.leaf)
            run_rounds(state, grower, int(target))
            tree_count = int(state.progress.trees)
            if monitor:
                monitor.update_losses(state.forest, tree_count)
            if tree_count < target or self._cancelled:
                break
        training_loss = state.losses[: tree_count + 1] / state.rows.weight.sum()
        return TrainingResult(
            state.forest.slice_trees(0, tree_count), training_loss, monitor.losses if monitor else None
        )

    def _allocate_loss_inputs(self, row_indices: IntArray | slice) -> LossInputs:
        data = self._data
        return self._loss.allocate_inputs(
            data.y[row_indices], data.weight[row_indices], data.start[row_indices].copy()
        )

    def _create_root_sums(self, state: TrainingState) -> RootSums:
        anchor = state.penalty.anchor
        if anchor.width not in self._roots:
            leaf_count = get_max_leaves(self._settings)
            self._roots[anchor.width] = create_root_sums(
                self._bins.words, state.rows, anchor, leaf_count, self._threads
            )
        root = self._roots[anchor.width]
        return root._replace(residuals=root.residuals.copy())

    def _create_monitor(self, threads: int) -> EarlyStoppingMonitor | None:
        row_indices = self._data.validation
        if row_indices is None:
            return None
        X = [column[row_indices] for column in self._data.X]
        return EarlyStoppingMonitor(
            X, self._allocate_loss_inputs(row_indices), self._settings.patience, threads
        )

    def _create_state(self, gamma: float, threads: int) -> TrainingState:
        settings, rows = self._settings, self._allocate_loss_inputs(self._data.training)
        anchor, projection = self._anchor, self._data.projection
        if gamma == 1 and settings.tail_fraction == 1:
            anchor, projection = build_anchor_rows(None, slice(None)), None
        row_count, leaf_count = len(rows.score), get_max_leaves(settings)
        chunks = _compute_chunk_bounds(
            row_count, -(-row_count // int(np.clip(row_count / _TARGET_CHUNK_COUNT + 1, *_CHUNK_ROW_BOUNDS)))
        )
        # Adding up the slabs' sums must stay cheap beside a pass over the rows.
        slabs = _compute_chunk_bounds(
            row_count, np.clip(row_count // (4 * leaf_count * anchor.width + 1), 1, len(chunks) - 1)
        )
        # LightGBM's own threads spin between its calls, and would compete with the workers.
        worker_count = min(threads, len(chunks) - 1) if self._dataset is None else 1
        return TrainingState(
            np.rec.array([(0, 0, 0, settings.learning_rate)], PROGRESS_DTYPE)[0],
            chunks,
            slabs,
            rows,
            np.zeros(row_count, np.uint8),
            create_penalty(anchor, projection, gamma - 1, leaf_count, len(slabs) - 1),
            create_leaf_system(leaf_count, len(slabs) - 1, settings.l2),
            Forest.create_empty(settings.n_estimators, leaf_count, self._data.columns),
            score_update=np.zeros(leaf_count),
            chunk_losses=np.zeros(len(chunks) - 1),
            losses=np.zeros(settings.n_estimators + 1),
            scratch=np.zeros((worker_count, np.diff(chunks).max())),
        )


def _compute_chunk_bounds(row_count: int, chunk_count: int) -> IntArray:
    return np.arange(chunk_count + 1, dtype=np.int64) * row_count // chunk_count
