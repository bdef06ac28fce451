"""A step's kernel calls as a table of numbers, which one compiled loop replays.

A step has two stages. In the first, each task takes a block of rows through every call that treats
rows on their own. In the second, each task takes a block of one parameter through the calls that
sum its gradient and update it. No sum is ever split between tasks, so the number of threads cannot
change a result.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.operations import Call, address_of
from nearnet.kernels.replay import COUNTER_SPACING, WORDS, replay
from nearnet.kernels.threads import parallel_map

# A task's share stays in the core's own cache from one call to the next.
_ROWS_PER_TASK = 256
_MOST_TASKS_PER_THREAD = 16

# Some calls, and the first and the end of the rows that they are to run on.
_Task = tuple[list["_Encoded"], int, int]


class Tape:
    """One or more kinds of step, each a list of noted calls, ready to be replayed.

    `feeds` are the arrays that change from step to step: where a noted call was given part of
    `feed[0]`, step `n` of a replay gets the same part of `feed[n]`.
    """

    def __init__(
        self, kinds: Sequence[list[Call]], feeds: Sequence[Array], threads: int = 1
    ) -> None:
        # The table holds bare addresses, so the tape must keep the arrays alive.
        self._kinds, self._feeds, self._threads = kinds, feeds, threads
        spans = [(address_of(feed), feed.strides[0]) for feed in feeds]
        shares = [share for calls in kinds for share in _share_out(calls, spans, threads)]
        tasks = list(chain.from_iterable(shares))
        self._first_tasks = np.array([0, *accumulate(map(len, shares))], np.int64)
        self._first_calls = np.array([0, *accumulate(len(task[0]) for task in tasks)], np.int64)
        self._calls = np.zeros((self._first_calls[-1], 2, WORDS), np.int64)
        pieces = ((call, start, stop) for calls, start, stop in tasks for call in calls)
        for line, (call, start, stop) in zip(self._calls, pieces, strict=True):
            call.write(line, start, stop)

    def play(self, steps: Array) -> None:
        """Run a step of each kind that the int64 array `steps` lists, in order."""
        counters = np.zeros((len(self._first_calls), COUNTER_SPACING), np.int64)
        tables = self._calls, self._first_calls, self._first_tasks, steps, counters
        threads = self._threads
        parallel_map(lambda thread: replay(*tables, thread, threads), range(threads), threads)


class _Encoded:
    """A call as machine words: the kernel's address, then each array as Numba passes it."""

    def __init__(self, call: Call, feeds: list[tuple[int, int]]) -> None:
        compiled = call.operation.compiled(call.arrays)
        self.words = [compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)]
        self.advances = [0] * WORDS
        self.cuts = []
        for position, array in enumerate(call.arrays):
            address = address_of(array)
            self.words += [0, 0, array.size, array.itemsize, address]
            place = len(self.words) - 1
            self.words += array.shape + array.strides
            for start, stride in feeds:
                if start <= address < start + stride:
                    self.advances[place] = stride
            if position not in call.operation.whole:
                self.rows = len(array)
                self.cuts.append((place, array.strides[0]))

    def write(self, line: Array, start: int, stop: int) -> None:
        """Fill a line of the table with this call on the rows from `start` to `stop`."""
        words = self.words.copy()
        for place, stride in self.cuts:
            words[place - 2] = words[place - 2] // self.rows * (stop - start)
            words[place] += start * stride
            words[place + 1] = stop - start
        line[0, : len(words)] = words
        line[1] = self.advances


def _share_out(calls: list[Call], feeds: list[tuple[int, int]], threads: int) -> list[list[_Task]]:
    """List each thread's tasks in the first stage, and then each thread's in the second."""
    by_rows: list[_Encoded] = []
    by_parameter: dict[tuple[int, int], list[_Encoded]] = {}
    for call in calls:
        if call.gradient is None:
            by_rows.append(_Encoded(call, feeds))
        else:
            key = address_of(call.gradient), call.gradient.nbytes
            by_parameter.setdefault(key, []).append(_Encoded(call, feeds))
    shares: list[list[_Task]] = [[] for _ in range(2 * threads)]
    for thread, task in _cut(by_rows, threads):
        shares[thread].append(task)
    turn = 0
    for group in by_parameter.values():
        if group[0].rows == 1:
            shares[threads + turn % threads].append((group, 0, 1))
            turn += 1
        else:
            for thread, task in _cut(group, threads):
                shares[threads + thread].append(task)
    return shares


def _cut(calls: list[_Encoded], threads: int) -> Iterator[tuple[int, _Task]]:
    """Give each thread an equal run of the calls' rows, in tasks of about `_ROWS_PER_TASK`."""
    rows = calls[0].rows
    size = _ROWS_PER_TASK * (rows // (threads * _MOST_TASKS_PER_THREAD * _ROWS_PER_TASK) + 1)
    edges = [rows * thread // threads // 2 * 2 for thread in range(threads)]
    for thread, (first, end) in enumerate(pairwise([*edges, rows])):
        starts = range(first, max(first + 1, end - size // 2), size)
        for start, stop in pairwise([*starts, end]):
            if start < stop:
                yield thread, (calls, start, stop)
