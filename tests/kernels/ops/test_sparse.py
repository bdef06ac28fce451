import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearnet.kernels.ops.rows import SparseRows
from nearnet.kernels.ops.sparse import sparse_gradient, sparse_product

sizes = st.sampled_from([1, 2, 7, 8, 9, 33, 64, 150])
floats = st.sampled_from([np.float32, np.float64])


@given(sizes, sizes, sizes, floats, st.sampled_from([0, 0.05, 1]))
def test_sparse_products_are_the_dense_ones(rows, depth, columns, dtype, density):
    random = np.random.default_rng(0)
    matrix = sparse.random_array((30, depth), density=density, format="csr", rng=random)
    x = SparseRows(matrix, random.integers(30, size=rows))
    dense = matrix.toarray()[x.rows]
    weight, bias, grad = (
        random.normal(size=shape).astype(dtype)
        for shape in [(depth, columns), columns, (rows, columns)]
    )
    np.testing.assert_allclose(sparse_product(x, weight, bias), dense @ weight + bias, atol=1e-4)
    out = np.full_like(weight, np.nan)
    sparse_gradient(x, grad, out)
    np.testing.assert_allclose(out, dense.T @ grad, atol=1e-4)


def test_unsorted_and_repeated_columns_and_long_indices():
    columns, starts = np.array([2, 0, 2]), np.array([0, 3])
    x = SparseRows(sparse.csr_array(([1.0, 2.0, 4.0], columns, starts), (1, 3)), np.arange(1))
    assert sparse_product(x, np.eye(3), None).tolist() == [[2, 0, 5]]
    out = np.empty((3, 1))
    sparse_gradient(x, np.ones((1, 1)), out)
    assert out.ravel().tolist() == [2, 0, 5]
    with pytest.raises(ValueError, match="cannot multiply"):
        sparse_product(x, np.eye(2), None)
