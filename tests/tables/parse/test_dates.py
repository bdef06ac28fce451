from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet.base.errors import NearnetError
from nearnet.tables.parse.dates import is_date, read_dates
from nearnet.tables.schema.schema import Schema


def as_days(cells, order=""):
    return read_dates(pl.Series(cells), order)[0]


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
        ("1/31/2024 6:00 p.m.", 18),
        ("January 31, 2024 at 6:00\u202fPM", 18),
        ("2024-01-31 06:00:00,000", 6),
        ("2024-01-31 06:00 GMT+2", 4),
        ("20240131T091011", 9 + 10 / 60 + 11 / 3600),
        ("20240131T0930Z", 9.5),
        ("20240131T180000+0530", 12.5),
        ("31JAN2024", 0),
        ("Wed Jan 31 13:00:00 EST 2024", 18),
        ("2024-01-31T19:00:00+01:00[Europe/Paris]", 18),
        ("31/Jan/2024:11:00:00 -0700", 18),
        ("2024-01-31T18:00:00.500", 18 + 0.5 / 3600),
        ("2024-Jan-31", 0),
        ("Jan 31, 24", 0),
        ("01.31.2024", 0),
        ("31-1-24", 0),
        ("2024年1月31日", 0),
        ("Feb-24", 24),
        ("02/2024", 24),
        ("01.02.2024", 24),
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


def test_timestamps_without_separators_are_dates_and_not_identifiers():
    cells = [f"202401{day:02}T091011Z" for day in range(1, 32)]
    schema = Schema.decide({"when": cells})
    assert (schema.columns[0].kind, schema.columns[0].zone) == ("date", "utc")
    assert schema.replay({"when": cells[-1]}).numbers[0, 0] == as_days(cells)[-1]
    with pytest.raises(NearnetError, match="had a time zone"):
        schema.replay({"when": "20240131T091011"})


def test_a_doubtful_order_is_never_guessed():
    with pytest.raises(NearnetError, match=r"03/04/2027.*`date_order="):
        as_days(["03/04/2027"])
    with pytest.raises(NearnetError, match="mixes dates"):
        as_days(["13/04/2027", "04/13/2027"])
    assert as_days(["03/04/2027"], "dmy") - as_days(["03/04/2027"], "mdy") == 30


@given(
    days=st.lists(st.dates(date(1940, 1, 1), date(2039, 12, 31)), max_size=80),
    layout=st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%d %B %Y", "%b %d, %Y", "%Y.%m.%d"]),
)
def test_any_layout_is_read_back(days, layout):
    days = [date(2024, 1, 31), *days]
    read = as_days([day.strftime(layout) for day in days])
    assert read.tolist() == np.array(days, "datetime64[D]").astype(int).tolist()


def test_a_short_year_that_may_come_first_is_not_taken_for_the_day():
    cells = [f"24-01-{day:02}" for day in range(1, 32)]
    with pytest.raises(NearnetError, match="year first"):
        as_days(cells)
    assert as_days(cells, "ymd")[-1] == DAY
    assert as_days(["31/01/2024"], "ymd")[0] == DAY


def test_durations_may_exceed_a_day():
    assert as_days(["6:00:00", "36:00:00", "120:00"]).tolist() == [0.25, 1.5, 5]
    assert as_days(["P1DT6H", "1d 12h", "2 days 6 hours", "360m"]).tolist() == [
        1.25,
        1.5,
        2.25,
        0.25,
    ]
