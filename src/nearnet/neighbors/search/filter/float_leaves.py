"""Leaves that hold the sketch as it is, for few columns and for every norm."""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, method
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.runtime.steps import Run
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.filter.candidates import Candidates, likeliest, offer, tighten
from nearnet.neighbors.search.filter.tree import LEAF_ROWS


class Visit(NamedTuple):
    """Some queries of a group, come to one leaf."""

    leaf: int
    rows: Array
    filled: int  # a bit for each of the leaf's places that holds a row
    first: int  # the number of the query in slot 0
    slots: Array


class FloatLeaves(NamedTuple):
    panels: Array  # (leaves, columns, LEAF_ROWS), so that a vector holds one column of many rows

    @classmethod
    def allocate(cls, leaves: int, columns: int) -> "FloatLeaves":
        return cls(aligned_empty((leaves, columns, LEAF_ROWS), np.float32))

    def fill(self, first: int, sketches: Array) -> None:
        """Store whole leaves of sketches, from leaf `first` on."""
        put_all(self, first, sketches, self.scratch())

    def scratch(self) -> None:
        """What `put` needs to work in."""

    def prepare(self, sketches: Array, run: Run) -> Array:
        return sketches

    @method
    def put(self, leaf: int, sketches: Array, scratch: None) -> None:
        for column in range(sketches.shape[1]):
            values = self.panels[leaf, column]
            for place in range(LEAF_ROWS):
                values[place] = sketches[place, column]

    @method
    def screen(self, visit: Visit, queries: Array, candidates: Candidates) -> int:
        """Offer the rows that may matter, and return how many queries met the rows in full."""
        norm = candidates.tolerance.norm
        for slot in visit.slots:
            totals = v.splat(np.float32(0), LEAF_ROWS)
            sketch = queries[visit.first + slot]
            for column in range(len(sketch)):
                gaps = sketch[column] - v.load(self.panels, (visit.leaf, column, 0), LEAF_ROWS)
                totals = norm.estimate(totals, gaps)
            waiting = v.bits(totals <= candidates.limits[slot]) & visit.filled
            while waiting:
                hits = likeliest(candidates, slot, totals, waiting)
                waiting ^= hits
                while hits:
                    place = v.lowest_bit(hits)
                    total = candidates.totals[place]
                    offer(candidates, slot, visit.rows[place], total, total)
                    hits &= hits - 1
                tighten(candidates, slot)
                if waiting:
                    totals = v.load(candidates.totals, 0, LEAF_ROWS)
                    waiting &= v.bits(totals <= candidates.limits[slot])
        return len(visit.slots)


@kernel
def put_all(leaves: Any, first: int, sketches: Array, scratch: Any) -> None:
    for start in range(0, len(sketches), LEAF_ROWS):
        leaves.put(first + start // LEAF_ROWS, sketches[start : start + LEAF_ROWS], scratch)


@inline
def first_places(count: int) -> int:
    return ~(-2 << (count - 1))
