"""Integer products must be exact even where the processor's sums come nearest to overflowing."""

import numpy as np
import pytest

from nearnet.kernels.runtime.jit import kernel
from nearnet.kernels.runtime.steps import at_once
from nearnet.neighbors.search.filter.float_leaves import Visit
from nearnet.neighbors.search.filter.integer_leaves import IntegerLeaves, multiply
from nearnet.neighbors.search.filter.quantization import ERROR, STEP
from tests.neighbors.search.test_searcher import INTEGERS


@kernel
def multiply_some(leaves, visit, queries, start):
    return multiply(leaves, visit, queries, start)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("columns", [1, 4, 63, 64, 130, 3001])
def test_products_are_exact_and_errors_are_bounds(dtype, columns):
    random = np.random.default_rng(columns)
    rows = random.standard_normal((64, columns), np.float32)
    rows[:2], rows[2:4] = [[1], [-1]], np.sign(rows[2:4])
    rows[4], rows[5], rows[6] = np.arange(columns) % 4 < 2, np.arange(columns) < 2, 0
    leaves = IntegerLeaves.allocate(1, columns, dtype)
    leaves.fill(0, rows)
    queries = leaves.prepare(rows, at_once)
    integers, facts = queries.rounded.integers.astype(np.int64), queries.rounded.facts
    lost = integers[:, :columns] * facts[:, [STEP]].astype(np.float64) - rows
    assert (np.linalg.norm(lost, axis=1) <= facts[:, ERROR]).all()
    slots = random.permutation(64).astype(np.uint32)
    visit, start = Visit(0, np.arange(64, dtype=np.int32), -1, 0, slots), 0
    while start < 64:
        count = multiply_some(leaves, visit, queries, start)
        expected = integers[slots[start : start + count]] @ integers.T
        np.testing.assert_array_equal(queries.products[:count], expected)
        start += count
