"""A segment: rows that were stored together, with their numbers, targets and tombstones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearnet.base.state import cached
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.search.brute.bits import Bits
from nearnet.neighbors.search.metrics import Metric, stored_dtype
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.targets import Targets

# Rows that are merged are copied this many at a time, so that no third copy of them is made.
_ROWS_AT_ONCE = 2**12


@dataclass(frozen=True, eq=False)
class Segment:
    """Its arrays never change. Removing rows makes another segment, which shares its index.

    The rows are an array, a CSR matrix or packed `Bits`. `targets` are class codes or floats, with
    a column for each output if there are several.
    """

    rows: Data
    numbers: Array  # ascending
    metric: Metric
    targets: Array | None = None
    weights: Array | None = None
    live: Array | None = None  # False for a row that has been removed
    _shared: dict[str, Any] = field(default_factory=dict)

    @cached
    def live_count(self) -> int:
        return len(self.numbers) if self.live is None else int(np.count_nonzero(self.live))

    @cached
    def voters(self) -> Array | None:
        """Which rows vote, if not all: those that are live and have some weight."""
        if self.weights is None or self.weights.all():
            return self.live
        return self.weights > 0 if self.live is None else (self.weights > 0) & self.live

    @cached
    def outputs(self) -> list[Targets]:
        """What the vote counts: all numeric outputs at once, or each column of classes."""
        if "outputs" not in self._shared:
            assert self.targets is not None
            is_whole = self.targets.ndim == 1 or self.targets.dtype.kind == "f"
            columns = [self.targets] if is_whole else list(self.targets.T)
            repeats = None if self.weights is None else repeats_of(self.weights)
            self._shared["outputs"] = [Targets(one, self.weights, repeats) for one in columns]
        return self._shared["outputs"]  # type: ignore[no-any-return]

    def searcher(self, n_jobs: int | None, voting: bool, among: Array | None = None) -> Searcher:
        """Return a search of the live or the voting rows, whose numbers are true in `among`."""
        if "searcher" not in self._shared:
            self._shared.setdefault("searcher", Searcher(self.rows, self.metric, n_jobs))
        searcher: Searcher = self._shared["searcher"]
        allowed = self.voters if voting else self.live
        if among is not None:
            chosen = among[self._range] if self._range else among.take(self.numbers)
            searcher = searcher.among(chosen if allowed is None else chosen & allowed)
        elif allowed is not None:
            kept = vars(self).setdefault("_searchers", {})
            if voting not in kept:
                kept[voting] = searcher.among(allowed)
            searcher = kept[voting]
        searcher.n_jobs = n_jobs
        return searcher

    @cached
    def _range(self) -> slice | None:
        """The numbers as a slice, if none is missing."""
        first, last = self.numbers[[0, -1]].tolist()
        return slice(first, last + 1) if last - first < len(self.numbers) else None

    def numbers_at(self, places: Array) -> Array:
        if self._range is None:
            return self.numbers.take(places)
        first: int = self._range.start
        return np.asarray(places + np.int64(first)) if first else places

    def places_of(self, numbers: Array) -> Array:
        """Return where the live rows with any of these numbers are."""
        places = np.searchsorted(self.numbers, numbers).clip(max=len(self.numbers) - 1)
        places = places[self.numbers[places] == numbers]
        return np.asarray(places if self.live is None else places[self.live[places]])

    def without(self, places: Array) -> "Segment":
        live = np.ones(len(self.numbers), bool) if self.live is None else self.live.copy()
        live[places] = False
        return replace(self, live=live)

    def with_targets(self, targets: Array | None, weights: Array | None) -> "Segment":
        shared = {name: one for name, one in self._shared.copy().items() if name == "searcher"}
        return replace(self, targets=targets, weights=weights, _shared=shared)


def repeats_of(weights: Array) -> Array:
    """A row of weight 3 counts towards k as three rows would. A light one still counts as one."""
    return np.maximum(weights.astype(np.int64), weights > 0)


def merge_segments(parts: Sequence[Segment]) -> Segment:
    """Copy the live rows of consecutive segments into a new one."""
    kept = [slice(None) if part.live is None else np.flatnonzero(part.live) for part in parts]

    def joined(name: str) -> Any:
        if getattr(parts[0], name) is None:
            return None
        return np.concatenate([getattr(one, name)[at] for one, at in zip(parts, kept, strict=True)])

    rows = _live_rows(parts)
    return Segment(rows, joined("numbers"), parts[0].metric, joined("targets"), joined("weights"))


def _live_rows(parts: Sequence[Segment]) -> Data:
    first, dtype = parts[0].rows, np.result_type(*(part.rows.dtype for part in parts))
    if sparse.issparse(first) or all(isinstance(part.rows, Bits) for part in parts):
        pieces = [part.rows if part.live is None else part.rows[part.live] for part in parts]
        if isinstance(first, Bits):
            return Bits(np.concatenate([piece.packed for piece in pieces]), first.shape[1])
        return sparse.csr_array(sparse.vstack(pieces, format="csr", dtype=dtype))
    count, end = sum(part.live_count for part in parts), 0
    rows = np.empty((count, first.shape[1]), stored_dtype(dtype))
    for part in parts:
        for block in blocks(len(part.numbers), _ROWS_AT_ONCE):
            piece = part.rows[block]
            piece = piece.toarray() if isinstance(piece, Bits) else piece
            piece = piece if part.live is None else piece[part.live[block]]
            rows[end : end + len(piece)] = piece
            end += len(piece)
    return rows
