import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet.evaluation import splits


def test_fingerprints_never_change_because_model_files_hold_them():
    prints = splits.fingerprints(np.array([[1.5, np.nan]]), np.array([[3]]))
    assert prints.tolist() == [15238518321009964343]


def test_equal_rows_have_one_fingerprint_whatever_their_type_or_their_zeros_sign():
    rows = np.array([[0.0, np.nan], [-0.0, -np.nan], [np.nan, 0.0], [0.0, 0.0]])
    prints = splits.fingerprints(rows)
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3
    assert (splits.fingerprints(rows.astype(np.float32)) == prints).all()


def test_all_patterns_of_sixteen_bits_have_different_fingerprints():
    bits = np.arange(2**16)[:, np.newaxis] >> np.arange(16) & 1
    assert len(np.unique(splits.fingerprints(bits))) == 2**16


@given(st.lists(st.integers(0, 40), min_size=1, max_size=300), st.integers(0, 9))
def test_folds_keep_units_whole_and_none_is_empty(keys, seed):
    random, units = np.random.default_rng(seed), splits.numbered(np.array(keys))
    folds = splits.assign_folds(random.integers(3, size=len(units)), units, random)
    assert all(len(set(folds[units == unit])) == 1 for unit in set(units))
    assert set(folds) == set(range(min(5, units.max() + 1)))


def test_each_class_is_spread_evenly_over_the_folds():
    labels = np.repeat([0, 1, 2], [500, 10, 5])
    folds = splits.assign_folds(labels, np.arange(515), np.random.default_rng(0))
    for fold in range(5):
        assert np.bincount(labels[folds == fold]).tolist() == [100, 2, 1]


def test_a_copy_links_two_groups():
    copies, groups = np.arange(40), np.arange(40) // 4
    copies[4] = 0
    units = splits.units_of(splits.numbered(copies), groups)
    assert len(set(units[:8])) == 1
    assert units.max() == 8


def test_groups_stand_alone_where_a_common_row_would_link_them_all():
    copies, groups = np.arange(40), np.arange(40) // 4
    copies[::4] = 0
    assert (splits.units_of(splits.numbered(copies), groups) == groups).all()


@pytest.mark.parametrize(
    ("distinct", "times", "too_few"),
    [(4, 1, False), (4, 3, True), (20, 3, False), (14, 150, True), (1000, 20, False)],
)
def test_copies_are_split_only_where_few_rows_differ(distinct, times, too_few):
    assert splits.too_few_distinct(np.arange(distinct).repeat(times)) == too_few


def test_the_latest_rows_keep_a_moment_together_and_take_their_units_out_of_training():
    times = np.array([0, 1, 2, 3, 4, 5, np.nan, 7, 8, 8, 8])
    units = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0])
    earlier, later = splits.latest(times, units)
    assert later.tolist() == [8, 9, 10]
    assert earlier.tolist() == [1, 2, 3, 4, 5, 6, 7]
