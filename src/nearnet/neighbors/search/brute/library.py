"""Search by distances that the user or scikit-learn computes.

The library is imported late, so that `nearnet predict` can do without it.
"""

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Data
from nearnet.neighbors.search.brute.scan import Scan, shortlist_matrix
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.ranking import Found
from nearnet.neighbors.search.request import Request


class LibraryScan(Scan):
    # Each call of the library checks and converts all the rows again.
    pairs_per_block = 2**21

    def __init__(self, rows: Data, metric: Metric) -> None:
        from sklearn.metrics import DistanceMetric

        super().__init__(rows.shape[0])
        self.rows, self.metric = rows, metric
        if not isinstance(metric.name, DistanceMetric):
            self.rows = rows.astype(np.float64, copy=False)
        elif rows.dtype not in (np.float32, np.float64):
            self.rows = rows.astype(np.float32)

    def block_size(self, query_count: int, threads: int) -> int:
        sharing = max(-(-query_count // threads), 2**16 // self.row_count)
        return min(super().block_size(query_count, threads), sharing)

    def search(self, queries: Data, request: Request) -> Found:
        from sklearn.metrics import DistanceMetric, pairwise_distances

        name, parameters = self.metric.name, self.metric.parameters
        queries = queries.astype(self.rows.dtype)
        if isinstance(name, DistanceMetric):
            distances = name.pairwise(queries, self.rows)
        else:
            distances = pairwise_distances(queries, self.rows, metric=name, **parameters)
        # A distance that is not defined, such as the correlation with a constant row, is the last.
        distances = np.fmin(distances, np.inf, dtype=np.float64, order="C")
        return shortlist_matrix(distances, request, request.limit.radius)


class Precomputed(Scan):
    """The queries are distances already. In a sparse matrix, only the stored ones count."""

    def search(self, queries: Data, request: Request) -> Found:
        if isinstance(queries, np.ndarray):
            distances = np.ascontiguousarray(queries, np.float64)
            return shortlist_matrix(distances, request, request.limit.radius)
        starts, rows = queries.indptr.astype(np.int64), queries.indices.astype(np.int32)
        found = Found(starts, rows, queries.data.astype(np.float64))
        if len(request.mask.allowed):
            kept = request.mask.allowed[rows]
            found = Found(np.append(0, kept.cumsum())[starts], rows[kept], found.distances[kept])
        if (fewest := np.diff(found.starts).min()) < (k := request.limit.k):
            raise NearnetError(
                f"{k} neighbors per samples are required, but some samples have only {fewest}."
            )
        return found
