import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.tables.schema.targets import (
    choose_target,
    match_labels,
    read_amounts,
    read_labels,
    typed_labels,
)


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7"],
        ["hId", "hid"],
        ["Mild", "None"],
        ["A", "a"],
        ["F", "N", "T"],
        ["0", "1", "T"],
        ["AABB", "AaBb", "aabb"],
        ["DE", "NA", "US"],
        ["1234567890123456788", "1234567890123456789"],
    ],
)
def test_separate_classes_stay_as_typed(labels):
    classes, codes = read_labels(labels * 2)
    assert classes.tolist() == labels
    assert classes[codes].tolist() == labels * 2
    assert match_labels(labels, classes).codes.tolist() == list(range(len(labels)))


@pytest.mark.parametrize(
    "spellings",
    [
        ["1", "+1", "1.0", "1.000e+00"],
        ["True", "TRUE", "true"],
        ["Paris", " Paris ", "PARIS"],
        ["low", "Low", "LOW"],
        ["Zürich", "Zu\u0308rich"],
    ],
)
def test_spellings_of_one_class(spellings):
    classes, codes = read_labels([spellings[0], *spellings, "other"])
    assert set(classes) == {spellings[0], "other"}
    assert len(set(codes[:-1])) == 1


def test_labels_match_across_formats():
    assert match_labels(["1", "+1", "1.0", "0"], np.array([0, 1])).codes.tolist() == [1, 1, 1, 0]
    assert match_labels([1, 0], read_labels(["0.0", "1.0"]).classes).codes.tolist() == [1, 0]
    assert match_labels(["TRUE", "false"], np.array([False, True])).codes.tolist() == [1, 0]
    assert match_labels([True, False], read_labels(["TRUE", "FALSE"]).classes).codes.tolist() == [
        1,
        0,
    ]


def test_rows_without_a_label_are_counted_and_a_lone_row_is_kept(notices):
    classes, codes = read_labels(["a", "", None, "?", "NA", "a", "b"])
    assert (classes.tolist(), codes.tolist()) == (["a", "b"], [0, -1, -1, -1, -1, 0, 1])
    assert "skipped 4 rows" in notices()


@pytest.mark.parametrize(
    "y",
    [
        np.array([3, 1, 3]),
        [2.0, 1.0, 2.0],
        [True, False, True],
        pd.Series([3, 1, 3], dtype="category"),
    ],
)
def test_numbers_and_booleans_keep_their_type(y):
    classes, codes = read_labels(y)
    assert (classes.dtype, codes.tolist()) == (np.asarray(y).dtype, [1, 0, 1])


def test_whole_labels_from_a_file_become_integers():
    assert typed_labels(pl.Series(["+1", "2.0", "?", None])).to_list() == [1, 2, None, None]
    assert typed_labels(pl.Series([1.0, float("nan")])).to_list() == [1, None]
    assert typed_labels(pl.Series(["0.5", "10.5", "NA"])).to_list() == [0.5, 10.5, None]
    for kept in (["007", "7"], ["1.1", "1.20"], ["1", "a"], [1.5, 2.0]):
        assert typed_labels(pl.Series(kept)).to_list() == kept


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 50), "not a classification problem"),
        (np.arange(50) * 1000, "not a classification problem"),
        ([f"{row},5" for row in range(50)], "not a classification problem"),
        (np.arange(30_003) // 3, "limit is 10,000"),
        (["a", "a", None], "only one class"),
        ([None, None], "no labels"),
    ],
)
def test_what_cannot_be_classified(y, message):
    with pytest.raises(NearnetError, match=message):
        read_labels(y)


def test_respelled_labels_show_both_spellings():
    classes = np.array(["<=50K", ">50K"], dtype=object)
    for labels in (["<=50K.", ">50K."], ["<=50K"] * 9 + [">50K."]):
        with pytest.raises(NearnetError, match=r'">50K\.".*">50K"'):
            match_labels(labels, classes)


def test_a_new_label_is_added_with_a_warning():
    with pytest.warns(NearnetWarning, match='"c"'):
        classes, codes = match_labels(["a", "b", "c"], np.array(["a", "b"], dtype=object))
    assert (classes.tolist(), codes.tolist()) == (["a", "b", "c"], [0, 1, 2])


def test_the_target_is_named_obvious_or_asked_for(notices):
    frame = pl.DataFrame({"size": np.arange(8) / 2, "Sex": ["f", "m"] * 4, "Has Left": [0, 1] * 4})
    assert choose_target(frame, "has_left") == choose_target(frame, "3") == "Has Left"
    assert choose_target(frame.rename({"Has Left": "Class"})) == "Class"
    assert choose_target(frame.drop("Sex")) == "Has Left"
    assert 'taking "Class" as the target' in notices()
    with pytest.raises(NearnetError, match='`target=`; the candidates are "Sex", "Has Left"'):
        choose_target(frame)
    with pytest.raises(NearnetError, match='did you mean "size"'):
        choose_target(frame, "sise")
    with pytest.raises(NearnetError, match='the one column "Sex"'):
        choose_target(frame.select("Sex"), "Sex")


def test_every_way_to_say_yes_is_one_class():
    classes, codes = read_labels(["Yes", "Yes", "y", "Y", "TRUE", "1", "No", "No", "n", "0"])
    assert (classes.tolist(), codes.tolist()) == (["No", "Yes"], [1] * 6 + [0] * 4)


def test_a_label_that_was_cut_short_is_pointed_out():
    with pytest.warns(NearnetWarning, match='only the last row has "pl".*"plum"'):
        read_labels(["pear", "plum", "pear", "pl"])


@pytest.mark.parametrize(
    ("y", "values"),
    [
        (["$1,200", "$950.50", "n/a"], [1200, 950.5, np.nan]),
        (["3,5 kg", "4 kg", None], [3.5, 4, np.nan]),
        (["36:00:00", "6:00:00"], [1.5, 0.25]),
        (pd.Series([1, None, 3], dtype="Int64"), [1, np.nan, 3]),
    ],
)
def test_a_numeric_target_is_read_like_any_number(y, values):
    np.testing.assert_array_equal(read_amounts(y).values, values)


def test_a_later_target_is_read_as_the_training_one_was():
    column = read_amounts(["3,5 kg", "4 kg"]).column
    assert read_amounts(["1,250 kg"], like=column).values.tolist() == [1.25]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, np.inf], "infinity"),
        (["1", "2", "3", "-inf"], "infinity"),
        ([5, 5, None], "is 5 in all"),
        (["1", "low", "high"], '2 of its 3 cells cannot be read as such: "low"'),
        ([None, None], "no numbers"),
    ],
)
def test_what_cannot_be_regressed(y, message):
    with pytest.raises(NearnetError, match=message):
        read_amounts(y)
