"""The `--scheduler` option, which four commands share."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any

from typer import Option

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Dask cluster, such as tcp://HOST:8786."),
]


def connected(address: str | None) -> AbstractContextManager[Any]:
    """Give a client of the scheduler, or None if there is no address."""
    if address is None:
        return nullcontext()
    from nearnet.cluster.dask_map import connect

    return connect(address)
