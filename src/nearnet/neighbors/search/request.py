"""What every method of search is asked, and how it answers."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.neighbors.search.duplicates import Duplicates, group_by
from nearnet.neighbors.search.ranking import Found, Limit, Neighborhoods

# Work for one thread, in short steps that each answer some of the queries.
Task: TypeAlias = Iterator[Neighborhoods]


class Mask:
    """The rows that a search may find: where `allowed` is true or, if it is empty, all."""

    def __init__(self, allowed: Array) -> None:
        self.allowed = allowed
        self._restricted: tuple[Array, Duplicates] | None = None

    def restrict(self, duplicates: Duplicates) -> tuple[Array, Duplicates]:
        """Return the rows that stand for an allowed one, and the groups of the allowed alone."""
        if not len(self.allowed) or not len(duplicates.starts):
            return self.allowed, duplicates
        if self._restricted is None:
            groups = group_by(np.where(self.allowed, duplicates.firsts, -1))
            self._restricted = groups.starts[1:] != groups.starts[:-1], groups
        return self._restricted


NO_MASK = Mask(np.empty(0, bool))


class Request(NamedTuple):
    queries: Data
    numbers: Array  # which of the queries to answer, as int32
    limit: Limit
    mask: Mask = NO_MASK
    threads: int = 1
    is_all_rows: bool = False  # whether the queries are the searched rows, every one in order

    def part(self, which: slice | Array) -> "Request":
        """The request for some of these queries, on one thread."""
        return Request(self.queries, self.numbers[which], self.limit, self.mask)

    def block(self) -> Data:
        """The queries to answer, side by side."""
        if type(self.queries) is np.ndarray and self.queries.flags.c_contiguous:
            return self.queries.take(self.numbers, axis=0)
        return self.queries[self.numbers]


class Method(Protocol):
    def tasks(self, request: Request) -> list[Task]: ...


class Plan(NamedTuple):
    """Kernel calls that search for whatever query is in a fixed array, and where they answer."""

    calls: list[tuple[Any, ...]]  # each is a kernel, followed by its arguments
    found: Found  # not yet sorted; empty if the query needs another method
    duplicates: Duplicates
