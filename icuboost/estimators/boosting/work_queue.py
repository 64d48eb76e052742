"""A thread pool helper, and a lock-free task queue for compiled code.

A round has stages of a few microseconds each, too short for a thread pool. Within the compiled loop, the
workers therefore claim the tasks of the current stage from a shared queue, and the worker that completes the
last one starts the next stage. There is no barrier on idle workers, and a spinning worker yields its core, so
on an oversubscribed machine several workers are about as fast as one thread.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from icuboost.arrays import IntArray
from icuboost.estimators.compiled import (
    compile_inline,
    compile_routine,
    fetch_and_add,
    fetch_and_store,
    load_atomically,
    yield_processor,
)

DONE = 0  # the stage at which every worker returns

# The queue's two counters lie on different cache lines.
_TICKET_INDEX, _FINISHED_INDEX = 0, 8
# The ticket holds four fields: the stage, its tasks, and those claimed from the back and from the front.
_FIELD_BITS = 18
_FIELD_MASK = 2**_FIELD_BITS - 1
_SPINS_PER_YIELD = 4096


def run_in_threads(function: Callable[[Any], object], items: Sequence[Any], threads: int) -> None:
    """Call `function` on every item, on up to `threads` threads."""
    if min(threads, len(items)) <= 1:
        for item in items:
            function(item)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(function, items))


def list_row_blocks(row_count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, row_count)) for start in range(0, row_count, size)]


def create_queue(stage: int, task_count: int) -> IntArray:
    queue = np.zeros(2 * _FINISHED_INDEX, np.int64)
    queue[_TICKET_INDEX] = _pack_ticket(stage, task_count)
    return queue


@compile_inline
def _pack_ticket(stage: int, task_count: int) -> int:
    return (stage << _FIELD_BITS | task_count) << 2 * _FIELD_BITS


@compile_inline
def _unpack_ticket(ticket: int) -> tuple[int, int, int, int]:
    return (
        ticket >> 3 * _FIELD_BITS,
        ticket >> 2 * _FIELD_BITS & _FIELD_MASK,
        ticket >> _FIELD_BITS & _FIELD_MASK,
        ticket & _FIELD_MASK,
    )


@compile_inline
def is_reverse_worker(worker: int) -> bool:
    """Workers claim from opposite ends, so that each tends to get the rows already in its cache."""
    return worker % 2 == 1


@compile_routine
def claim_task(queue: IntArray, worker: int) -> tuple[int, int, int]:
    """Wait for a task. Returns the stage, the task index and the stage's task count."""
    from_back = is_reverse_worker(worker)
    spins = 0
    while True:
        stage, task_count, back, front = _unpack_ticket(load_atomically(queue, _TICKET_INDEX))
        if stage == DONE:
            return DONE, 0, 0
        if front + back < task_count:
            stage, task_count, back, front = _unpack_ticket(
                fetch_and_add(queue, _TICKET_INDEX, 1 << _FIELD_BITS if from_back else 1)
            )
            if front + back < task_count:
                return stage, task_count - 1 - back if from_back else front, task_count
        spins += 1
        if spins % _SPINS_PER_YIELD == 0:
            yield_processor()


@compile_inline
def complete_task(queue: IntArray, task_count: int) -> bool:
    """Report one task as finished."""
    return fetch_and_add(queue, _FINISHED_INDEX, 1) == task_count - 1


@compile_inline
def start_stage(queue: IntArray, stage: int, task_count: int) -> None:
    fetch_and_store(queue, _FINISHED_INDEX, 0)
    fetch_and_store(queue, _TICKET_INDEX, _pack_ticket(stage, task_count))
