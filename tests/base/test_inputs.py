import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator

from nearnet.base.inputs import check_row_weights, check_rows


def spoil(field, place, value):
    return lambda matrix: getattr(matrix, field).__setitem__(place, value)


@pytest.mark.parametrize("reset", [True, False])
@pytest.mark.parametrize(
    ("layout", "damage"),
    [
        ("csr", spoil("indices", 1, 4)),
        ("csr", spoil("indices", 1, -1)),
        ("csr", spoil("indptr", 1, 10**6)),
        ("csr", spoil("indptr", -1, 10**6)),
        ("csr", spoil("indptr", 0, -5)),
        ("csr", lambda matrix: setattr(matrix, "data", matrix.data[:2])),
        ("csc", spoil("indices", 1, 3)),
        ("bsr", spoil("indices", 0, 10**6)),
        ("coo", spoil("row", 0, 10**6)),
    ],
)
def test_a_malformed_sparse_matrix_is_refused(layout, damage, reset):
    estimator, matrix = BaseEstimator(), sparse.csr_array(np.ones((3, 4))).asformat(layout)
    assert check_rows(estimator, matrix, reset=True).sum() == 12
    damage(matrix)
    with pytest.raises(ValueError, match="malformed"):
        check_rows(estimator, matrix, reset=reset)


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], [1], [[1], [1]]])
def test_bad_row_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        check_row_weights(weights, 2)
