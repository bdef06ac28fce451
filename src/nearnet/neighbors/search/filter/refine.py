"""Refinement: measuring exactly the candidates that the filter has left."""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import as_mask
from nearnet.neighbors.search.distances import (
    TILE_ROWS,
    Dense,
    Formula,
    copy_to_tile,
    tile_totals,
)
from nearnet.neighbors.search.filter.candidates import Filtered
from nearnet.neighbors.search.filter.scaling import GAIN, MARGIN, Tolerance
from nearnet.neighbors.search.top_k import first_bits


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
            farthest = v.splat(-np.inf, TILE_ROWS)
            for run in range(first, size, TILE_ROWS):
                length = min(TILE_ROWS, size - run)
                for place in range(length):
                    # After this query's rows come those that are still to be looked at.
                    later = run + place + ahead
                    later = later if later < size else min(later - size + stop, last)
                    row, upcoming = found.rows[unsigned(run + place)], found.rows[unsigned(later)]
                    copy_to_tile(tile, place, rows, signed(row), signed(upcoming))
                totals = tile_totals(tile, queries, query, formula)
                v.store_first(found.distances, run, formula.report_each(totals), length)
                is_row = as_mask(first_bits(length), TILE_ROWS)
                farthest = v.where(is_row, v.maximum(farthest, totals), farthest)
            if stop < end:
                scaled = v.largest(farthest) * facts[query, GAIN] + tolerance.offset
                radius = tolerance.pruning_radius(scaled, facts[query, MARGIN])
                cutoff = tolerance.norm.unroot(radius)
            start, stop = stop, end
        found.starts[query + 1] = size
