"""The stored names of the neighbour estimators and their shards."""

from nearnet.storage.schema.kind import Kind

_ROWS = "parameters metric rows bit_columns numbers next_number names"
_CLASSES = f"{_ROWS} codes weights classes class_weight choice"


def _estimator(name: str, record: str, fields: str) -> Kind:
    return Kind(name, f"storage.saved_neighbors.{record}", fields, stands_for=f"nearnet.{name}")


KINDS = (
    _estimator("KNeighborsClassifier", "SavedClassifier", _CLASSES),
    _estimator("KNeighborsClassifierCV", "SavedTunedClassifier", _CLASSES),
    _estimator("KNeighborsRegressor", "SavedRegressor", f"{_ROWS} targets weights"),
    _estimator("KNeighborsTransformer", "SavedTransformer", _ROWS),
    _estimator("NearestNeighbors", "SavedIndex", _ROWS),
    Kind("Metric", "neighbors.search.metrics.Metric", "name parameters"),
    Kind("Shards", "neighbors.shards.Shards", "folder shards width classes"),
    Kind("Shard", "neighbors.shards.Shard", "name rows"),
)
