"""Where work over shards runs: a `map` function, and how much it can take on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nearnet.base.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Like the built-in, it gives results in order. It may run a task twice, or in another process.
Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Workers(NamedTuple):
    """`map` runs `slots` tasks at once, and each may work on `shard_bytes` of rows.

    The two figures decide how work is cut up, and never change a result.
    """

    map: Map = map
    slots: int = 1
    shard_bytes: int = 2**26

    def run(
        self, description: str, task: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Map under a progress bar."""
        with track(description, len(items)) as advance:
            for result in self.map(task, items):
                advance(1)
                yield result


HERE = Workers()

_searching: ContextVar[Workers] = ContextVar("searching", default=HERE)


@contextmanager
def searching_on(workers: Workers) -> Iterator[None]:
    """Have these workers do every search of shards that this block asks of any model."""
    token = _searching.set(workers)
    try:
        yield
    finally:
        _searching.reset(token)


def search_workers() -> Workers:
    return _searching.get()
