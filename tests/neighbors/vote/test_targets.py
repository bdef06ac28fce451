"""Votes and means against the naive rule, and to the bit however the rows are arranged."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet.neighbors.search.duplicates import Duplicates, starts_of
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.ranking import Found, Neighborhoods
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote import averaging, counts, interpreting, sums, voting, weighting
from nearnet.neighbors.vote.averaging import averages
from nearnet.neighbors.vote.counts import merge_counts
from nearnet.neighbors.vote.sums import Sums, split
from nearnet.neighbors.vote.targets import Targets, without_own
from nearnet.neighbors.vote.voting import vote
from tests.neighbors import oracle

EUCLIDEAN = Metric("euclidean")
CLASSES = 30


def average(neighbors, k, weights):
    return averages(neighbors, np.array([k]), weights)[:, 0]


@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 20),
    power=st.sampled_from([0, 1, 2.5]),
    numeric=st.booleans(),
    weighted=st.booleans(),
    cached=st.sampled_from([0, 30]),
)
def test_any_arrangement_of_the_rows_follows_the_rule(seed, k, power, numeric, weighted, cached):
    with patch("nearnet.neighbors.vote.targets._CACHED_ROWS", cached):
        check_arrangements(seed, k, power, numeric, weighted)


def check_arrangements(seed, k, power, numeric, weighted):
    random = np.random.default_rng(seed)
    rows = random.integers(3, size=(60, 2)) * (1 + 4e-10 * random.integers(3, size=(60, 1)))
    queries = random.integers(6, size=(9, 2)) / 2
    values = random.permutation(60) % CLASSES
    if numeric:
        values = random.lognormal(size=(60, 2)) * 10.0 ** random.integers(-30, 30, (60, 1))
    weights = random.lognormal(size=60) if weighted else None

    def targets(part):
        return Targets(values[part], weights[part] if weighted else None)

    def count(part, queries, k):
        return targets(part).count(Searcher(rows[part], EUCLIDEAN), queries, min(k, len(part)))

    def answer(found):
        return average(found, k, power) if numeric else vote(found, k, power, np.ones(CLASSES))

    def expected(matrix):
        rule = oracle.means if numeric else oracle.probabilities
        return rule(matrix, values, k, power, row_weights=weights if weighted else 1)

    everyone, shards = np.arange(60), np.split(random.permutation(60), [1, 25])
    whole, left_out = answer(count(everyone, queries, k + 3)), answer(count(everyone, None, k))
    np.testing.assert_allclose(whole, expected(oracle.distances(queries, rows)))
    np.testing.assert_allclose(left_out, expected(oracle.leave_out(oracle.distances(rows, rows))))
    merged = merge_counts([count(part, queries, k) for part in shards], k)
    np.testing.assert_array_equal(answer(merged), whole)
    merged = merge_counts([count(part, rows, k + 1) for part in shards], k + 1)
    np.testing.assert_array_equal(answer(without_own(merged, targets(everyone), k)), left_out)


@pytest.mark.parametrize("cached", [0, 30], ids=["listed", "added up"])
def test_duplicates_that_are_found_once_count_in_full(cached, monkeypatch):
    monkeypatch.setattr("nearnet.neighbors.vote.targets._CACHED_ROWS", cached)
    monkeypatch.setattr("nearnet.neighbors.vote.targets._CALL_SIZE", 0)
    firsts = np.array([0, 1, 0, 0, 1], np.int32)
    duplicates = Duplicates(starts_of(firsts, 5), np.array([0, 2, 3, 1, 4], np.int32), firsts)
    found = Found(np.array([0, 2]), np.array([0, 1], np.int32), np.array([0.0, 1.0]))
    batch = Neighborhoods(np.array([2], np.int32), found, duplicates)
    targets = Targets(np.array([1.0, 10, 1e30, 3, 30]))
    means = averages(targets.tally(batch, 4, leave_out=True), np.array([1, 3, 4]), "uniform")
    assert means.ravel().tolist() == [2, 8, 11]


def test_digits_hold_any_float_exactly():
    values = np.array([[0.0, 5e-324, -1.7e308, 1 / 3, 2.0**26, -(2.0**-52)]]).T
    for some in (values, *values[:, None]):
        digits, lowest = split(some)
        np.testing.assert_array_equal(Sums(digits, lowest).totals(), some)


@pytest.mark.parametrize("power", [0, 2.5])
def test_python_gives_the_bits_that_the_kernels_do(power, monkeypatch):
    random = np.random.default_rng(0)
    rows, weights = random.integers(4, size=(50, 2)) / 3, random.lognormal(size=50)
    codes, values = random.integers(CLASSES, size=50), random.standard_cauchy(50)

    def answers(run_kernel):
        for module in (averaging, counts, sums, voting, weighting):
            monkeypatch.setattr(module, "run_kernel", run_kernel)
        searcher = Searcher(rows, EUCLIDEAN)
        by_class, added = (Targets(y, weights).count(searcher, None, 9) for y in (codes, values))
        return vote(by_class, 9, power, np.ones(CLASSES)), average(added, 9, power)

    def interpreted(run, steps, kernel, *arguments):
        with np.errstate(all="ignore"):
            interpreting._as_python(kernel)(*arguments)

    compiled = answers(lambda run, steps, *call: run(*call))
    np.testing.assert_equal(answers(interpreted), compiled)
