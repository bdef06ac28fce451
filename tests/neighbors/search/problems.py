"""Data made to trip a filter, searchers that keep to one method, and the check of their answers."""

import numpy as np
import pytest
from hypothesis import strategies as st

from nearnet.kernels.simd.dot_products import HAS_BYTE_PRODUCTS
from nearnet.neighbors.search.brute.dense import DenseScan
from nearnet.neighbors.search.brute.uncompiled import UncompiledScan
from nearnet.neighbors.search.filter import pca
from nearnet.neighbors.search.filter.flat import FlatFilter
from nearnet.neighbors.search.filter.index import Index
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.targets import Targets
from nearnet.neighbors.vote.voting import vote
from tests.neighbors import oracle

INTEGERS = [np.int16, np.int8] if HAS_BYTE_PRODUCTS else [np.int16]
LEAVES = {"float": np.float32, "flat": INTEGERS[-1], "projected": INTEGERS[-1]}
LEAVES |= {kind.__name__: kind for kind in INTEGERS}
SHAPES = ["normal", "grid", "duplicates", "offset", "outliers", "clusters", "scales", "zeros"]
SHAPES += ["shell", "far"]


def make_rows(random, shape, count, columns):
    rows = random.normal(size=(count, columns))
    if shape == "grid":
        return random.integers(3, size=rows.shape) * 1.0
    if shape == "duplicates":
        return rows[random.integers(max(1, count // 20), size=count)]
    if shape == "offset":
        return rows + 10 ** random.uniform(2, 7)
    if shape == "outliers":
        return rows * np.where(random.random((count, 1)) < 0.05, 10 ** random.uniform(2, 7), 1)
    if shape == "clusters":
        return rows + 1e6 * random.normal(size=(3, columns))[random.integers(3, size=count)]
    if shape == "scales":
        return rows * 10 ** random.uniform(-25, 5, size=(count, 1))
    if shape == "zeros":
        return rows * (random.random(rows.shape) < 1.5 / columns)
    if shape == "far":
        rows[-30:] += 10 ** random.uniform(0, 8) * random.normal(size=columns)
    if shape == "shell":
        # Seen from the origin, all lie at the edge of the tie window.
        rows *= (1 + 3e-9 * random.random((count, 1))) / np.linalg.norm(rows, axis=1)[:, None]
        rows[-3:] = 0
    return rows


@st.composite
def problems(draw, dtypes=(np.float64,), magnitudes=(1, 1, 1e-30, 1e30)):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, columns = random.choice([2, 40, 130, 700]), random.choice([1, 2, 3, 8, 17, 41, 131])
    data = make_rows(random, random.choice(SHAPES), count + 37, columns) * random.choice(magnitudes)
    data = data.astype(dtypes[random.integers(len(dtypes))])
    k = int(min(random.choice([1, 3, 10, 40, 150, 450]), count - 1))
    return data[:count], random.integers(4, size=count), np.vstack([data[count:], data[:2]]), k


def searcher_for(rows, metric, way="scan"):
    """Make a searcher that keeps to a scan, the flat filter, or one kind of leaves."""
    searcher, formula = Searcher(rows, metric, n_jobs=2), metric.formula(rows.shape[1])
    method = DenseScan(as_points(rows, formula), formula)
    if way == "uncompiled":
        method = UncompiledScan(rows, formula)
    elif way != "scan" and (flat := FlatFilter.plan(method)):
        method = flat = flat._replace(dtype=LEAVES[way])
        axes = None
        if way == "projected":
            # Any axes must do, even those of too few rows or columns.
            sample = flat.scaler.rows(flat.scan.rows, np.resize(flat.distinct, 64)).values
            axes = pca.leading_axes(sample, pca.FEWEST_AXES)
        if way != "flat":
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(FlatFilter, "at_least", lambda self, dtype: self)
                patch.setattr(Index, "_choose_axes", lambda self: axes)
                patch.setattr(Index, "_is_too_coarse", lambda self: False)
                method = Index(flat, 2)
    searcher._choose = lambda *_: method
    return searcher


def assert_matches(searcher, queries, matrix, codes, k):
    """Check the k nearest, the vote and a radius; and then the first and last under a mask."""
    _assert_lists(searcher, queries, matrix, k)
    counts = Targets(codes).count(searcher, queries, k)
    for power, smaller in ((0, k), (1, (k + 1) // 2)) if np.nanmin(matrix) >= 0 else ():
        shares = vote(counts, smaller, power, np.ones(codes.max() + 1))
        expected = oracle.probabilities(matrix, codes, smaller, power)
        np.testing.assert_allclose(shares, expected, rtol=1e-11, atol=1e-15)
    allowed = np.random.default_rng(k).random(len(codes)) < (0.9, 0.2)[k % 2]
    if (k := min(k, allowed.sum() - 1)) > 0:
        _assert_lists(searcher.among(allowed), queries, np.where(allowed, matrix, np.nan), k)


def _assert_lists(searcher, queries, matrix, k):
    expected = oracle.nearest(matrix, k)
    found = searcher.nearest(queries, k)
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_array_equal(found[1], expected[1])
    # Some row lies exactly at this radius.
    radius = expected[0][-1, -1]
    owners, rows = np.nonzero(matrix <= radius)
    for order in (slice(None), np.lexsort((matrix[owners, rows], owners))):
        found = searcher.within(queries, radius, by_distance=not isinstance(order, slice))
        np.testing.assert_array_equal(np.diff(found.starts), (matrix <= radius).sum(axis=1))
        np.testing.assert_array_equal(found.rows, rows[order])
        np.testing.assert_array_equal(found.distances, matrix[owners, rows][order])
