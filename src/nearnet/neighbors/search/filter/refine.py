"""Refinement: measuring exactly the candidates that the filter has left."""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.distances import (
    TILE_ROWS,
    Dense,
    Formula,
    copy_to_tile,
    tile_totals,
)
from nearnet.neighbors.search.filter.candidates import Filtered
from nearnet.neighbors.search.filter.scaling import GAIN, MARGIN, Tolerance


@kernel
def refine(
    rows: Dense,
    queries: Dense,
    formula: Formula,
    tolerance: Tolerance,
    facts: Array,
    filtered: Filtered,
    tile: Array,
) -> None:
    """Replace lower bounds by distances. A query's likeliest rule out most of its others."""
    found = filtered.found
    size = start = signed(0)
    last = found.starts[len(facts)] - 1
    ahead = min(24, 2 + 512 // rows.values.shape[1])
    for query in range(len(facts)):
        end = found.starts[query + 1]
        cutoff, stop = np.inf, start + filtered.likeliest[query]
        while start < end:
            first = size
            for i in range(unsigned(start), unsigned(stop)):
                found.rows[unsigned(size)] = found.rows[i]
                size += found.distances[i] <= cutoff
            farthest = -np.inf
            for run in range(first, size, TILE_ROWS):
                length = min(TILE_ROWS, size - run)
                for place in range(length):
                    # After this query's rows come those that are still to be looked at.
                    later = run + place + ahead
                    later = later if later < size else min(later - size + stop, last)
                    row, upcoming = found.rows[unsigned(run + place)], found.rows[unsigned(later)]
                    copy_to_tile(tile, place, rows, signed(row), signed(upcoming))
                v.store(tile, (0, 0), tile_totals(tile, queries, query, formula))
                for place in range(length):
                    found.distances[unsigned(run + place)] = formula.report(tile[0, place])
                    farthest = max(farthest, tile[0, place])
            if stop < end:
                scaled = farthest * facts[query, GAIN] + tolerance.offset
                radius = tolerance.pruning_radius(scaled, facts[query, MARGIN])
                cutoff = tolerance.norm.unroot(radius)
            start, stop = stop, end
        found.starts[query + 1] = size
