"""A step's kernel calls as a table of numbers, which one compiled loop replays.

A step has two stages. In the first, each task takes a block of rows through every call that treats
rows on their own. In the second, each task takes a block of one parameter through the calls that
sum its gradient and update it. No sum is ever split between tasks, so the number of threads cannot
change a result.
"""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Call, address_of
from nearnet.kernels.graph.replay import COUNTER_SPACING, WORDS, run_steps
from nearnet.kernels.runtime.threads import parallel_map

# A task's rows stay in the core's own cache from one call to the next.
_ROWS_PER_TASK = 128
_MOST_TASKS_PER_THREAD = 16
# Each task reads the arrays that serve every row. Where those outgrow the cache, fewer tasks pay.
_CACHED_BYTES = 2**20

_BLANK_LINE = array("q", [0] * 2 * WORDS)

# A line of the table for each call: its words, then the increment of each from step to step.
_Task = list["array[int]"]
# The address of each feed, and its stride.
_Spans = list[tuple[int, int]]


class Step(NamedTuple):
    """Traced `calls`, to be cut into tasks. Each micro-batch is one more first-stage task.

    A call that is given one of the `gradients` belongs to the second stage. Its rows are that
    parameter's, and parameters that meet in one call are updated by the same tasks.
    """

    calls: list[Call]
    gradients: Sequence[Array] = ()
    micro_batches: Sequence[list[Call]] = ()


class CapturedGraph:
    """One or more kinds of step, ready to be replayed.

    `feeds` are the arrays that change from step to step: where a traced call was given part of
    `feed[0]`, step `n` of a replay gets the same part of `feed[n]`.
    """

    def __init__(self, kinds: Sequence[Step], feeds: Sequence[Array], threads: int = 1) -> None:
        # The table holds bare addresses, so the graph must keep the arrays alive.
        self._kinds, self._feeds, self.threads = kinds, feeds, threads
        spans = [(address_of(feed), feed.strides[0]) for feed in feeds]
        by_thread = [tasks for step in kinds for tasks in _assign_tasks(step, spans, threads)]
        tasks = list(chain.from_iterable(by_thread))
        self._first_tasks = np.array([0, *accumulate(map(len, by_thread))], np.int64)
        self._first_calls = np.array([0, *accumulate(map(len, tasks))], np.int64)
        lines = bytearray().join(chain.from_iterable(tasks))
        self._calls = np.frombuffer(lines, np.int64).reshape(-1, 2, WORDS)

    def replay(self, steps: Array, alone: bool = False, first: int = 0) -> None:
        """Run a step of each kind that the int64 array `steps` lists, in order, from `first`."""
        counters = np.zeros((len(self._first_calls), COUNTER_SPACING), np.int64)
        tables = self._calls, self._first_calls, self._first_tasks, steps, first, counters
        workers = 1 if alone else self.threads
        parallel_map(lambda own: run_steps(*tables, own, self.threads), range(workers), workers)


class _EncodedCall:
    """A call as machine words: the kernel's address, then each array as Numba passes it."""

    def __init__(self, call: Call, spans: _Spans) -> None:
        words = [call.operation.compiled(call.arrays).address]
        self.line, self._row_words, self.addresses = _BLANK_LINE[:], [], set()
        self.shared_bytes = 0
        for position, argument in enumerate(call.arrays):
            address, place = address_of(argument), len(words) + 4
            self.addresses.add(address)
            # Numba's owner fields stay empty. The address is the word at `place`.
            words += 0, 0, argument.size, argument.itemsize, address
            words += argument.shape + argument.strides
            for start, stride in spans:
                if start <= address < start + stride:
                    self.line[WORDS + place] = stride
            if position in call.operation.whole:
                self.shared_bytes = max(self.shared_bytes, argument.nbytes)
            else:
                self.rows = len(argument)
                self._row_words.append((place, argument.strides[0]))
        if len(words) > WORDS:
            raise ValueError("this operation takes more arrays than a captured graph has room for")
        self.line[: len(words)] = array("q", words)

    def on_rows(self, start: int, stop: int) -> "array[int]":
        """Return the line with the size, address and length of each array cut to these rows."""
        line = self.line[:]
        for place, stride in self._row_words:
            line[place - 2] = line[place - 2] // self.rows * (stop - start)
            line[place] += start * stride
            line[place + 1] = stop - start
        return line


def _assign_tasks(step: Step, spans: _Spans, threads: int) -> list[list[_Task]]:
    """List each thread's tasks in the first stage, and then each thread's in the second."""
    by_thread: list[list[_Task]] = [[] for _ in range(2 * threads)]
    for number, calls in enumerate(step.micro_batches):
        by_thread[number % threads].append([_EncodedCall(call, spans).line for call in calls])
    turn = 0
    for key, group in _group([_EncodedCall(call, spans) for call in step.calls], step).items():
        if any(call.rows != group[0].rows for call in group):
            raise ValueError("calls that are replayed together must have the same number of rows")
        stage = 0 if key is None else threads
        if group[0].rows == 1:
            by_thread[stage + turn % threads].append([call.line for call in group])
            turn += 1
        else:
            shared = max(call.shared_bytes for call in group)
            for thread, start, stop in _cut(group[0].rows, threads, shared):
                by_thread[stage + thread].append([call.on_rows(start, stop) for call in group])
    return by_thread


def _group(calls: list[_EncodedCall], step: Step) -> dict[int | None, list[_EncodedCall]]:
    """Sort calls by the gradient that they work on, if any, and keep their order."""
    # Gradients that meet in one call are merged, under the lowest of their addresses.
    leaders = {address: address for address in map(address_of, step.gradients)}
    for call in calls:
        if len(met := {leaders[address] for address in call.addresses & leaders.keys()}) > 1:
            leaders = {one: min(met) if old in met else old for one, old in leaders.items()}
    groups: dict[int | None, list[_EncodedCall]] = {}
    for call in calls:
        key = next((leaders[address] for address in call.addresses & leaders.keys()), None)
        groups.setdefault(key, []).append(call)
    return groups


def _cut(rows: int, threads: int, shared_bytes: int) -> Iterator[tuple[int, int, int]]:
    """Give each thread an equal run of the rows, in tasks of about `_ROWS_PER_TASK`."""
    size = _ROWS_PER_TASK * (2 if shared_bytes >= _CACHED_BYTES else 1)
    size *= rows // (threads * _MOST_TASKS_PER_THREAD * size) + 1
    edges = [rows * thread // threads // 2 * 2 for thread in range(threads)]
    for thread, (first, end) in enumerate(pairwise([*edges, rows])):
        starts = range(first, max(first + 1, end - size // 2), size)
        for start, stop in pairwise([*starts, end]):
            if start < stop:
                yield thread, start, stop
