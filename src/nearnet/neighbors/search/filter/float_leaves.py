"""Leaves that hold the scaled rows as they are, for few columns and for every norm.

A *leaf* is up to LEAF_ROWS rows, which a query meets in one go. `IntegerLeaves` has the same
methods, and the kernels are compiled for one or the other.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, method, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.filter.candidates import Candidates, Visit, offer_leaf
from nearnet.neighbors.search.filter.scaling import Scaled
from nearnet.neighbors.search.filter.tree import LEAF_ROWS


class FloatLeaves(NamedTuple):
    panels: Array  # (leaves, columns, LEAF_ROWS), so that a vector holds one column of many rows

    @classmethod
    def allocate(cls, leaves: int, columns: int) -> "FloatLeaves":
        return cls(aligned_empty((leaves, columns, LEAF_ROWS), np.float32))

    def new_encoded(self, scaled: Scaled) -> Array:
        """Make room for these scaled rows or queries in the form that the leaves work with."""
        return scaled.values

    @method
    def encode_queries(self, scaled: Scaled, encoded: Array) -> None:
        pass

    @method
    def fill_leaf(self, leaf: int, scaled: Scaled, encoded: Array) -> None:
        transpose(encoded, self.panels[leaf])

    @method
    def fetch_leaf(self, leaf: int) -> None:
        """Start to bring a leaf from memory."""
        fetch_start(self.panels, leaf)

    @method
    def filter_leaf(self, visit: Visit, queries: Array, candidates: Candidates) -> int:
        """Offer the rows that may matter, and return how many queries met them in all columns."""
        norm = candidates.tolerance.norm
        for slot in visit.slots:
            totals = v.splat(np.float32(0), LEAF_ROWS)
            query = queries[unsigned(visit.first + slot)]
            for column in range(unsigned(len(query))):
                gaps = query[column] - v.load(self.panels, (visit.leaf, column, 0), LEAF_ROWS)
                totals = norm.estimate(totals, gaps)
            offer_leaf(candidates, slot, visit, totals, totals)
        return len(visit.slots)


@inline
def transpose(source: Array, out: Array) -> None:
    for column in range(len(out)):
        for row in range(out.shape[1]):
            # A vector of one lane keeps LLVM from using gather instructions, which are slow.
            v.store(out, (column, row), v.load(source, (row, column), 1))


@inline
def fetch_start(panels: Array, panel: int) -> None:
    """Prefetch the start of a panel. The processor foresees the rest by itself."""
    for start in range(0, min(panels.shape[1] * panels.shape[2], 1024), 16):
        v.prefetch(panels, (panel, 0, start))
