"""Data frames, dictionaries and arrays as they really come."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.tables import cells
from nearnet.tables.frames import check_same_order
from nearnet.tables.schema.schema import Schema
from nearnet.tables.schema.targets import match_labels, read_labels

RANDOM = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RANDOM.normal(size=(80, 4)))
MIXED = pd.DataFrame(
    {
        "age": RANDOM.integers(18, 80, 80),
        "city": RANDOM.choice(["Oslo", "Rome", None], 80),
        "grade": pd.Categorical(RANDOM.choice([0.1, 2.5], 80).astype(np.float32)),
        "paid": [f"${amount:,.2f}" for amount in RANDOM.uniform(5, 5000, 80)],
        "member": pd.array(RANDOM.choice([True, False, None], 80), "boolean"),
        "visits": pd.array(RANDOM.choice([1, 2, None], 80), "Int64"),
        "seen": pd.date_range("2026-01-01", periods=80, freq="7h", tz="+05:30"),
        "born": [date(1980, 1, 1) + timedelta(99 * row) for row in range(80)],
        "took": pd.to_timedelta(RANDOM.integers(1, 999, 80), "min"),
        "month": pd.period_range("2020-01", periods=80, freq="M"),
        "band": pd.qcut(NUMBERS[0], 3),
        "rare": pd.arrays.SparseArray(RANDOM.choice([0.0, 1.5], 80), fill_value=0.0),
    }
)


def assert_same(one, other):
    assert_array_equal(one.numbers, other.numbers)
    assert_array_equal(one.codes, other.codes)


@pytest.mark.parametrize("rows", [3, 80])
def test_numbered_columns_are_matched_by_name(rows):
    shuffled = Schema.decide(NUMBERS[[3, 1, 2]]).replay(NUMBERS[[1, 2, 3]][:rows])
    assert_array_equal(shuffled.numbers, NUMBERS.values[:rows, [3, 1, 2]])
    schema = Schema.decide(NUMBERS[[1, 2, 3]])
    assert_array_equal(schema.replay(NUMBERS[:rows]).numbers, NUMBERS.values[:rows, 1:])
    assert_array_equal(schema.replay(NUMBERS.values[:rows, 1:]).numbers, NUMBERS.values[:rows, 1:])


def test_sparse_columns_and_matrices_are_tables():
    dummies = pd.get_dummies(MIXED["city"], sparse=True)
    assert_array_equal(Schema.decide(dummies).replay(dummies).numbers, dummies.to_numpy(float))
    matrix = sparse.csr_array(NUMBERS.values.clip(0))
    assert_array_equal(Schema.decide(matrix).replay(matrix).numbers, matrix.toarray())


@pytest.mark.parametrize(
    "row_of",
    [
        lambda row: MIXED.iloc[[row]],
        lambda row: MIXED.iloc[row],
        lambda row: MIXED.iloc[row].to_dict(),
        lambda row: [MIXED.iloc[row].tolist()],
        lambda row: MIXED.iloc[[row]].to_dict("list"),
    ],
)
def test_one_row_of_any_types_is_read_as_in_its_table(row_of):
    schema = Schema.decide(MIXED)
    assert schema.features == list(MIXED)
    whole = schema.replay(MIXED)
    for row in range(0, 80, 9):
        assert_same(schema.replay(row_of(row)), whole.take([row]))


def test_where_polars_would_hang_a_long_table_needs_none_of_it(monkeypatch):
    schema = Schema.decide(MIXED)
    expected = schema.replay(MIXED)
    monkeypatch.setattr(cells, "polars_is_usable", lambda: False)
    monkeypatch.setattr(pl.Series, "__init__", None)
    for X in (MIXED, MIXED.to_dict("records"), MIXED.to_dict("series"), MIXED.to_numpy()):
        assert_same(schema.replay(X), expected)


def test_a_row_may_hold_records_and_vectors():
    rows = [{"who": {"age": age}, "v": [age / 3, 1.5 + age % 2]} for age in (30, 41, 52)]
    assert Schema.decide(rows).replay(rows[1]).numbers.tolist() == [[41, 41 / 3, 2.5]]


@pytest.mark.parametrize("name", ["band", "born", "seen"])
def test_labels_come_back_as_they_were_given(name):
    y = MIXED[name].iloc[[*range(8)] * 5]
    classes, codes = read_labels(y)
    assert (classes[codes] == y).all()
    assert_array_equal(match_labels(y, classes).codes, codes)


def test_the_same_index_in_another_order_is_pointed_out():
    with pytest.warns(NearnetWarning, match="same index in another order"):
        check_same_order(MIXED, MIXED["age"].sort_values())
    check_same_order(MIXED[40:], MIXED["age"][:40])


TRAINING = {
    "plain": [1.5, 2.25, 40.0],
    "comma": ["1,5", "1.200,25", "7"],
    "money": ["$5", "$1,200.50", "$70"],
    "share": ["5%", "12.5%", "80%"],
    "mass": ["5 kg", "7.5 kg", "900 g"],
    "day": ["13/01/2026", "02/03/2026", "04/05/26"],
    "flag": ["true", "false", "true"],
    "kind": ["a", "B b", "1"],
}
_DIGITS = st.from_regex(r"[-<($]?[0-9]{1,4}([.,][0-9]{1,4})?( kg| g|%)?", fullmatch=True)
_DAYS = st.from_regex(r"[0-2][1-9]/0[1-9]/(20)?[0-9]{2}( 1?[0-9]:30)?", fullmatch=True)
_WORDS = st.sampled_from(
    [None, "", "NA", "-999", " 7 ", "TRUE", "no", "b  B", "1.0", "46100", "5,"]
)


@given(st.lists(_DIGITS | _DAYS | _WORDS, min_size=1, max_size=6))
def test_a_cell_never_depends_on_the_other_rows(column):
    schema = _SCHEMA
    whole = schema.replay(
        pl.DataFrame(dict.fromkeys(TRAINING, column * (1100 // len(column)))), check=False
    )
    for row, cell in enumerate(column):
        alone = schema.replay(dict.fromkeys(TRAINING, cell), check=False)
        assert_same(alone, whole.take([row]))


_SCHEMA = Schema.decide(TRAINING)


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(NearnetError, match="differ in length"):
        Schema.decide({"a": [1, 2], "b": [1]})
