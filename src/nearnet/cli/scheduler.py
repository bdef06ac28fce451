"""The `--scheduler` option, which four commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from nearnet.base.workers import Workers

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Dask cluster, such as tcp://HOST:8786."),
]


@contextmanager
def connected(address: str | None) -> Iterator[Workers | None]:
    """Give the scheduler's workers, or None if there is no address."""
    if address is None:
        yield None
        return
    from nearnet.cluster.dask_map import connect, workers_of

    with connect(address) as client:
        yield workers_of(client)
