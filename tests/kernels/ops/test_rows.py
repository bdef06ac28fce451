import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearnet.kernels.ops.rows import gather_rows, sum_rows

sizes = st.sampled_from([1, 2, 7, 8, 9, 33, 64, 150])
floats = st.sampled_from([np.float32, np.float64])


@given(sizes, sizes, floats)
def test_taking_and_summing_rows(rows, columns, dtype):
    random = np.random.default_rng(0)
    X, picked = random.normal(size=(20, columns)).astype(dtype), random.integers(20, size=rows)
    np.testing.assert_array_equal(gather_rows(X, picked), X[picked])
    total = np.full(columns + 1, np.nan, dtype)
    sum_rows(X[picked], total[:-1])
    np.testing.assert_allclose(total, [*X[picked].sum(axis=0), np.nan], atol=1e-4)
