"""Search among dense rows in two stages.

A screen in low precision rules rows out, and only by a bound. What is left is measured exactly.
"""

from typing import Any

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.search.distances import Dense, Formula
from nearnet.neighbors.search.duplicates import Duplicates
from nearnet.neighbors.search.filter.candidates import (
    Candidates,
    Screened,
    measure_candidates,
    screen_queries,
)
from nearnet.neighbors.search.filter.scaling import Sketcher
from nearnet.neighbors.search.filter.tree import LEAF_ROWS
from nearnet.neighbors.search.norms import Euclidean, Minkowski
from nearnet.neighbors.search.ranking import Found
from nearnet.neighbors.search.scan import DenseScan, Task, dense_queries, take_rows

_VALUES_PER_BLOCK = 2**17
_MOST_CANDIDATES = 2**21
# With fewer columns, integers would not repay the rounding.
_FEWEST_INTEGER_COLUMNS = 17


class Screen:
    """The base of these searches. A subclass says by what route queries meet the rows."""

    # Queries travel in groups, which share the cost of bringing rows from memory.
    group = 256
    # How much of a row a query reads, at most.
    row_bytes: int

    def __init__(
        self,
        rows: Dense,
        formula: Formula,
        sketcher: Sketcher,
        duplicates: Duplicates,
        distinct: Array,
    ) -> None:
        self.rows, self.formula, self.sketcher = rows, formula, sketcher
        self.duplicates, self.distinct = duplicates, distinct

    def tasks(self, queries: Data, numbers: Array, k: int, threads: int) -> list[Task]:
        parts = blocks(len(numbers), self._task_size(len(numbers), k, threads))
        return [self._task(queries, numbers[part], None, k, self._room(k)) for part in parts]

    def can_find(self, queries: Array) -> bool:
        return self.sketcher.can_screen(queries)

    def find(self, queries: Dense, k: int, run: Run) -> Found:
        """Search in one step, which gives no rows to a query that lacks room or time."""
        return self._measure(queries, k, self._screen(queries, None, k, self._room(k), run), run)

    def _route(self, sketches: Array, homes: Array | None, k: int, group: int, run: Run) -> Any:
        """Make the named tuple whose `travel` takes a group of these queries past the rows."""
        raise NotImplementedError

    def _suits_integers(self) -> bool:
        is_wide = self.sketcher.width >= _FEWEST_INTEGER_COLUMNS
        return is_wide and isinstance(self.formula.norm, Euclidean)

    def _task_size(self, count: int, k: int, threads: int) -> int:
        """Cut the queries into equal tasks, enough to balance and each worth a thread's while."""
        largest = min(block_rows(self.sketcher.width), 2**15 // k)
        largest = max(largest, self._group_size(self._room(k)))
        if count * (len(self.distinct) * self.row_bytes + 2**13 * k) < 2**25:
            return largest
        tasks = threads * max(-(-count // (largest * threads)), min(4, count // (256 * threads)))
        return -(-count // tasks)

    def _room(self, k: int) -> int:
        """The candidates that a query may hold at first. One that needs more is searched again."""
        # A small search would spend much of its time on first touching more memory.
        return 192 + 8 * k + min(len(self.distinct) // 32, 2000)

    def _most_pairs(self) -> int:
        """Roughly the pairs that are screened in a tenth of a second."""
        slowness = 8 if isinstance(self.formula.norm, Minkowski) else 1
        return 2**33 // (self.row_bytes + 16) // slowness

    def _group_size(self, room: int) -> int:
        in_time = max(3 * self._most_pairs() // len(self.distinct), 16)
        return max(1, min(self.group, in_time, _MOST_CANDIDATES // room))

    def _task(self, queries: Data, numbers: Array, homes: Array | None, k: int, room: int) -> Task:
        while len(numbers):
            points = dense_queries(take_rows(queries, numbers), self.formula)
            if not self.can_find(points.values):
                for task in DenseScan(self.rows, self.formula).tasks(queries, numbers, k, 1):
                    yield from task
                return
            screened = self._screen(points, homes, k, room, at_once)
            found, done = self._measure(points, k, screened, at_once), screened.progress[0]
            ends = found.starts[1 : done + 1]
            answered = ends > found.starts[:done]
            if answered.all():
                yield (
                    numbers[:done],
                    found._replace(starts=found.starts[: done + 1]),
                    self.duplicates,
                )
            else:
                if answered.any():
                    starts = np.append(0, ends[answered])
                    yield numbers[:done][answered], found._replace(starts=starts), self.duplicates
                yield from self._task(queries, numbers[:done][~answered], None, k, 16 * room)
            numbers, homes = numbers[done:], homes if homes is None else homes[done:]

    def _screen(self, queries: Dense, homes: Array | None, k: int, room: int, run: Run) -> Screened:
        sketches, margins = self.sketcher.queries(queries, run)
        room = min(room, len(self.distinct) + LEAF_ROWS)
        group = min(self._group_size(room), len(margins))
        size = group * room + (len(margins) - 1) * min(2 * k + 32, room)
        starts = np.empty(len(margins) + 1, np.int64)
        found = Found(starts, np.empty(size, np.int32), np.empty(size))
        screened = Screened(found, margins, np.empty(3, np.int64))
        candidates = Candidates.allocate(group, room, k, self.sketcher.tolerance)
        route = self._route(sketches, homes, k, group, run)
        run(screen_queries, route, candidates, screened, self._most_pairs())
        return screened

    def _measure(self, queries: Dense, k: int, screened: Screened, run: Run) -> Found:
        tolerance = self.sketcher.tolerance
        run(measure_candidates, self.rows, queries, self.formula, k, tolerance, screened)
        return screened.found


def block_rows(columns: int) -> int:
    return max(1, _VALUES_PER_BLOCK // columns)
