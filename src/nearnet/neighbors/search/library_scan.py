"""Search by distances that the user or scikit-learn computes.

The library is imported late, so that `nearnet predict` can do without it.
"""

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Data
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.ranking import Found
from nearnet.neighbors.search.scan import Scan, shortlist


class LibraryScan(Scan):
    # Each call of the library checks and converts all the rows again.
    pairs_per_block = 2**21

    def __init__(self, rows: Data, metric: Metric) -> None:
        from sklearn.metrics import DistanceMetric

        super().__init__(rows.shape[0])
        self.rows, self.metric = rows, metric
        if not isinstance(metric.name, DistanceMetric) and rows.dtype == np.float32:
            self.rows = rows.astype(np.float64)

    def block_size(self, query_count: int, threads: int) -> int:
        sharing = max(-(-query_count // threads), 2**16 // self.row_count)
        return min(super().block_size(query_count, threads), sharing)

    def search(self, queries: Data, k: int, threads: int) -> Found:
        from sklearn.metrics import DistanceMetric, pairwise_distances

        name, parameters = self.metric.name, self.metric.parameters
        queries = queries.astype(self.rows.dtype)
        if isinstance(name, DistanceMetric):
            distances = name.pairwise(queries, self.rows)
        else:
            distances = pairwise_distances(queries, self.rows, metric=name, **parameters)
        # A distance that is not defined, such as the correlation with a constant row, is the last.
        return shortlist(np.fmin(distances, np.inf, dtype=np.float64, order="C"), k)


class Precomputed(Scan):
    """The queries are distances already. In a sparse matrix, only the stored ones count."""

    def search(self, queries: Data, k: int, threads: int) -> Found:
        if isinstance(queries, np.ndarray):
            return shortlist(np.array(queries, np.float64, order="C"), k)
        if (fewest := np.diff(queries.indptr).min()) < k:
            raise NearnetError(
                f"{k} neighbors per samples are required, but some samples have only {fewest}."
            )
        starts, rows = queries.indptr.astype(np.int64), queries.indices.astype(np.int32)
        return Found(starts, rows, queries.data.astype(np.float64))
