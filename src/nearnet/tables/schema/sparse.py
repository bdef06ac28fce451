"""A SciPy sparse matrix as a table of one column, whose cells are its rows' entries in bytes.

So its rows are picked, compared and learned from just as texts are, and it is never made dense.
"""

from itertools import pairwise

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_sparse
from nearnet.base.types import Array, Data
from nearnet.tables.schema.columns import Column

SPARSE_ENTRY = np.dtype([("column", "<u4"), ("value", "<f4")])

_MOST_COLUMNS = 2**29  # so that a column's number fits in the hash of an n-gram
# A matrix this narrow is more likely a table of numbers and indicators than a count of words.
_MOST_COLUMNS_AS_TABLE, _MOST_CELLS_AS_TABLE = 256, 2**24


def is_wide_sparse(X: Data) -> bool:
    if not hasattr(X, "tocsr") or X.ndim != 2:
        return False
    return bool(
        X.shape[1] > _MOST_COLUMNS_AS_TABLE or X.shape[0] * X.shape[1] > _MOST_CELLS_AS_TABLE
    )


def sparse_column(matrix: Data) -> Column:
    """`high` is the matrix's width, and `typical` the median size of its entries."""
    if matrix.shape[1] > _MOST_COLUMNS:
        raise NearnetError(f"a sparse matrix may have {_MOST_COLUMNS:,} columns at most")
    values = _canonical(matrix).data
    typical = float(np.median(abs(values[:: 1 + len(values) // 10**5]))) if len(values) else 1.0
    return Column("X", "sparse", high=float(matrix.shape[1]), typical=typical)


def read_sparse(X: Data, column: Column) -> Array:
    """Return an object array of one column. Values are in units of the typical one."""
    matrix = _canonical(X)
    if matrix.shape[1] != column.high:
        raise NearnetError(
            f"X has {matrix.shape[1]} features, but the model is expecting {column.high:.0f} "
            "features as input"
        )
    entries = np.empty(matrix.nnz, SPARSE_ENTRY)
    entries["column"] = matrix.indices
    entries["value"] = (matrix.data / column.typical).clip(-1e30, 1e30)
    cells = np.empty((matrix.shape[0], 1), object)
    cells[:, 0] = [entries[slice(*ends)].tobytes() for ends in pairwise(matrix.indptr.tolist())]
    return cells


def _canonical(X: Data) -> Data:
    """Copy to CSR with sorted columns and only finite entries that are not 0."""
    from scipy import sparse

    if sparse.issparse(X):
        check_sparse(X)
    try:
        matrix = sparse.csr_array(X if sparse.issparse(X) else np.atleast_2d(X), None, float, True)
    except (TypeError, ValueError) as error:
        raise NearnetError(f"the model takes a sparse matrix of numbers: {error}") from error
    matrix.sum_duplicates()
    matrix.data[~np.isfinite(matrix.data)] = 0
    matrix.eliminate_zeros()
    return matrix
