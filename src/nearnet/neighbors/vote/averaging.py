"""The voting rule for numbers: the neighbours' mean target, by the weights of their votes."""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, signed, unsigned
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.search.ranking import tie_window
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.interpreting import run_kernel
from nearnet.neighbors.vote.sums import total
from nearnet.neighbors.vote.weighting import Weights, row_weight, rows_within, weigh, weight_of


def averages(neighbors: NeighborCounts, ks: Array, weights: Weights, run: Run = at_once) -> Array:
    """Return the means at each of the ascending `ks`, of shape (queries, ks, outputs)."""
    if callable(weights) and len(ks) > 1:
        return np.hstack([averages(neighbors, k, weights) for k in ks[:, None]])
    outputs = neighbors.sums.digits.shape[1] - neighbors.weighted
    means = np.empty((len(neighbors.starts) - 1, len(ks), outputs))
    table = weigh(neighbors, ks[-1], weights, run)
    steps = neighbors.starts[-1] * outputs + 2 * means.size
    run_kernel(run, steps, _average, neighbors, ks, table, means)
    return means


@kernel
def _average(neighbors: NeighborCounts, ks: Array, table: Array, means: Array) -> None:
    """Average at each k in turn. Rows that are closer at one k are closer at the next, and stay."""
    distances, counts, digits = neighbors.distances, neighbors.counts, neighbors.sums.digits
    for query in range(len(means)):
        end = neighbors.starts[query + 1]
        for output in range(means.shape[2]):
            kth = first_tied = neighbors.starts[query]
            rows_to_kth, rows_closer, kept_sum, kept_weight = signed(counts[kth]), 0, 0.0, 0.0
            for turn, k in enumerate(ks):
                while rows_to_kth < k and kth + 1 < end:
                    kth += 1
                    rows_to_kth += counts[unsigned(kth)]
                nearest_tied, farthest_tied = tie_window(distances[unsigned(kth)])
                while distances[unsigned(first_tied)] < nearest_tied:
                    rows = counts[unsigned(first_tied)]
                    share = weight_of(table, query, rows_closer, rows_closer + rows) / rows
                    kept_sum += share * total(digits, unsigned(first_tied), output)
                    kept_weight += share * row_weight(neighbors, unsigned(first_tied))
                    first_tied, rows_closer = first_tied + 1, rows_closer + rows
                stop, rows_tied = rows_within(neighbors, first_tied, end, farthest_tied)
                share = weight_of(table, query, rows_closer, min(k, rows_to_kth)) / rows_tied
                whole_sum, whole_weight = kept_sum, kept_weight
                for entry in range(unsigned(first_tied), unsigned(stop)):
                    whole_sum += share * total(digits, entry, output)
                    whole_weight += share * row_weight(neighbors, entry)
                means[query, turn, output] = whole_sum / whole_weight
