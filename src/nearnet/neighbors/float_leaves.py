"""Leaves that hold the sketch as it is, for few columns and for every norm."""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels import vectors as v
from nearnet.kernels.jit import method
from nearnet.kernels.memory import aligned_empty
from nearnet.neighbors.candidates import Candidates, offer, tighten
from nearnet.neighbors.tree import LEAF_ROWS


class FloatQueries(NamedTuple):
    sketches: Array
    totals: Array  # scratch space for one leaf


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

    def fill(self, leaves: slice, sketches: Array) -> None:
        self.panels[leaves] = sketches.reshape(-1, LEAF_ROWS, sketches.shape[1]).swapaxes(1, 2)

    def prepare(self, sketches: Array) -> FloatQueries:
        return FloatQueries(sketches, np.empty(LEAF_ROWS, np.float32))

    @method
    def screen(self, visit: Visit, queries: FloatQueries, candidates: Candidates) -> None:
        norm = candidates.tolerance.norm
        for slot in visit.slots:
            totals = v.splat(np.float32(0), LEAF_ROWS)
            sketch = queries.sketches[visit.first + slot]
            for column in range(len(sketch)):
                gaps = v.load(self.panels, (visit.leaf, column, 0), LEAF_ROWS) - sketch[column]
                totals = norm.estimate(totals, gaps)
            hits = v.bits(totals <= candidates.limits[slot]) & visit.filled
            if hits:
                v.store(queries.totals, 0, totals)
                while hits:
                    place = v.lowest_bit(hits)
                    total = queries.totals[place]
                    offer(candidates, slot, visit.rows[place], total, total)
                    hits &= hits - 1
                tighten(candidates, slot)
