from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.tables.schema.drift import watching
from nearnet.tables.schema.schema import MISSING, UNSEEN, Schema

ROWS = 200
RANDOM = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "Price": RANDOM.lognormal(3, 1, ROWS).round(2),
        "Home Town": RANDOM.choice(["Paris", "Rome", "Oslo"], ROWS),
        "joined": [f"{1 + row % 28:02}/{1 + row % 12:02}/2026" for row in range(ROWS)],
        "member": RANDOM.choice(["TRUE", "FALSE"], ROWS),
    }
)
SCHEMA = Schema.decide(TABLE)


def assert_same(one, other):
    assert_array_equal(one.numbers, other.numbers)
    assert_array_equal(one.codes, other.codes)


def decided(values, name="x", **options):
    schema = Schema.decide({name: values, "other": np.arange(len(values)) / 7}, **options)
    return schema.dropped.get(name) or schema.columns[0].kind


@pytest.mark.parametrize(
    ("name", "values", "outcome"),
    [
        ("x", RANDOM.integers(0, 10**6, ROWS), "number"),
        ("x", [f"{row * row} kg" for row in range(ROWS)], "number"),
        ("x", ["1.5", "?", " ", "NA", "#DIV/0!", "2"], "number"),
        ("paid", RANDOM.integers(0, 10**6, ROWS), "number"),
        ("amount paid", RANDOM.integers(10**4, 10**5, ROWS), "number"),
        ("age", ["07", *map(str, RANDOM.integers(10, 90, ROWS))], "number"),
        ("x", ["1.5", "#NV", "#WERT!", "#¡DIV/0!", "#####", "(blank)", "2"], "number"),
        ("x", ["0", "1", "2", "3+"] * 9, "category"),
        ("zip", ["01234", "90210", "10001"] * 9, "category"),
        ("store_id", [3, 5, 8] * 30, "category"),
        ("x", ["x", None] * 9, "category"),
        ("x", pd.Series([1, 2] * 9, dtype="category"), "category"),
        ("x", [f"level {row % 3000}" for row in range(9000)], "category"),
        ("x", [True, None, False], "boolean"),
        ("x", [date(2027, 1, 1), date(2027, 1, 2)], "date"),
        ("x", np.arange(ROWS), "counts the rows"),
        ("x", RANDOM.permutation(ROWS)[:150] + 1.0, "counts the rows"),
        ("CustomerId", RANDOM.integers(0, 10**6, ROWS), "an identifier"),
        ("patient_id", np.arange(ROWS) // 3, "an identifier"),
        ("Account No", RANDOM.integers(10**7, 10**8, ROWS), "an identifier"),
        ("x", RANDOM.integers(-(2**62), 2**62, ROWS), "an identifier"),
        ("x", [f"{row:05}" for row in range(ROWS)], "an identifier"),
        ("x", [None if row % 4 else f"{row}@example.org" for row in range(ROWS)], "an identifier"),
        ("x", [5, 5, 5], "the same in every row"),
        ("x", ["a", " a"], "the same in every row"),
        ("x", [None, "?", ""], "empty"),
        ("x", [None, None], "empty"),
        ("x", [["a"], ["b", "c"]], "holds lists or other objects"),
    ],
)
def test_what_a_column_is(name, values, outcome):
    assert decided(values, name) == outcome


def test_overrides(notices):
    assert decided(np.arange(ROWS), keep=["X"]) == "number"
    assert decided([1, 2, 3], categorical="x") == "category"
    assert decided([1, 5, 2], drop=[1]) == "asked to be left out"
    assert notices() == ""
    with pytest.raises(NearnetError, match='no column "y"'):
        decided([1, 2], drop=["y"])
    with pytest.raises(NearnetError, match=r"no column is left.*`keep=`"):
        Schema.decide({"a": [1, 1]})


def test_left_out_columns_are_named_and_leave_no_values(notices):
    schema = Schema.decide(TABLE.with_columns(name=pl.format("Person {}", pl.row_index())))
    assert schema.identifiers == ["name"]
    assert '"name" (an identifier)' in notices()
    assert "Person" not in repr(schema)


def test_na_is_a_category_among_codes_or_on_request():
    def code_of_na(values, **options):
        return Schema.decide({"x": values}, **options).replay({"x": ["NA"]}).codes[0, 0]

    assert code_of_na(["DE", "US", "NA"]) >= 0
    assert code_of_na(["red", "blue", "NA"]) == MISSING
    assert code_of_na(["red", "blue", "NA"], categorical=["x"]) >= 0


def test_a_word_among_numbers_is_not_lost_in_silence():
    with pytest.warns(NearnetWarning, match='"x" holds numbers, but 1 cell.*"about 5"'):
        schema = Schema.decide({"x": [f"{row}.5" for row in range(50)] + ["about 5"]})
    assert np.isnan(schema.replay({"x": ["about 5"]}).numbers[0, 0])


def test_a_multiplier_is_not_taken_for_a_unit():
    with pytest.warns(NearnetWarning, match='"12k"'):
        Schema.decide({"x": [f"{row * row}" for row in range(50)] + ["12k", "15k"]})


def test_a_row_alone_is_read_as_inside_the_table():
    whole = SCHEMA.replay(TABLE)
    assert [column.kind for column in SCHEMA.columns] == ["number", "category", "date", "boolean"]
    for row in range(0, ROWS, 17):
        alone = SCHEMA.replay(TABLE[row], check=False)
        assert_array_equal(alone.numbers[0], whole.numbers[row])
        assert_array_equal(alone.codes[0], whole.codes[row])


@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        (["13/01/2027", "01/02/2027"], "03/04/2027", 20911),
        (["01/13/2027", "01/02/2027"], "03/04/2027", 20881),
        (["01/13/2027", "01/02/2027"], "46450", 20881),
        (["1,5", "2,25"], "1,234", 1.234),
        (["1,500.5", "900"], "1,234", 1234),
        (["1.500,5", "900"], "1.234", 1234),
        ([1.5, 2.5], "1,75", 1.75),
        (["5 kg", "7 kg"], "6kg", 6),
        ([0, 1], "TRUE", 1),
        (["true", "false"], "No", 0),
        (["true", "false"], "WAHR", 1),
    ],
)
def test_a_lone_cell_is_read_as_the_training_file_was(training, cell, value):
    assert Schema.decide({"x": training}).replay({"x": [cell]}).numbers[0, 0] == value


def test_the_other_columns_tell_the_decimal_mark_of_a_file_saved_another_way():
    schema = Schema.decide({"a": [1.5, 2.5], "b": [1.5, 2.5]})
    assert schema.replay({"a": ["1,875"], "b": ["2,5"]}).numbers.tolist() == [[1.875, 2.5]]


def test_columns_match_in_any_order_case_or_spacing():
    other = TABLE[:, ::-1].rename({"Home Town": "home_town ", "Price": "PRICE"})
    assert_same(SCHEMA.replay(other.with_columns(extra=1)), SCHEMA.replay(TABLE))
    with pytest.raises(NearnetError, match='missing column "Price"'):
        SCHEMA.replay(TABLE.drop("Price"))
    with pytest.raises(NearnetError, match=r"X has 3 features.*expecting 4"):
        SCHEMA.replay(TABLE[:, :3].to_numpy())


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.to_dicts, pl.DataFrame.rows],
)
def test_every_kind_of_frame_reads_alike(convert):
    assert_same(Schema.decide(convert(TABLE)).replay(convert(TABLE)), SCHEMA.replay(TABLE))


def test_a_float_array_is_not_copied_and_holds_no_infinity():
    X = RANDOM.normal(size=(50, 3)).astype(np.float32)
    schema = Schema.decide(X)
    assert schema.replay(X).numbers is X
    X[0, 0] = np.inf
    assert np.isnan(schema.replay(X).numbers[0, 0])


def test_extra_marks_of_missing_are_remembered():
    schema = Schema.decide({"x": [1.5, 2.5, -999]}, missing=[-999])
    assert schema.columns[0].low == 1.5
    assert np.isnan(schema.replay({"x": ["-999.0"]}).numbers[0, 0])


def test_unseen_categories_are_counted_once_over_batches(notices):
    batch = TABLE[:3].with_columns(pl.Series("Home Town", ["PARIS", "Lima", None]))
    with watching():
        codes = [SCHEMA.replay(batch).codes[:, 0].tolist() for _ in range(2)]
    assert codes[0] == [SCHEMA.categorical[0].levels.index("Paris"), UNSEEN, MISSING]
    assert notices().endswith('never saw in 2 of 6 rows: "Lima"')


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("Price") * 100, '"Price" may be in another unit'),
        (pl.col("Price") / 100, '"Price" may be in another unit'),
        (pl.lit(None).alias("Price"), 'empty.*"Price"'),
        (pl.lit("").alias("Home Town"), 'empty.*"Home Town"'),
        (pl.lit("Lima").alias("Home Town"), '"Home Town" has a value that training never saw'),
    ],
)
def test_a_changed_column_is_named_in_a_warning(change, message):
    with pytest.warns(NearnetWarning, match=message):
        SCHEMA.replay(TABLE[:30].with_columns(change))


def test_a_column_that_cannot_be_read_is_an_error():
    with pytest.raises(NearnetError, match=r'"Price" held numbers.*row 1 on: "dear"'):
        SCHEMA.replay(TABLE.with_columns(Price=pl.lit("dear")))


def test_mixed_currencies_are_pointed_out():
    with pytest.warns(NearnetWarning, match='"x" mixes .*"€"'):
        Schema.decide({"x": ["$5", "€7"]})


def test_codes_are_not_made_categories_in_silence(notices):
    assert decided(["01234", "90210"] * 9) == "category"
    assert '"x" with leading zeros, as categories' in notices()


def test_an_array_of_positions_may_name_the_categories_of_an_array():
    schema = Schema.decide(np.arange(60).reshape(20, 3) % 4, categorical=np.array([1, 3]))
    assert [column.name for column in schema.categorical] == ["1", "3"]
