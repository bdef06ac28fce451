"""Tables too large for one machine, on Dask. docs/clusters.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearnet.cluster.jobs import evaluate, predict, sweep, train

__all__ = ["evaluate", "predict", "sweep", "train"]


def __getattr__(name: str) -> Any:
    # Dask's scheduler imports this package, and has no use for the models.
    if name not in __all__:
        raise AttributeError(f"module 'nearnet.cluster' has no attribute {name!r}")
    return getattr(import_module("nearnet.cluster.jobs"), name)
