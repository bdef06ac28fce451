"""The four workflows on a Dask client or, with None, in this process.

Each passes its further keywords to the function of the same name in `nearnet`.
"""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

from nearnet.auto import answers, assessment
from nearnet.base.workers import Workers

# What trains is imported where it is used, so that predicting can do without scikit-learn.
if TYPE_CHECKING:
    from distributed import Client

    from nearnet.auto.training import TrainingResult
    from nearnet.neighbors.sweep import Curve

# A `distributed.Client`; None for this process; or any other `map`.
Where: TypeAlias = "Client | Workers | None"
PathName: TypeAlias = str | PathLike[str]
NameOrPosition: TypeAlias = str | int | None


def train(
    client: Where,
    source: PathName,
    target: NameOrPosition,
    output: PathName,
    model: Any = None,
    **more: Any,
) -> TrainingResult:
    """Train on a folder of Parquet files. The neighbours' rows go to `output` + ".shards"."""
    from nearnet.auto import training

    return training.train(source, target, model, output=output, workers=_workers(client), **more)


def predict(
    client: Where, model: Any, source: PathName, output: PathName | None, **more: Any
) -> int:
    """Predict with a model, or the path of one, and return the number of rows.

    To a single file, such as "answers.csv", the rows pass through this process, and the workers
    only search the shards.
    """
    return int(answers.predict_file(model, source, output, workers=_workers(client), **more))


def evaluate(
    client: Where, model: Any, source: PathName, target: NameOrPosition = None, **more: Any
) -> assessment.Evaluation:
    """Score a model, or the path of one. A table that is not Parquet is read by this process."""
    return assessment.evaluate(model, source, target, workers=_workers(client), **more)


def sweep(client: Where, source: PathName, target: NameOrPosition = None, **more: Any) -> Curve:
    """Score each k up to `max_k`. Working files go in `scratch`, which the workers must share."""
    from nearnet.auto.sweeping import sweep_table

    return sweep_table(source, target, workers=_workers(client), **more)[0]


def _workers(client: Where) -> Workers | None:
    if client is None or isinstance(client, Workers):
        return client
    from nearnet.cluster.dask_map import workers_of

    return workers_of(client)
