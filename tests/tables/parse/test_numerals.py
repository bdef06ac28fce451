import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet.tables.parse.numerals import proven_mark, read_number, read_numbers


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (" .28", 0.28),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u00a0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("1,5E-3", 0.0015),
        ("\u22125", -5),
        ("5-", -5),
        ("($1,200.50)", -1200.5),
        ("$(5)", -5),
        ("-$5", -5),
        ("$-5", -5),
        ("12,50 €", 12.5),
        ("12.5%", 0.125),
        ("$1.5M", 1_500_000),
        ("€565K", 565_000),
        ("Rs. 1,20,000", 120_000),
        ("HK$5", 5),
        ("kr 12,50", 12.5),
        ("12 CAD", 12),
        ("'12.5", 12.5),
        ("\uff11\uff12", 12),
    ],
)
def test_numbers_as_people_write_them(cell, value):
    assert read_number(cell) == value


@pytest.mark.parametrize(
    "cell", ["", "1-2", "1 2", "1.2.3", "1,2,3", "--5", "A1", "3+", "5 kg", "<5"]
)
def test_what_is_not_a_number(cell):
    assert np.isnan(read_number(cell))


@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=100),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_any_grouping_is_read_back(cents, marks):
    cells = [f"{one / 100:,.2f}".translate(str.maketrans(",.", marks)) for one in cents]
    assert proven_mark(cells) == marks[1]
    assert read_numbers(pl.Series(cells), marks[1]).tolist() == [one / 100 for one in cents]
