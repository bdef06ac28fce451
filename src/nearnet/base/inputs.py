"""The one input check, with a short cut for arrays that are already well formed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data

FLOATS = (np.float64, np.float32)


def check_rows(
    estimator: Any,
    X: Data,
    *,
    reset: bool,
    dtypes: Sequence[type] = FLOATS,
    finite: bool | str = True,
) -> Data:
    """Return `X` as a 2-D array or CSR matrix, of one of `dtypes` or else the first.

    With `reset`, the estimator learns the number and names of the columns; without, they must
    match. The result may be the caller's own array, in any memory order. `finite` is
    scikit-learn's `ensure_all_finite`.
    """
    if hasattr(X, "tocsr"):
        check_sparse(X)
    if _is_well_formed(X, dtypes, finite) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    elif not reset and (rows := _unwrap(estimator, X, dtypes)) is not None:
        return rows
    # Imported late, so that `nearnet predict` can do without scikit-learn.
    from sklearn.utils.validation import validate_data

    return validate_data(
        estimator, X, reset=reset, accept_sparse="csr", dtype=list(dtypes), ensure_all_finite=finite
    )


def check_sparse(X: Data) -> None:
    """Refuse a SciPy matrix whose indices point outside it. SciPy and our kernels trust them."""
    if X.format == "coo":
        pairs = zip(X.coords, X.shape, strict=True)
        is_sound = all(len(one) == len(X.data) and _are_below(one, size) for one, size in pairs)
    elif X.format in ("csr", "csc", "bsr") and X.ndim == 2:
        height, width = getattr(X, "blocksize", (1, 1))
        shape = X.shape[0] // height, X.shape[1] // width
        major, minor = shape[::-1] if X.format == "csc" else shape
        starts = X.indptr
        is_sound = (
            starts.shape == (major + 1,)
            and starts[0] == 0
            and starts[-1] <= len(X.indices) == len(X.data)
            and (starts[:-1] <= starts[1:]).all()
            and _are_below(X.indices, minor)
        )
    else:
        return
    if not is_sound:
        raise NearnetError(
            f"the sparse matrix is malformed: its indices do not fit its shape, {X.shape}"
        )


def _are_below(indices: Array, size: int) -> bool:
    """Read as unsigned, a negative index is too large, so one pass finds both faults."""
    if indices.dtype.kind != "i" or indices.ndim != 1:
        return False
    return not len(indices) or bool(indices.view(f"u{indices.itemsize}").max() < size)


def check_row_weights(sample_weight: Data, n_rows: int) -> Array:
    """Return a float64 weight for each row. A single number is every row's."""
    weights = np.asarray(sample_weight, np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise NearnetError(
            f"sample_weight has the shape {weights.shape}, but there are {n_rows} rows"
        )
    if not (weights.min() >= 0 and weights.max() < np.inf):
        raise NearnetError("sample_weight must be finite and not negative")
    return weights


def _unwrap(estimator: Any, X: Data, dtypes: Sequence[type]) -> Data:
    """Return the rows of a CSR matrix or short data frame that needs no conversion, or None."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None:
        is_csr = hasattr(X, "indptr") and X.format == "csr"
        is_alike = is_csr and X.shape[1:] == (estimator.n_features_in_,)
        return X if is_alike and _is_well_formed(X.data[:, np.newaxis], dtypes) else None
    if type(X).__name__ == "DataFrame" and len(X) <= 1000 and list(X.columns) == names.tolist():
        rows = X.to_numpy()
        return rows if _is_well_formed(rows, dtypes) else None
    return None


def _is_well_formed(X: Data, dtypes: Sequence[type], finite: bool | str = True) -> bool:
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size > 0
        and X.dtype.type in dtypes
        and X.dtype.isnative
        and (X.dtype.kind != "f" or not finite or is_finite(X))
    )


def is_finite(X: Array) -> bool:
    """Check a matrix a block at a time, which needs little memory and stays in the cache."""
    if X.size <= 2**17:
        return bool(np.count_nonzero(np.isfinite(X)) == X.size)
    rows_per_block = max(1, 2**17 // X.shape[1])
    return all(
        np.isfinite(X[start : start + rows_per_block]).all()
        for start in range(0, len(X), rows_per_block)
    )
