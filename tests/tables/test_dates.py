from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet.base.errors import NearnetError
from nearnet.tables.dates import as_days, is_date

DAY = (date(2024, 1, 31) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        ("2024-01-31", 0),
        ("2024/1/31", 0),
        ("31/01/2024", 0),
        ("1/31/24", 0),
        ("31.01.2024", 0),
        ("31-Jan-24", 0),
        ("Wednesday, January 31st, 2024", 0),
        ("2024-01-31T18:00:00.000Z", 18),
        ("2024-01-31 18:00+05:30", 12.5),
        ("2024-01-31T06:00:00-0600", 12),
        ("1/31/2024 6:00 PM", 18),
        ("1/31/2024 12:00 am", 0),
        (date(2024, 1, 31), 0),
        (datetime(2024, 1, 31, 6, tzinfo=UTC), 6),
    ],
)
def test_dates_as_people_write_them(cell, hours):
    assert as_days(pl.Series([cell, None]))[0] == pytest.approx(DAY + hours / 24, abs=1e-9)


@pytest.mark.parametrize(
    "cell", ["2024", "1.2.10", "10-19", "May", "31/31/2024", "1.5", "", "45:99"]
)
def test_what_is_not_a_date(cell):
    assert not is_date(cell)


def test_a_doubtful_order_is_never_guessed():
    with pytest.raises(NearnetError, match=r"03/04/2027.*--date-order"):
        as_days(["03/04/2027"])
    with pytest.raises(NearnetError, match="mixes dates"):
        as_days(["13/04/2027", "04/13/2027"])
    assert as_days(["03/04/2027"], "dmy") - as_days(["03/04/2027"], "mdy") == 30


@given(
    days=st.lists(st.dates(date(1970, 1, 1), date(2060, 1, 1)), max_size=80),
    layout=st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%d %B %Y", "%b %d, %Y", "%Y.%m.%d"]),
)
def test_any_layout_is_read_back(days, layout):
    days = [date(2024, 1, 31), *days]
    read = as_days([day.strftime(layout) for day in days])
    assert read.tolist() == np.array(days, "datetime64[D]").astype(int).tolist()
