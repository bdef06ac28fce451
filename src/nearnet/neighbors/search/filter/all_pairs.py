"""The neighbours of every row among the others, with each pair compared once.

Every row holds its candidates at the same time, and each bound is offered to both of its rows.
The leaves are cut into blocks. In round r, block i meets block i XOR r: so threads never share a
block, and blocks that are near in the tree meet first, which tightens the cutoffs early.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.neighbors.search.brute.dense import dense_queries
from nearnet.neighbors.search.filter.candidates import GROUP, close_some, open_all
from nearnet.neighbors.search.filter.flat import FlatFilter, visit_leaves
from nearnet.neighbors.search.filter.integer_leaves import Encoded
from nearnet.neighbors.search.filter.quantization import Quantized
from nearnet.neighbors.search.filter.refine import refine
from nearnet.neighbors.search.filter.tree import LEAF_ROWS, Tree
from nearnet.neighbors.search.request import Request, Task

_BYTES_PER_CANDIDATE = 12
_FEWEST_BLOCK_LEAVES, _MOST_BLOCK_LEAVES = 16, 128


def _capacity(k: int) -> int:
    return 64 + 7 * k


def suits_all_pairs(flat: FlatFilter, request: Request) -> bool:
    """It needs symmetric distances, and memory for all the candidates."""
    k, count = request.limit.k, len(flat.distinct)
    memory = count * _capacity(k) * _BYTES_PER_CANDIDATE
    return (
        request.is_all_rows
        and k > 0
        and count > 2 * _FEWEST_BLOCK_LEAVES * LEAF_ROWS
        and not (len(request.mask.allowed) or len(flat.scaler.extra_column))
        and memory <= 2**28 + flat.scan.rows.values.nbytes
    )


def all_pairs_tasks(
    flat: FlatFilter,
    tree: Tree,
    leaves: Any,
    request: Request,
    retry: Callable[[Request, int], Task],
) -> list[Task]:
    """Filter now, and return the tasks that refine. `retry` searches for those given up."""
    threads, k, numbers, sizes = request.threads, request.limit.k, tree.rows.ravel(), tree.sizes
    # The slot of a row is its place among the leaves, some of which are not full.
    is_row = (np.arange(LEAF_ROWS) < sizes[:, None]).ravel()
    encoded, facts = _encode(flat, leaves, request._replace(numbers=numbers))
    candidates = flat.new_candidates(request, numbers, len(numbers), _capacity(k))._replace(
        serves_far=False
    )
    facts[~is_row] = np.inf
    open_all(candidates, facts)
    size = min(max(len(sizes) // (16 * threads), _FEWEST_BLOCK_LEAVES), _MOST_BLOCK_LEAVES)
    parts = blocks(len(sizes), size)
    places = [slice(part.start * LEAF_ROWS, part.stop * LEAF_ROWS) for part in parts]
    slots = [(np.flatnonzero(is_row[part]) + part.start).astype(np.uint32) for part in places]

    def meet(pair: tuple[int, int]) -> None:
        one, other = pair
        own = encoded._replace(scratch=leaves.new_scratch(GROUP))
        shared = candidates._replace(scratch=np.empty_like(candidates.scratch))
        part, position = parts[other], places[other].start
        visit_leaves(
            leaves, part.start, position, sizes[part], own, slots[one], shared, one != other
        )
        advance(1)

    with track("Comparing rows", len(parts) * (len(parts) + 1) // 2) as advance:
        for turn in range(1 << (len(parts) - 1).bit_length()):
            pairs = [(i, i ^ turn) for i in range(len(parts)) if i <= i ^ turn < len(parts)]
            parallel_map(meet, pairs, threads)

    def finish(part: slice) -> Task:
        some, filtered = (
            request._replace(numbers=numbers[part]),
            close_some(candidates, part, False),
        )
        exact = dense_queries(some.block(), flat.scan.formula)
        refine(*flat.refining(exact, facts[part], filtered))
        is_given_up = filtered.likeliest < 0
        yield from flat.answer(some, filtered.found, is_given_up)
        if (is_given_up := is_given_up & is_row[part]).any():
            yield from retry(some.part(is_given_up), flat.capacity(k, len(numbers)))

    return [finish(part) for part in blocks(len(numbers), max(1, 2**18 // flat.scaler.width))]


def _encode(flat: FlatFilter, leaves: Any, request: Request) -> tuple[Encoded, Array]:
    """Prepare all the queries a block at a time, and keep just their integers and facts."""

    def encode(part: slice) -> tuple[Encoded, Array]:
        queries = flat.prepared(request.part(part), leaves)
        return queries.encoded, queries.facts

    parts = blocks(len(request.numbers), max(1, 2**17 // flat.scaler.width))
    encoded, facts = zip(*parallel_map(encode, parts, request.threads), strict=True)
    projected, whole = (Quantized.join([one[level] for one in encoded]) for level in (0, 1))
    streaks = np.zeros(len(request.numbers), np.int32)
    return Encoded(projected, whole, streaks, encoded[0].scratch), np.concatenate(facts)
