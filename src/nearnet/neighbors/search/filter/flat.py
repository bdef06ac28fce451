"""The screen with no index: each leaf is made as the queries come to it, and then forgotten.

It costs little to set up, so it suits small tables, and a few queries against many rows.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import method, signed
from nearnet.kernels.runtime.steps import Run
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.search.distances import Dense, Formula
from nearnet.neighbors.search.duplicates import find_duplicates
from nearnet.neighbors.search.filter.candidates import Candidates
from nearnet.neighbors.search.filter.float_leaves import FloatLeaves, Visit, first_places
from nearnet.neighbors.search.filter.integer_leaves import IntegerLeaves
from nearnet.neighbors.search.filter.refine import Screen, block_rows
from nearnet.neighbors.search.filter.scaling import Sketcher, sketch_rows
from nearnet.neighbors.search.filter.tree import LEAF_ROWS


class FlatScreen(Screen):
    @classmethod
    def plan(cls, rows: Dense, formula: Formula) -> "FlatScreen | None":
        """Return None if the distances among these rows cannot be bounded."""
        count, columns = rows.values.shape
        sketcher = Sketcher.plan(rows, formula)
        parts = blocks(count, block_rows(columns))
        if sketcher is None or not all(sketcher.can_screen(rows.values[part]) for part in parts):
            return None
        duplicates = find_duplicates(rows.values)
        distinct = (
            np.flatnonzero(np.diff(duplicates.starts))
            if len(duplicates.starts)
            else np.arange(count)
        )
        screen = cls(rows, formula, sketcher, duplicates, distinct.astype(np.int32))
        screen.row_bytes = 4 * columns
        return screen

    def _route(
        self, sketches: Array, homes: Array | None, k: int, group: int, run: Run
    ) -> "_InOrder":
        width = self.sketcher.width
        leaf: FloatLeaves | IntegerLeaves = (
            IntegerLeaves.allocate(1, width, np.int16)
            if self._suits_integers()
            else FloatLeaves.allocate(1, width)
        )
        return _InOrder(
            self.rows,
            self.distinct,
            self.sketcher,
            leaf.prepare(sketches, run),
            leaf,
            np.zeros((LEAF_ROWS, width), np.float32),
            leaf.scratch(),
            np.arange(group, dtype=np.uint32),
        )


class _InOrder(NamedTuple):
    rows: Dense
    numbers: Array
    sketcher: Sketcher
    queries: Any
    leaf: Any
    sketches: Array  # of the leaf's rows
    scratch: Any
    slots: Array

    @method
    def travel(self, candidates: Candidates, first: int, size: int) -> tuple[int, int]:
        """Take a group past the rows. Returns its visits to leaves, and those made in full."""
        visits = 0
        for start in range(0, len(self.numbers), LEAF_ROWS):
            numbers = self.numbers[start : start + LEAF_ROWS]
            sketch_rows(self.sketcher, self.rows, numbers, self.sketches)
            self.leaf.put(signed(0), self.sketches, self.scratch)
            visit = Visit(signed(0), numbers, first_places(len(numbers)), first, self.slots[:size])
            visits += self.leaf.screen(visit, self.queries, candidates)
        return visits, visits
