"""Values that were once misread, in training or in a later table."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearnet import read_table
from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells
from nearnet.tables.schema.schema import Schema
from nearnet.tables.schema.targets import read_amounts, read_labels, typed_labels

AGES = [18 + row * 7 % 50 for row in range(60)]
LOCAL = ["2026-03-02 09:00:00", "2026-03-05 17:30:00"]


def later(training, *cells, **options):
    """Read cells with a schema of one column, from lists and from a long Polars frame."""
    schema = Schema.decide({"x": training}, **options)
    few = schema.replay({"x": list(cells)}, check=False).numbers[:, 0]
    many = schema.replay({"x": list(cells) * 70}, check=False).numbers[: len(cells), 0]
    np.testing.assert_array_equal(few, many)
    return [None if np.isnan(one) else one for one in few]


def days(*parts):
    return (datetime(*parts) - datetime(1970, 1, 1)) / timedelta(days=1)


@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        ([*map(str, AGES), ">57"], ">57", 57),
        (AGES, "< 20", 20),
        (AGES, "90+", 90),
        ([*(f"{age} kg" for age in AGES), "68000 g"], "68000 g", 68),
        (["5 km", "12 km"], "1500 m", 1.5),
        (["30%", "55%"], "30", 0.3),
        (["30%", "55%"], 30, 0.3),
        (["30%", "55%"], 0.4, 0.4),
        (["30%", "55%"], "-999", None),
        (["30%", "55%", "45"], "45", 0.45),
        (AGES, "30%", 30),
        ([*map(str, AGES), "30%"], "45", 45),
        (["$5", "$9"], "7 USD", 7),
        (AGES, -999, None),
        (AGES, "9999", None),
        (AGES, 99, 99),
        ([*AGES, 9999], 9999, None),
        ([-800, 5, 700], -999, -999),
        ([1.5, 2.5], "1,875", 1.875),
        ([150, 300, 900], "12,000", 12_000),
        (
            ["Mon Jan 2 09:10:11 2023", "Tue Jan 3 06:00:00 2023"],
            "Tue Jan 3 06:00:00 2023",
            days(2023, 1, 3, 6),
        ),
        (["01JAN2023:09:10:11", "02JAN2023:06:00:00"], "02JAN2023:06:00:00", days(2023, 1, 2, 6)),
        (["25 days 15:00:00", "3 days 00:00:00"], "1 day, 6:00:00", 1.25),
        ([timedelta(hours=5), timedelta(days=3)], "60:00:00", 2.5),
        ([f"15/03/{year}" for year in range(25, 85)], "15/03/25", days(1925, 3, 15)),
        ([f"15/03/{year}" for year in range(25, 85)], "15/03/01", days(2001, 3, 15)),
        ([f"15/03/{year}" for year in range(20, 35)], "15/03/34", days(2034, 3, 15)),
    ],
)
def test_a_cell_is_read_as_it_was_meant(training, cell, value):
    assert later(training, cell) == [value]


def test_a_placeholder_is_flagged_and_can_be_kept(notices):
    assert Schema.decide(np.c_[[*AGES, -999]]).columns[0].low == 18
    assert "counts as missing" in notices()
    assert later([*AGES, -999], -999, keep=["x"]) == [-999]
    assert np.isnan(read_amounts([*AGES, -999]).values[-1])


def test_no_date_of_birth_is_in_the_future():
    cells = [f"31/12/{year:02}" for year in range(100)]
    assert max(later(cells, *cells)) <= (date.today() - date(1970, 1, 1)).days


@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize(
    ("training", "cells", "message"),
    [
        (
            ["5,126", "7,250"],
            ["6,5"],
            'assumed the decimal mark ".".*train again with `decimal=","`',
        ),
        (["5,1260", "7,2500"], ["1,234.5"], 'train again with `decimal="."`'),
        (["12.500", "987"], ["6.5"], 'train again with `decimal="."`'),
        ([3.5, 100, 4000], ["1,875", "2,5"], 'read this table with `decimal=","`'),
        (["01.02.2026", "03.04.2026"], ["01.13.2026"], 'train again with `date_order="mdy"`'),
        (["13/01/2026", "03/04/2026"], ["01/13/2026"], 'this table with `date_order="mdy"`'),
        (LOCAL, ["2026-03-02 09:00:00+05:30"], "had no time zone"),
        (LOCAL, [datetime(2026, 3, 2, 9, tzinfo=UTC)], "had no time zone"),
        ([f"{cell}Z" for cell in LOCAL], LOCAL, "had a time zone"),
        (["30%", "55%"], [30, 0.5], "write them with the % sign"),
        (["$5", "$7"], ["£6"], r"held numbers in \$"),
        (["5 kg", "7 kg"], ["6 km"], "held numbers in kg"),
    ],
)
def test_a_later_table_that_contradicts_training_is_refused(training, cells, message, rows):
    with pytest.raises(NearnetError, match=message) as refusal:
        Schema.decide({"x": training}).replay({"x": cells * rows})
    assert '"x"' in str(refusal.value)


def test_a_stated_format_is_no_assumption():
    schema = Schema.decide({"x": ["5,126", "7,250"]}, decimal=",")
    assert schema.replay({"x": ["6,5"]}).numbers[0, 0] == 6.5


def test_semicolons_teach_the_decimal_comma(tmp_path):
    (path := tmp_path / "d.csv").write_text("a;b\n5,126;3\n7,250;4\n")
    schema = Schema.decide(read_cells(path, Options()))
    assert (schema.columns[0].high, schema.columns[0].assumed) == (7.25, ",")
    assert schema.replay({"a": "6,5", "b": 3}).numbers[0, 0] == 6.5


def test_units_that_do_not_convert_are_refused():
    cells = [f"{row} °{'CF'[row % 2]}" for row in range(40)]
    with pytest.raises(NearnetError, match='"heat" mixes the units'):
        Schema.decide({"heat": cells, "age": AGES[:40]})


def test_a_table_is_typed_only_where_nothing_is_lost(tmp_path):
    (path := tmp_path / "d.csv").write_text("kids,share\n0,5%\n1,10%\n3+,20%\n")
    assert read_table(path).rows() == [("0", 0.05), ("1", 0.1), ("3+", 0.2)]


@pytest.mark.parametrize(
    "labels", [["APAC", "EMEA", "LATAM", "NA"], ["APAC", "EMEA", "Japan", "NA"], ["3.1", "3.10"]]
)
def test_labels_that_only_look_missing_or_equal_are_classes(labels, notices):
    classes, codes = read_labels(typed_labels(pl.Series(labels * 2)))
    assert classes[codes].tolist() == labels * 2
    assert ("kept apart" in notices()) == ("3.1" in labels)


def test_na_among_words_is_missing_unless_declared(notices):
    labels = pl.Series(["HIGH", "LOW", "NA"])
    assert read_labels(labels).codes.tolist() == [0, 1, -1]
    assert "name the target in `categorical=`" in notices()
    assert read_labels(labels.cast(pl.Categorical)).codes.tolist() == [0, 1, 2]


def test_a_fixed_offset_from_pandas_is_read():
    stamps = pd.Series(pd.to_datetime([f"{cell}+05:30" for cell in LOCAL]))
    assert later(stamps, stamps[0]) == [pytest.approx(days(2026, 3, 2, 3, 30), abs=1e-9)]


@pytest.mark.parametrize("name", ["column 1", "Unnamed: 0", "__index_level_0__"])
def test_a_saved_index_is_never_a_feature(name):
    assert Schema.decide({name: [0, 1, 2] * 20, "age": AGES}).features == ["age"]


def test_columns_that_a_user_numbered_are_features():
    assert len(Schema.decide({"column 1": AGES, "column 2": AGES}).features) == 2


def test_an_extreme_that_few_rows_share_is_not_kept():
    (column,) = Schema.decide({"pay": [1200] * 5 + [52_000, 123_457]}, min_rows=5).columns
    assert (column.low, column.high) == (1200, 130_000)


def test_a_lone_word_among_numbers_still_warns():
    with pytest.warns(NearnetWarning, match='"refused"'):
        Schema.decide({"x": [*map(str, AGES), "refused"]})
