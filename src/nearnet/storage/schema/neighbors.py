"""The stored names of the neighbour estimators and their shards."""

from nearnet.storage.schema.kind import Kind

_FITTED = "parameters metric rows codes classes names choice"

KINDS = (
    Kind(
        "KNeighborsClassifier",
        "storage.saved_neighbors.SavedNeighbors",
        _FITTED,
        stands_for="nearnet.KNeighborsClassifier",
    ),
    Kind(
        "KNeighborsClassifierCV",
        "storage.saved_neighbors.SavedTunedNeighbors",
        _FITTED,
        stands_for="nearnet.KNeighborsClassifierCV",
    ),
    Kind("Metric", "neighbors.search.metrics.Metric", "name parameters"),
    Kind("Shards", "neighbors.shards.Shards", "folder shards width classes"),
    Kind("Shard", "neighbors.shards.Shard", "name rows"),
)
