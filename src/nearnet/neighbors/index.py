"""Search among dense rows: a tree whose leaves are screened in low precision.

The screen only rules rows out, and only by a bound. What is left is measured exactly.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.products import HAS_BYTE_PRODUCTS
from nearnet.kernels.threads import blocks, parallel_map
from nearnet.neighbors.candidates import Candidates, measure_candidates
from nearnet.neighbors.copies import find_copies, spread_sample
from nearnet.neighbors.distances import Dense, Formula
from nearnet.neighbors.float_leaves import FloatLeaves
from nearnet.neighbors.integer_leaves import IntegerLeaves
from nearnet.neighbors.norms import Euclidean, Minkowski
from nearnet.neighbors.ranking import Found
from nearnet.neighbors.scan import DenseScan, Task, dense_queries, take_rows
from nearnet.neighbors.sketch import Sketcher
from nearnet.neighbors.tree import LEAF_ROWS, MOST_COLUMNS, find_homes, grow_tree
from nearnet.neighbors.walk import BLOCK, Walk, screen_queries

Leaves: TypeAlias = FloatLeaves | IntegerLeaves

# Up to this many columns, the tree leaves so few pairs that integers would not repay rounding.
_FEW_COLUMNS = 16
_VALUES_PER_BLOCK = 2**17
_MOST_CANDIDATES = 2**21
_TRIAL_K = 10


class Index:
    @classmethod
    def build(cls, rows: Dense, formula: Formula, threads: int) -> "Index | None":
        """Index the rows, or return None if their distances cannot be bounded."""
        sample = spread_sample(len(rows.values), 128)
        sketcher = Sketcher.plan(rows, sample, formula)
        parts = blocks(len(rows.values), _block_rows(rows.values.shape[1]))
        if sketcher is None or not all(sketcher.can_screen(rows.values[part]) for part in parts):
            return None
        return cls(rows, formula, sketcher, sample, threads)

    def __init__(
        self, rows: Dense, formula: Formula, sketcher: Sketcher, sample: Array, threads: int
    ) -> None:
        self.rows, self.formula, self.sketcher = rows, formula, sketcher
        self.copies = find_copies(rows.values)
        self._grow_tree(sample, threads)
        *coarser, finest = self._leaf_kinds()
        for allocate in coarser:
            self._fill_leaves(allocate, threads)
            if self._is_fine_enough(sample[:: -(-len(sample) // 12)]):
                return
            del self.leaves
        self._fill_leaves(finest, threads)

    def _grow_tree(self, sample: Array, threads: int) -> None:
        count, width = self.rows.values.shape
        sizes = np.diff(self.copies.starts) if len(self.copies.starts) else np.ones(count, bool)
        numbers = np.flatnonzero(sizes).astype(np.int32)
        spreads = np.abs(self.sketcher.rows(self.rows, sample)[:, :width]).mean(axis=0)
        columns = np.sort(np.argsort(-spreads)[:MOST_COLUMNS]).astype(np.int32)
        points = np.empty((len(numbers), len(columns)), np.float32)

        def sketch(part: slice) -> None:
            points[part] = self.sketcher.columns(self.rows, numbers[part], columns)

        parallel_map(sketch, blocks(len(numbers), _block_rows(len(columns))), threads)
        self.tree = grow_tree(points, numbers, columns, threads)

    def _leaf_kinds(self) -> list[Callable[[int, int], Leaves]]:
        """List the ways to make leaves, from the quickest to the most precise."""
        if not isinstance(self.formula.norm, Euclidean) or self.sketcher.width <= _FEW_COLUMNS:
            return [FloatLeaves.allocate]
        dtypes = (np.int8, np.int16) if HAS_BYTE_PRODUCTS else (np.int16,)
        return [
            *(partial(IntegerLeaves.allocate, dtype=dtype) for dtype in dtypes),
            FloatLeaves.allocate,
        ]

    def _fill_leaves(self, allocate: Callable[[int, int], Leaves], threads: int) -> None:
        numbers, width = self.tree.rows, self.sketcher.width
        leaves = allocate(len(numbers), width)
        parallel_map(
            lambda part: leaves.fill(part, self.sketcher.rows(self.rows, numbers[part].ravel())),
            blocks(len(numbers), max(1, _block_rows(width) // LEAF_ROWS)),
            threads,
        )
        self.leaves = leaves
        # Roughly the pairs that are screened in a tenth of a second.
        cost = leaves.panels.nbytes // numbers.size + 16
        self.most_pairs = 2**33 // cost // (8 if isinstance(self.formula.norm, Minkowski) else 1)

    def _is_fine_enough(self, trial: Array) -> bool:
        """Try a few rows as queries, and weigh the candidates let through against the screening."""
        queries = dense_queries(self.rows.values[trial], self.formula)
        _, pairs, found, margins = self._screen(queries, None, _TRIAL_K, _room(_TRIAL_K))
        sizes = np.diff(found.starts)
        candidates = np.where(sizes, sizes, 4 * _room(_TRIAL_K))
        self._measure(queries, _TRIAL_K, margins, found)
        # Rows that truly tie would get through any screen.
        tied = [
            np.count_nonzero(distances <= np.sort(distances)[:_TRIAL_K].max(initial=0))
            for distances in np.split(found.distances[: found.starts[-1]], found.starts[1:-1])
        ]
        return bool(np.quantile(candidates - tied, 0.75) <= 40 + pairs / len(sizes) / 100)

    def tasks(self, queries: Data, numbers: Array, k: int, threads: int) -> list[Task]:
        if len(numbers) <= BLOCK:
            return [self._task(queries, numbers, None, k, _room(k))]

        def locate(part: slice) -> Array:
            points = dense_queries(take_rows(queries, numbers[part]), self.formula)
            return self._homes(self.sketcher.queries(points), k)

        parts = blocks(len(numbers), min(_block_rows(self.sketcher.width), 2**13))
        homes = np.concatenate(parallel_map(locate, parts, threads))
        places = self.tree.leaves.take(homes).astype(np.int64)
        order = np.sort(places << 32 | np.arange(len(homes))).astype(np.int32)
        numbers, homes = numbers.take(order), homes.take(order)
        return [
            self._task(queries, numbers[part], homes[part], k, _room(k))
            for part in blocks(len(numbers), self._task_size(len(numbers), k, threads))
        ]

    def _task_size(self, count: int, k: int, threads: int) -> int:
        """Cut the queries into equal tasks, enough to balance and each worth a thread's while."""
        largest = max(min(_block_rows(self.sketcher.width), 2**15 // k), self._group_size(_room(k)))
        if count * (self.leaves.panels.nbytes + 2**13 * k) < 2**23:
            return largest
        tasks = threads * max(-(-count // (largest * threads)), min(4, count // (256 * threads)))
        return -(-count // tasks)

    def _group_size(self, room: int) -> int:
        """Large groups share the reading of wide leaves; small ones keep closer to their homes."""
        wanted = 256 if self.sketcher.width > _FEW_COLUMNS else BLOCK
        in_time = max(2 * self.most_pairs // self.tree.rows.size, BLOCK)
        return max(1, min(wanted, in_time, _MOST_CANDIDATES // room))

    def _task(self, queries: Data, numbers: Array, homes: Array | None, k: int, room: int) -> Task:
        while len(numbers):
            block = take_rows(queries, numbers)
            points = dense_queries(block, self.formula)
            if not self.sketcher.can_screen(points.values):
                yield from self._scan(queries, numbers, k)
                return
            done, _, found, margins = self._screen(points, homes, k, room)
            self._measure(points, k, margins, found)
            answered = found.starts[1:] > found.starts[:-1]
            if answered.all():
                yield numbers[:done], found, self.copies
            else:
                starts = np.append(0, found.starts[1:][answered])
                if answered.any():
                    yield numbers[:done][answered], found._replace(starts=starts), self.copies
                yield from self._task(queries, numbers[:done][~answered], None, k, 16 * room)
            numbers, homes = numbers[done:], homes if homes is None else homes[done:]

    def _scan(self, queries: Data, numbers: Array, k: int) -> Task:
        for task in DenseScan(self.rows, self.formula).tasks(queries, numbers, k, 1):
            yield from task

    def _homes(self, sketches: Array, k: int) -> Array:
        homes = np.empty(len(sketches), np.int32)
        find_homes(self.tree, sketches, k, homes)
        return homes

    def _screen(
        self, queries: Dense, homes: Array | None, k: int, room: int
    ) -> tuple[int, int, Found, Array]:
        """Screen as many queries as fit in one step.

        Returns how many, the pairs screened, the candidates, and each query's margin of error.
        """
        sketches = self.sketcher.queries(queries)
        homes = self._homes(sketches, k) if homes is None else homes
        room = min(room, self.tree.rows.size + LEAF_ROWS)
        group = min(self._group_size(room), len(homes))
        walk = Walk.allocate(self.tree, sketches, homes, group)
        candidates = Candidates.allocate(group, room, k, self.sketcher.tolerance)
        size = group * room + (len(homes) - 1) * min(2 * k + 32, room)
        starts = np.empty(len(homes) + 1, np.int64)
        found = Found(starts, np.empty(size, np.int32), np.empty(size))
        prepared = self.leaves.prepare(sketches)
        done, pairs = screen_queries(
            self.tree, self.leaves, prepared, walk, candidates, found, self.most_pairs
        )
        return done, pairs, Found(starts[: done + 1], found.rows, found.distances), walk.margins

    def _measure(self, queries: Dense, k: int, margins: Array, found: Found) -> None:
        tolerance = self.sketcher.tolerance
        measure_candidates(self.rows, queries, self.formula, k, tolerance, margins, found)


def _block_rows(columns: int) -> int:
    return max(1, _VALUES_PER_BLOCK // columns)


def _room(k: int) -> int:
    """The candidates that a query may hold at first. One that needs more is searched again."""
    return 2000 + 16 * k
