"""Checking and copying the rows, row numbers and weights that users give."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import assert_all_finite

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_row_weights, is_finite
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.neighbors.rows.store import RowStore
from nearnet.neighbors.search.brute.bits import Bits
from nearnet.neighbors.search.metrics import Metric, stored_dtype

# Any of these is left as it comes, to be converted a block at a time.
NUMBER_TYPES = (
    *(np.float64, np.float32, np.float16, np.bool_),
    *(np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64),
)
# Counts of rows are added up as 64-bit integers.
_HEAVIEST = 1e9


def copy_rows(X: Data, metric: Metric, estimator_name: str, threads: int) -> Data:
    """Copy rows in the type that they are searched in, and refuse NaN and infinity."""
    if _packs(X, metric):
        return Bits.pack(X)
    if sparse.issparse(X):
        rows, surely_finite = _copy_sparse(X), False
    else:
        rows = np.empty(X.shape, stored_dtype(X.dtype))

        def copy(part: slice) -> bool:
            rows[part] = X[part]
            return X.dtype.kind != "f" or is_finite(rows[part])

        parts = blocks(len(X), max(1, 2**19 // X.shape[1]))
        surely_finite = all(parallel_map(copy, parts, threads))
    if not surely_finite:
        allow_nan = metric.name == "nan_euclidean"
        assert_all_finite(X, allow_nan=allow_nan, estimator_name=estimator_name, input_name="X")
    return rows


def _packs(X: Data, metric: Metric) -> bool:
    return isinstance(X, np.ndarray) and X.dtype == bool and metric.name in ("hamming", "jaccard")


def _copy_sparse(X: Data) -> Data:
    dtype = np.result_type(X.dtype, np.float32)
    return sparse.csr_array(
        X.astype(dtype) if isinstance(X, np.ndarray) else X, dtype=dtype, copy=True
    )


def like_stored(X: Data, store: RowStore) -> Data:
    """Copy checked rows, dense or sparse as the store's are, and in its type if that holds them."""
    if store.is_sparse:
        rows = _copy_sparse(X)
        values = rows.data
    else:
        X = X.toarray() if sparse.issparse(X) else X
        rows = values = np.array(X, stored_dtype(X.dtype), order="C")
    if values.dtype != store.dtype:
        with np.errstate(all="ignore"):
            fits = np.array_equal(values.astype(store.dtype), values, equal_nan=True)
        rows = rows.astype(store.dtype) if fits else rows
    return Bits.pack(rows) if _packs(rows, store.metric) else rows


def read_only(rows: Data) -> Data:
    """Return a view that cannot be written to, since kernels trust what it shows."""
    if sparse.issparse(rows):
        parts = map(read_only, (rows.data, rows.indices, rows.indptr))
        return sparse.csr_array(tuple(parts), shape=rows.shape, copy=False)
    view = rows.toarray() if isinstance(rows, Bits) else rows.view()
    view.setflags(write=False)
    return view


def check_k(k: Any) -> int:
    if type(k) is not int and not isinstance(k, Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
    if k <= 0:
        raise NearnetError(f"Expected n_neighbors > 0. Got {k}")
    return int(k)


def check_numbers(numbers: Data, name: str) -> Array:
    """Return one row number, or any collection of them, as a flat int64 array."""
    array = _as_array(numbers)
    if array.size and array.dtype.kind not in "iu":
        raise NearnetError(f"{name} takes row numbers, which are integers, not {array.dtype}")
    return array.astype(np.int64, copy=False).ravel()


def _as_array(items: Data) -> Array:
    is_lazy = hasattr(items, "__iter__") and not hasattr(items, "__array__")
    return np.asarray(list(items) if is_lazy else items)


def check_among(among: Data | None, next_number: int) -> Array | None:
    """Turn row numbers into a mask over all numbers. Those of removed rows do no harm."""
    if among is None:
        return None
    given = _as_array(among)
    if given.ndim > 1:
        raise NearnetError("`among=` takes one list of row numbers, for all the queries")
    if given.dtype == bool:
        if given.shape != (next_number,):
            raise NearnetError(f"as a mask, `among=` needs {next_number} values")
        return given.copy()
    numbers = check_numbers(given, "`among=`")
    # Read as unsigned, a negative number is too large, so one pass finds both faults.
    if len(numbers) and numbers.view(np.uint64).max() >= next_number:
        unknown = numbers[(numbers < 0) | (numbers >= next_number)][0]
        raise NearnetError(f"`among=` names row {unknown}, which never existed")
    mask = np.zeros(next_number, bool)
    mask[numbers] = True
    return mask


def check_sample_weight(sample_weight: Data | None, count: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = check_row_weights(sample_weight, count).copy()
    if weights.max() > _HEAVIEST:
        raise NearnetError(
            f"a row of weight w counts as w rows, so none may weigh over {_HEAVIEST:,.0f}; "
            "divide the weights by the largest to have them only multiply the votes"
        )
    return weights
