"""The training loop, for both losses and both growers.

A round passes through these stages. The workers share each stage's tasks, and the last worker to finish
runs the serial step.

    stage             one task per   serial step
    DIFFERENTIATE     chunk
    PROJECT           slab           accept the step unless the loss rose; else halve it and DIFFERENTIATE
    PENALTY_GRADIENT  chunk          start a tree
    HISTOGRAM         chunk
    SEARCH            word           choose the level's splits
    PARTITION         chunk          HISTOGRAM again, down to the last level
    SUM_LEAVES        slab           take the joint Newton step, and DIFFERENTIATE

With `RootSums`, a tree starts with SEARCH, and its final leaves pass through HISTOGRAM and SEARCH too.

A slab is one chunk of rows, or several where the anchor has too many columns to sum them for each chunk.
Neither depends on the number of threads, so the order of all floating-point sums is fixed.
"""

from typing import NamedTuple

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.estimators.boosting import shallow_grower, work_queue
from icuboost.estimators.boosting.forest import Forest, add_leaf_values
from icuboost.estimators.boosting.leaves import LeafSystem, solve_newton_step, sum_leaf_derivatives
from icuboost.estimators.boosting.losses import LossInputs, compute_derivatives
from icuboost.estimators.boosting.penalty import (
    AnchorPenalty,
    accumulate_anchor_sums,
    add_penalty_gradient,
    compute_coordinates,
    evaluate_penalty,
)
from icuboost.estimators.compiled import compile_cached, compile_routine

DIFFERENTIATE, PROJECT, PENALTY_GRADIENT, HISTOGRAM, SEARCH, PARTITION, SUM_LEAVES = range(1, 8)
_MAX_HALVINGS = 30

PROGRESS_DTYPE = np.dtype(
    [
        ("trees", np.int64),  # finished
        ("target", np.int64),  # the number of trees at which the workers return
        ("attempts", np.int64),  # at the current tree's step; 0 between trees
        ("learning_rate", np.float64),
    ]
)


class TrainingState(NamedTuple):
    """Everything that a round reads and writes, except for the grower."""

    progress: np.record
    chunks: IntArray  # the rows at which they start, and the number of rows
    slabs: IntArray
    rows: LossInputs
    leaf: IntArray  # each row's leaf in the current tree
    penalty: AnchorPenalty
    system: LeafSystem
    forest: Forest
    score_update: FloatArray  # per leaf: what DIFFERENTIATE adds to the scores
    chunk_losses: FloatArray
    losses: FloatArray  # the anchor loss before the first tree and after each
    scratch: FloatArray  # (workers, rows of a chunk)


def run_rounds(state: TrainingState, grower: shallow_grower.Grower, target_tree_count: int) -> None:
    """Grow `target_tree_count` trees in total, or until none lowers the loss. Leaves the gradient current.

    A tree that is already in the forest, with its rows' leaves in `state.leaf`, only receives its values.
    """
    state.progress.target = target_tree_count
    queue, worker_count = work_queue.create_queue(DIFFERENTIATE, len(state.chunks) - 1), len(state.scratch)
    work_queue.run_in_threads(
        lambda worker: _run_worker(state, grower, queue, worker), range(worker_count), worker_count
    )


@compile_cached
def _run_worker(state: TrainingState, grower: shallow_grower.Grower, queue: IntArray, worker: int) -> None:
    rows, penalty, forest, progress = state.rows, state.penalty, state.forest, state.progress
    while True:
        stage, task, task_count = work_queue.claim_task(queue, worker)
        if stage == work_queue.DONE:
            return
        tree = progress.trees
        bounds = state.slabs if stage == PROJECT or stage == SUM_LEAVES else state.chunks  # noqa: SIM109
        start, stop = (0, 0) if stage == SEARCH else (bounds[task], bounds[task + 1])

        if stage == DIFFERENTIATE:
            if progress.attempts:
                add_leaf_values(state.score_update, state.leaf[start:stop], rows.score[start:stop])
            state.chunk_losses[task] = compute_derivatives(rows, start, stop)
        elif stage == PENALTY_GRADIENT:
            add_penalty_gradient(penalty, rows, start, stop, state.scratch[worker])
            shallow_grower.sum_magnitudes(rows, start, stop, grower.magnitudes[task])
        elif stage == HISTOGRAM:
            shallow_grower.fill_histograms(grower, rows, state.leaf, task, start, stop, worker)
        elif stage == SEARCH:
            shallow_grower.search_splits(grower, forest, tree, penalty.coefficient, task, worker)
        elif stage == PARTITION:
            shallow_grower.partition_rows(grower, state.leaf, task, start, stop)
        else:
            values, leaf_count = rows.gradient, 1
            if stage == SUM_LEAVES:
                values, leaf_count = rows.curvature, forest.n_splits[tree] + 1
                sum_leaf_derivatives(rows, state.leaf, start, stop, state.system.sums[task])
            accumulate_anchor_sums(
                penalty.anchor, values, state.leaf, leaf_count, start, stop, penalty.sums[task]
            )

        if work_queue.complete_task(queue, task_count):
            stage = _advance_stage(state, grower, stage)
            bounds = state.slabs if stage == PROJECT or stage == SUM_LEAVES else state.chunks  # noqa: SIM109
            work_queue.start_stage(
                queue, stage, len(grower.bins.words) if stage == SEARCH else len(bounds) - 1
            )


@compile_routine
def _advance_stage(state: TrainingState, grower: shallow_grower.Grower, finished_stage: int) -> int:
    forest, tree, has_root_sums = state.forest, state.progress.trees, len(grower.root.counts) > 0
    if finished_stage == PROJECT:
        return _accept_or_halve_step(state)
    if finished_stage == PENALTY_GRADIENT:
        if tree == state.progress.target:
            return work_queue.DONE
        if forest.n_splits[tree]:
            return SUM_LEAVES
        shallow_grower.initialize_tree(grower)
        return SEARCH if has_root_sums else HISTOGRAM if len(grower.bins.words) else work_queue.DONE
    if finished_stage == SEARCH:
        if shallow_grower.is_below_max_depth(grower) and shallow_grower.choose_splits(grower, forest, tree):
            return PARTITION
        return SUM_LEAVES if forest.n_splits[tree] else work_queue.DONE
    if finished_stage == PARTITION:
        shallow_grower.advance_level(grower, forest, tree)
        return HISTOGRAM if has_root_sums or shallow_grower.is_below_max_depth(grower) else SUM_LEAVES
    if finished_stage == SUM_LEAVES:
        return _start_step(state)
    return finished_stage + 1


@compile_routine
def _start_step(state: TrainingState) -> int:
    progress = state.progress
    value, leaf_count = state.forest.value[progress.trees], state.forest.n_splits[progress.trees] + 1
    compute_coordinates(state.penalty, leaf_count)
    if not solve_newton_step(state.system, state.penalty, leaf_count, value):
        return work_queue.DONE
    for leaf in range(leaf_count):
        state.score_update[leaf] = value[leaf] = progress.learning_rate * value[leaf]
    progress.attempts = 1
    return DIFFERENTIATE


@compile_routine
def _accept_or_halve_step(state: TrainingState) -> int:
    progress = state.progress
    compute_coordinates(state.penalty, 1)
    loss = evaluate_penalty(state.penalty)
    for chunk in range(len(state.chunk_losses)):
        loss += state.chunk_losses[chunk]
    if progress.attempts and not loss <= state.losses[progress.trees]:
        value = state.forest.value[progress.trees]
        for leaf in range(len(value)):
            value[leaf] /= 2
            state.score_update[leaf] = -value[leaf]
        progress.attempts += 1
        return DIFFERENTIATE if progress.attempts <= _MAX_HALVINGS else work_queue.DONE
    if progress.attempts:
        progress.trees, progress.attempts = progress.trees + 1, 0
    state.losses[progress.trees] = loss
    return PENALTY_GRADIENT
