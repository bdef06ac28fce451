"""Integer products must be exact even where the processor's sums come nearest to overflowing."""

import numpy as np
import pytest

from nearnet.base.errors import NearnetWarning
from nearnet.kernels.simd.amx import HAS_TILES
from nearnet.neighbors.search.filter import panels as module
from nearnet.neighbors.search.filter.panels import Panels, is_trusted, multiply_rows
from nearnet.neighbors.search.filter.quantization import ERROR, STEP
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from tests.neighbors import oracle
from tests.neighbors.search.problems import INTEGERS


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("columns", [1, 4, 63, 64, 130, 3001])
def test_products_are_exact_and_errors_are_bounds(dtype, columns):
    random = np.random.default_rng(columns)
    rows = random.standard_normal((64, columns), np.float32)
    rows[:2], rows[2:4] = [[1], [-1]], np.sign(rows[2:4])
    rows[4], rows[5], rows[6] = np.arange(columns) % 4 < 2, np.arange(columns) < 2, 0
    panels = Panels.allocate(1, columns, dtype, HAS_TILES)
    queries, products = panels.new_quantized(64), panels.new_products()
    slots = random.permutation(64).astype(np.uint32)
    while len(slots):
        count = multiply_rows(panels, rows, queries, slots, products)
        integers = queries.integers.astype(np.int64)
        np.testing.assert_array_equal(products[:count, :64], integers[slots[:count]] @ integers.T)
        slots = slots[count:]
    lost = integers[:, :columns] * queries.facts[:, [STEP]].astype(np.float64) - rows
    assert (np.linalg.norm(lost, axis=1) <= queries.facts[:, ERROR]).all()


@pytest.mark.parametrize("faulty", [INTEGERS[-1:], INTEGERS])
def test_a_processor_that_multiplies_wrongly_is_not_trusted(faulty, monkeypatch, request):
    def multiply_wrongly(panels, *others):
        count = multiply_rows(panels, *others)
        others[-1][count - 1, 63] += panels.like.dtype.type in faulty
        return count

    monkeypatch.setattr(module, "multiply_rows", multiply_wrongly)
    is_trusted.cache_clear()
    request.addfinalizer(is_trusted.cache_clear)
    rows = np.random.default_rng(0).normal(size=(300, 70))
    searcher = Searcher(rows, Metric("euclidean"))
    with pytest.warns(NearnetWarning, match="known product wrong"):
        assert searcher._method.choose(10**5, 1).flat.dtype not in faulty
    expected = oracle.nearest(oracle.distances(rows[:9], rows), 3)
    np.testing.assert_array_equal(searcher.nearest(rows[:9], 3), expected)
