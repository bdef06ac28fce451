"""The filter with an index: a tree, whose leaves hold the rows in the form quickest to filter."""

from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.neighbors.search.distances import Dense
from nearnet.neighbors.search.duplicates import NO_DUPLICATES, find_duplicates, sample_numbers
from nearnet.neighbors.search.filter.all_pairs import all_pairs_tasks, suits_all_pairs
from nearnet.neighbors.search.filter.candidates import GROUP, Candidates, Filtered
from nearnet.neighbors.search.filter.flat import (
    MOST_CANDIDATES,
    FlatFilter,
    Leaves,
    Queries,
    prepare,
)
from nearnet.neighbors.search.filter.float_leaves import FloatLeaves
from nearnet.neighbors.search.filter.integer_leaves import IntegerLeaves
from nearnet.neighbors.search.filter.pca import (
    FEWEST_AXES,
    choose_axes,
    projection_error,
    relative_cost,
)
from nearnet.neighbors.search.filter.refine import refine
from nearnet.neighbors.search.filter.scaling import MARGIN
from nearnet.neighbors.search.filter.traversal import Walk, traverse
from nearnet.neighbors.search.filter.tree import LEAF_ROWS, MOST_COLUMNS, find_homes, grow_tree
from nearnet.neighbors.search.listing import repeat_for_duplicates
from nearnet.neighbors.search.ranking import Found, Limit
from nearnet.neighbors.search.request import Plan, Request, Task

# With floats, it counts for more that the queries of a group stay close together.
_FLOAT_GROUP, _FEWEST_IN_GROUP = 128, 16
# With fewer rows or columns than this, projecting a query costs more than it saves.
_FEWEST_FOR_PCA = 4096, 48
_TRIAL_QUERIES, _TRIAL_K = 12, 10
_SPARE_CANDIDATES = 2000
# Queries that are prepared for these are only scaled.
_NO_LEAVES = FloatLeaves.allocate(0, 0)


class Index:
    leaves: Leaves

    def __init__(self, flat: FlatFilter, threads: int) -> None:
        self.flat = flat.at_least(np.int8)
        self._block_rows = max(1, 2**17 // flat.scaler.width)
        # The share of the leaves that boxes do not rule out, if a trial has measured it.
        self.visited_share = 0.0
        self._projection_cost = 0.0
        if (axes := self._choose_axes()) is not None:
            scaler = flat.scaler._replace(axes=axes, axis_error=2 * projection_error(axes))
            self.flat = self.flat._replace(scaler=scaler)
        self._grow_tree(threads)
        self._fill_leaves(threads)
        while self._is_too_coarse() and (finer := self.flat.finer()):
            del self.leaves
            self.flat = finer
            self._fill_leaves(threads)

    def _sample(self, size: int) -> Array:
        return self.flat.distinct[sample_numbers(len(self.flat.distinct), size)]

    def _scale(self, numbers: Array) -> Array:
        return self.flat.scaler.rows(self.flat.scan.rows, numbers).values

    def _choose_axes(self) -> Array | None:
        count, width = len(self.flat.distinct), self.flat.scaler.width
        if self.flat.dtype is np.float32 or np.less((count, width), _FEWEST_FOR_PCA).any():
            return None
        return choose_axes(self._scale(self._sample(min(count // 8, 8 * width, 2048))))

    def _grow_tree(self, threads: int) -> None:
        numbers, scaler = self.flat.distinct, self.flat.scaler
        columns = np.arange(FEWEST_AXES if scaler.axes.size else scaler.width, dtype=np.uint32)
        if len(columns) > MOST_COLUMNS:
            spreads = np.abs(self._scale(self._sample(128))).mean(axis=0)
            columns = columns[np.sort(np.argsort(-spreads)[:MOST_COLUMNS])]
        self.flat = self.flat._replace(scaler=scaler._replace(box_columns=columns))
        # This one makes the same points, for less work.
        self._placer = self.flat._replace(scaler=self.flat.scaler.keeping_axes(FEWEST_AXES))
        points = np.empty((len(numbers), len(columns)), np.float32)

        def place(part: slice) -> None:
            points[part] = self._placer.scaler.rows(self.flat.scan.rows, numbers[part]).points

        parallel_map(place, blocks(len(numbers), self._block_rows), threads)
        self.cuts, self.tree = grow_tree(points, numbers, threads)

    def _homes(self, points: Array, k: int) -> Array:
        homes = np.empty((len(points), 2), np.int32)
        find_homes(self.cuts, points, k, homes)
        return homes

    def _fill_leaves(self, threads: int) -> None:
        numbers = self.tree.rows
        leaves = self.flat.new_leaves(len(numbers), self.flat.scaler.axes.shape[1])
        parallel_map(
            lambda part: self.flat.fill(leaves, part.start, numbers[part].ravel()),
            blocks(len(numbers), max(1, 2 * self._block_rows // LEAF_ROWS)),
            threads,
        )
        self.leaves = leaves

    def _is_too_coarse(self) -> bool:
        """Search for a few rows, to see if the leaves' precision and projection pay."""
        if not isinstance(self.leaves, IntegerLeaves):
            return False
        request = Request(
            self.flat.scan.rows.as_array(), self._sample(_TRIAL_QUERIES), Limit(_TRIAL_K)
        )
        capacity = self._capacity(_TRIAL_K)
        queries = self.flat.prepared(request, self.leaves)
        walk, candidates, filtered = self._allocate(request, queries, capacity)
        count, visits, whole_visits = traverse(
            self.tree, self.leaves, queries.encoded, walk, candidates, 0, filtered
        )
        starts, _, distances = filtered.found
        sizes = np.where(filtered.likeliest < 0, 4 * capacity, np.diff(starts))[:count]
        refine(*self.flat.refining(queries.exact, queries.facts[:count], filtered))
        # Rows that truly tie would get through any filter.
        tied = [
            np.count_nonzero(own <= np.sort(own)[:_TRIAL_K].max(initial=-np.inf))
            for own in np.split(distances[: starts[count]], starts[1:count])
        ]
        axis_count, columns = self.flat.scaler.axes.shape[1], self.flat.scaler.width
        work = whole_visits + (visits * relative_cost(columns, axis_count, 0) if axis_count else 0)
        # Measuring a needless candidate costs about as much as visiting a leaf and a half.
        if np.sort(sizes - tied)[3 * count // 4] > 40 + work / count / 1.5:
            return True
        self.visited_share = visits / count / len(self.tree.rows)
        # These scattered queries get past the projection more often than a real group would.
        if axis_count:
            self._projection_cost = relative_cost(columns, axis_count, 0.8 * whole_visits / visits)
            self.flat, self.leaves = self._projecting_up_to(1)
        return False

    def _projecting_up_to(self, cost: float) -> tuple[FlatFilter, Leaves]:
        """The filter and the leaves, less the projection if its relative cost is over this."""
        if self._projection_cost <= cost or not isinstance(self.leaves, IntegerLeaves):
            return self.flat, self.leaves
        return self.flat._replace(scaler=self._placer.scaler), self.leaves.without_projection()

    def tasks(self, request: Request) -> list[Task]:
        """Search once for each distinct query, where the rows suggest that many are equal."""
        equal, queries = NO_DUPLICATES, request.queries
        if request.is_all_rows:
            equal = self.flat.duplicates
        elif (
            len(self.flat.duplicates.starts)
            and isinstance(queries, np.ndarray)
            and len(request.numbers) == len(queries) > GROUP
        ):
            equal = find_duplicates(np.ascontiguousarray(queries))
        if not len(equal.starts):
            return self._distinct_tasks(request)
        tasks = self._distinct_tasks(request._replace(numbers=equal.distinct(len(queries))))
        return [
            (repeated for batch in task for repeated in repeat_for_duplicates(batch, equal))
            for task in tasks
        ]

    def _distinct_tasks(self, request: Request) -> list[Task]:
        """Sort the queries by their homes, so that those of a group go the same way."""
        count, k = len(request.numbers), request.limit.k
        capacity = self._capacity(k)
        if self.visited_share > 0.6 and suits_all_pairs(self.flat, request):
            # A pair gets past the projection if either of its rows needs it to.
            flat, leaves = self._projecting_up_to(0.7)
            return all_pairs_tasks(flat, self.tree, leaves, request, self._task)
        size = self._task_size(count, k, capacity, request.threads)
        if count <= _FEWEST_IN_GROUP or len(self.tree.children) == 1:
            return [self._task(request.part(part), capacity) for part in blocks(count, size)]

        def locate(part: slice) -> Array:
            queries = self._placer.prepared(request.part(part), _NO_LEAVES)
            return self._homes(queries.scaled.points, k)

        parts = blocks(count, min(self._block_rows, 2**13))
        homes = np.concatenate(parallel_map(locate, parts, request.threads))
        order = np.sort(homes[:, 0].astype(np.int64) << 32 | np.arange(count)) & 0xFFFFFFFF
        shares = [order[part] for part in blocks(count, size)]
        return [self._task(request.part(some), capacity, homes.take(some, 0)) for some in shares]

    def _task_size(self, count: int, k: int, capacity: int, threads: int) -> int:
        """Cut the queries into equal tasks, enough to balance and each worth a thread's while."""
        largest = max(min(self._block_rows, 2**15 // (k or 16)), self._group_size(capacity))
        if count * (len(self.flat.distinct) * self.flat.scaler.width + 2**12 * k) < 2**24:
            return largest
        smallest = 8 * GROUP if self.flat.dtype is np.float32 else GROUP
        tasks = threads * max(
            -(-count // (largest * threads)), min(4, count // smallest // threads)
        )
        return -(-count // tasks)

    def _capacity(self, k: int) -> int:
        # Floats let few needless rows through, and memory costs time when it is first touched.
        return self.flat.capacity(k, 0 if self.flat.dtype is np.float32 else _SPARE_CANDIDATES)

    def _group_size(self, capacity: int) -> int:
        in_time = max(3 * self.flat.most_pairs() // len(self.flat.distinct), _FEWEST_IN_GROUP)
        group = _FLOAT_GROUP if self.flat.dtype is np.float32 else GROUP
        return max(1, min(group, in_time, MOST_CANDIDATES // capacity))

    def _allocate(
        self, request: Request, queries: Queries, capacity: int, homes: Array | None = None
    ) -> tuple[Walk, Candidates, Filtered]:
        count, k = len(request.numbers), request.limit.k
        group = min(self._group_size(capacity), count)
        walk = Walk(
            queries.scaled.points,
            self._homes(queries.scaled.points, k) if homes is None else homes,
            queries.facts,
            self.flat.dtype is np.float32,
            self.flat.most_pairs(),
            *Walk.new_scratch(self.tree, group),
        )
        size = group * capacity + (count - 1) * (2 * k + 32 if k else 64)
        candidates = self.flat.new_candidates(request, self.tree.rows.ravel(), group, capacity)
        return walk, candidates, Filtered.allocate(count, size)

    def _task(self, request: Request, capacity: int, homes: Array | None = None) -> Task:
        queries = self.flat.prepared(request, self.leaves)
        walk, candidates, out = self._allocate(request, queries, capacity, homes)
        start, is_given_up = 0, np.empty(len(request.numbers), bool)
        while start < len(is_given_up):
            count, _, _ = traverse(
                self.tree, self.leaves, queries.encoded, walk, candidates, start, out
            )
            part, start = slice(start, start + count), start + count
            exact = Dense(*(array[part] for array in queries.exact))
            refine(*self.flat.refining(exact, queries.facts[part], out))
            is_given_up[part] = out.likeliest[:count] < 0
            found = Found(out.found.starts[: count + 1].copy(), *out.found[1:])
            yield from self.flat.answer(request.part(part), found, is_given_up[part])
        if is_given_up.any():
            request = request.part(is_given_up)
            # More candidates cost less than another pass over the rows, up to a point.
            if 8 * capacity < len(self.flat.distinct) // 8:
                yield from self._task(request, 8 * capacity)
            else:
                yield from self.flat.fall_back(request, queries.facts[is_given_up, MARGIN])

    def plan(self, exact: Dense, request: Request) -> Plan:
        k, queries = request.limit.k, self.flat.new_queries(exact, self.leaves)
        capacity = self._capacity(k)
        walk, candidates, out = self._allocate(request, queries, capacity)
        calls: list[tuple[Any, ...]] = [
            (prepare, self.flat.scaler, self.leaves, queries),
            (find_homes, self.cuts, walk.points, k, walk.homes),
            (traverse, self.tree, self.leaves, queries.encoded, walk, candidates, 0, out),
            (refine, *self.flat.refining(exact, queries.facts, out)),
        ]
        return Plan(calls, out.found, request.mask.restrict(self.flat.duplicates)[1])
