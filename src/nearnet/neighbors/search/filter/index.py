"""The screen with an index: a tree, whose leaves hold the rows in the form quickest to screen."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd.dot_products import HAS_BYTE_PRODUCTS
from nearnet.neighbors.search.duplicates import spread_sample
from nearnet.neighbors.search.filter.flat import FlatScreen
from nearnet.neighbors.search.filter.float_leaves import FloatLeaves
from nearnet.neighbors.search.filter.integer_leaves import IntegerLeaves
from nearnet.neighbors.search.filter.pca import (
    FEWEST_AXES,
    OutlinedLeaves,
    choose_axes,
    project,
    projection_error,
    relative_cost,
)
from nearnet.neighbors.search.filter.refine import Screen, block_rows
from nearnet.neighbors.search.filter.traversal import BLOCK, Walk
from nearnet.neighbors.search.filter.tree import LEAF_ROWS, MOST_COLUMNS, find_homes, grow_tree
from nearnet.neighbors.search.scan import Task, dense_queries, take_rows

Leaves: TypeAlias = FloatLeaves | IntegerLeaves | OutlinedLeaves

# Up to this many columns, it counts for more that the queries of a group stay close together.
_FEW_COLUMNS = 16
# With fewer rows than this, projecting a query costs more than it saves.
_FEWEST_ROWS_FOR_OUTLINES = 4096
_TRIAL_QUERIES, _TRIAL_K = 12, 10


class Index(Screen):
    leaves: Leaves

    def __init__(self, flat: FlatScreen, threads: int) -> None:
        super().__init__(flat.rows, flat.formula, flat.sketcher, flat.duplicates, flat.distinct)
        if self.sketcher.width <= _FEW_COLUMNS:
            self.group = BLOCK
        axes = self._choose_axes()
        self._tree_axes = None if axes is None else axes[:, :FEWEST_AXES].copy()
        if axes is not None:
            self.sketcher = self.sketcher.allowing_for(projection_error(axes))
        self._grow_tree(threads)
        *coarser, finest = self._leaf_kinds(axes)
        for allocate in coarser:
            self._fill_leaves(allocate, threads)
            spare, visits, full_visits = self._try_out()
            # Measuring a needless candidate costs about as much as visiting a leaf and a half.
            if spare <= 40 + full_visits / 1.5:
                if isinstance(self.leaves, OutlinedLeaves):
                    columns, axis_count = self.leaves.axes.shape
                    # These scattered queries get past more outlines than a real group would.
                    if relative_cost(columns, axis_count, 0.8 * full_visits / visits) > 1:
                        self.leaves = self.leaves.details
                return
            del self.leaves
        self._fill_leaves(finest, threads)

    def _sample(self, size: int) -> Array:
        return self.distinct[spread_sample(len(self.distinct), size)]

    def _choose_axes(self) -> Array | None:
        count, is_wide = len(self.distinct), self.sketcher.width >= 3 * FEWEST_AXES
        if is_wide and self._suits_integers() and count >= _FEWEST_ROWS_FOR_OUTLINES:
            size = min(count // 8, 8 * self.sketcher.width, 2048)
            return choose_axes(self.sketcher.rows(self.rows, self._sample(size)))
        return None

    def _grow_tree(self, threads: int) -> None:
        numbers, width = self.distinct, self.rows.values.shape[1]
        columns = np.arange(width if self._tree_axes is None else FEWEST_AXES, dtype=np.int32)
        if len(columns) > MOST_COLUMNS:
            spreads = np.abs(self.sketcher.rows(self.rows, self._sample(128))).mean(axis=0)
            columns = columns[np.sort(np.argsort(-spreads[:width])[:MOST_COLUMNS])]
        points = np.empty((len(numbers), len(columns)), np.float32)

        def place(part: slice) -> None:
            if self._tree_axes is None:
                points[part] = self.sketcher.columns(self.rows, numbers[part], columns)
            else:
                points[part] = self._places(self.sketcher.rows(self.rows, numbers[part]))

        read = len(columns) if self._tree_axes is None else width
        parallel_map(place, blocks(len(numbers), block_rows(read)), threads)
        self.tree = grow_tree(points, numbers, columns, threads)

    def _leaf_kinds(self, axes: Array | None) -> list[Callable[[int, int], Leaves]]:
        """List the ways to make leaves, from the quickest to the most precise."""
        if not self._suits_integers():
            return [FloatLeaves.allocate]
        allocate = (
            IntegerLeaves.allocate if axes is None else partial(OutlinedLeaves.allocate, axes=axes)
        )
        dtypes = (np.int8, np.int16) if HAS_BYTE_PRODUCTS else (np.int16,)
        return [*(partial(allocate, dtype=dtype) for dtype in dtypes), FloatLeaves.allocate]

    def _fill_leaves(self, allocate: Callable[[int, int], Leaves], threads: int) -> None:
        numbers, width = self.tree.rows, self.sketcher.width
        leaves = allocate(len(numbers), width)
        parallel_map(
            lambda part: leaves.fill(
                part.start, self.sketcher.rows(self.rows, numbers[part].ravel())
            ),
            blocks(len(numbers), max(1, block_rows(width) // LEAF_ROWS)),
            threads,
        )
        self.leaves = leaves
        widest = leaves.details if isinstance(leaves, OutlinedLeaves) else leaves
        self.row_bytes = widest.panels.nbytes // numbers.size

    def _try_out(self) -> tuple[int, float, float]:
        """Search for a few rows; count a query's needless candidates, visits and full visits."""
        queries = dense_queries(self.rows.values[self._sample(_TRIAL_QUERIES)], self.formula)
        room = self._room(_TRIAL_K)
        screened = self._screen(queries, None, _TRIAL_K, room, at_once)
        sizes = np.diff(screened.found.starts)
        starts, _, distances = self._measure(queries, _TRIAL_K, screened, at_once)
        # Rows that truly tie would get through any screen.
        tied = [
            np.count_nonzero(own <= np.sort(own)[:_TRIAL_K].max(initial=0))
            for own in np.split(distances[: starts[-1]], starts[1:-1])
        ]
        spare = np.sort(np.where(sizes, sizes, 4 * room) - tied)[3 * len(sizes) // 4]
        return spare, *screened.progress[1:] / len(sizes)

    def tasks(self, queries: Data, numbers: Array, k: int, threads: int) -> list[Task]:
        """Sort the queries by their homes, so that those of a group go the same way."""
        if len(self.tree.rows) == 1:
            return super().tasks(queries, numbers, k, threads)
        if len(numbers) <= BLOCK:
            return [self._task(queries, numbers, None, k, self._room(k))]

        def locate(part: slice) -> Array:
            points = dense_queries(take_rows(queries, numbers[part]), self.formula)
            sketches = self.sketcher.rows(points, np.arange(len(points.values), dtype=np.int32))
            return self._homes(self._places(sketches), k)

        parts = blocks(len(numbers), min(block_rows(self.sketcher.width), 2**13))
        homes = np.concatenate(parallel_map(locate, parts, threads))
        leaves = self.tree.leaves.take(homes).astype(np.int64)
        order = np.sort(leaves << 32 | np.arange(len(homes))).astype(np.int32)
        numbers, homes = numbers.take(order), homes.take(order)
        return [
            self._task(queries, numbers[part], homes[part], k, self._room(k))
            for part in blocks(len(numbers), self._task_size(len(numbers), k, threads))
        ]

    def _places(self, sketches: Array, run: Run = at_once) -> Array:
        """Put sketches in the space that the tree divides."""
        return sketches if self._tree_axes is None else project(sketches, self._tree_axes, run)

    def _homes(self, places: Array, k: int, run: Run = at_once) -> Array:
        homes = np.empty(len(places), np.int32)
        run(find_homes, self.tree, places, k, homes)
        return homes

    def _route(self, sketches: Array, homes: Array | None, k: int, group: int, run: Run) -> Walk:
        places = self._places(sketches, run)
        homes = self._homes(places, k, run) if homes is None else homes
        queries = self.leaves.prepare(sketches, run)
        return Walk.allocate(self.tree, self.leaves, queries, places, homes, group)
