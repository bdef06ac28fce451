"""Files in which the table is not all that there is."""

import polars as pl
import pytest

from nearnet.base.errors import NearnetError
from nearnet.tables.io import reading
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells

NAMES = ["region", "size", "kind"]
ROWS = [(region, size, "ab"[size % 2]) for region in ("North", "South") for size in (3, 8, 5, 14)]
HEADER, LINES = ",".join(NAMES), [",".join(map(str, row)) for row in ROWS]


def text(*lines):
    return "\n".join(lines) + "\n"


def beside(*cells):
    cells = [*cells, *[","] * 9]
    return text(*(f"{line},{cell}" for line, cell in zip([HEADER, *LINES], cells, strict=False)))


@pytest.mark.parametrize(
    "content",
    [
        text(HEADER, ",Response,Response", *LINES),
        text(HEADER, "Open-Ended Response,,Response", *LINES),
        text(HEADER, "region,How big?,Which?", "{'ImportId': 'a'},{'ImportId': 'b'},", *LINES),
        text(HEADER, *LINES[:4], "Subtotal,30,2", *LINES[4:], "Subtotal,30,2", "Total,60,4"),
        text(HEADER, *LINES[:4], "North Total,30,", *LINES[4:], "South Total,30,"),
        text(HEADER, *LINES[:4], "North Average,7.5,", *LINES[4:], "South Average,7.5,"),
        text(HEADER, *LINES[:4], "Mean,7.5,", *LINES[4:], "Mean,7.5,"),
        text(HEADER, *LINES[:4], "Total,30,", "Mean,7.5,", *LINES[4:], "Total,30,", "Mean,7.5,"),
        text(HEADER, *LINES, "Summary,,", "North,30,", "South,30,"),
        text(HEADER, *LINES, "kind,mean,rows", "a,11,4", "b,4,4"),
        text(HEADER, *LINES, "kind,Average size,", "a,11,", "b,4,"),
        text(HEADER, *LINES, ",,", "Summary,,", "North,30,", "South,30,"),
        text(HEADER, *LINES, "", "kind,mean,rows", "a,11,4", "b,4,4"),
        text(HEADER, *LINES, "", "kind,rows", "a,4", "b,4"),
        text(HEADER, *LINES[:4], ",30,", *LINES[4:], ",30,"),
        text(HEADER, *LINES, ",,", "a,,4", "b,,4"),
        text(HEADER, ",,Answer", *LINES),
        text(HEADER, *LINES[:3], f"{LINES[3]},,check", *LINES[4:]),
        beside(",Key", ",a means low", ",b means high"),
        beside(",", ",", ",check this"),
        beside(",", "7,"),
        text(*(f'"{line}"' for line in [HEADER, *LINES])),
        text(HEADER, *(f'"{line[:-1]}""{line[-1]}"""' for line in LINES)),
        text(HEADER, *LINES).replace("h,", "h  ").replace("n,", "n ").replace(",", "\t"),
    ],
)
def test_only_the_table_is_read(read, content):
    frame = read(content)
    assert (frame.columns, frame.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize(
    ("content", "shape"),
    [
        (text(HEADER, *LINES[:4], "Total,7,a", *LINES[4:], "Total,9,"), (10, 3)),
        (text(HEADER, *LINES[:4], "Total Recall,7,", *LINES[4:]), (9, 3)),
        (text("rating,stars", *["Poor,1", "Good,5", "Average,3"] * 4), (12, 2)),
        (text("rating,year,note", *["Good,2024,a", "Good,2024,b", "Average,2024,"] * 4), (12, 3)),
        (text(HEADER, *LINES[:4], "Mean Girls,7,", *LINES[4:]), (9, 3)),
        (text(HEADER, *LINES[:6], "East,refused,c", *LINES[6:]), (9, 3)),
        (text(HEADER, *LINES[:6], "Total Recall,,", *LINES[6:]), (9, 3)),
        (text(HEADER, *LINES[:4], ",,", "South,,", *LINES[4:]), (9, 3)),
        (text(HEADER, *LINES, "", "South,4,"), (9, 3)),
        (text(HEADER, *LINES, ",,", "South,4,", "North,9,"), (10, 3)),
        (text("30 days,60 days,1d", "5,3,2", "4,7,9"), (2, 3)),
        (text("1.5 2\ta", "4.5 5\tb", "7.5 8\ta"), (3, 3)),
        (text(HEADER, *LINES[:4], ",,", "Region:,South,", *LINES[4:]), (9, 3)),
        (text(HEADER, *LINES[:4], ",,", HEADER.upper(), *LINES[4:]), (9, 3)),
        (beside(",more", *[",1"] * 8), (8, 4)),
        (beside("notes,", "late,"), (8, 4)),
        (text("town", *['"Paris, France"', '"Bath, England"'] * 9), (18, 1)),
    ],
)
def test_what_only_looks_like_clutter_stays(read, content, shape):
    assert read(content).shape == shape


def test_a_repeated_name_does_not_make_a_later_row_the_header(read):
    rows = ["id,q,q", "id,How old?,How tall?", "{'ImportId': 1},{'ImportId': 2},{'ImportId': 3}"]
    assert read(text(*rows, "a,30,170", "b,41,181")).columns == ["id", "q", "q (2)"]


def test_the_first_column_names_the_rows_if_the_header_is_one_short(read):
    frame = read("x y\nMazda 21 6\nDatsun 22 4\n")
    assert (frame.columns, frame.row(0)) == (["column 1", "x", "y"], ("Mazda", 21, 6))


def test_a_backslash_may_stand_for_a_doubled_quote(read):
    cells = [r'"1\" pipe, long"', r'"5\""', r'"C:\temp\"', r'"say \""no\"""']
    frame = read(text("n,item", *(f"{n},{cell}" for n, cell in enumerate(cells))))
    assert frame["item"].to_list() == ['1" pipe, long', '5"', "C:\\temp\\", r"say \"no\""]


def test_at_predict_rows_keep_their_places_and_other_columns_their_spelling(tmp_path):
    (path := tmp_path / "new.csv").write_text("ref,x\n1.10,1\n,\n\n+4412345,2\n12e3,3\n,\n\n")
    rows = read_cells(path, Options(expect=("x",), predicting=True)).rows()
    assert rows == [("1.10", 1), (None, None), (None, None), ("+4412345", 2), ("12e3", 3)]


def test_labels_stay_as_typed_where_the_target_is_guessed_or_numbered(tmp_path):
    (path := tmp_path / "d.csv").write_text("a,b,version\n5,2.50,1.10\n7,3.50,1.20\n")
    assert read_cells(path, Options()).row(0) == (5, 2.5, "1.10")
    assert read_cells(path, Options(text=("2",)))["b"][0] == "2.50"


@pytest.mark.parametrize("pair", [("Years", "age"), ("age", "years")])
def test_a_renamed_column_is_taken(tmp_path, pair):
    (path := tmp_path / "new.csv").write_text("Years,age,x\n41,old,1\n")
    options = Options(expect=("age", "x"), rename=(pair,), predicting=True)
    assert read_cells(path, options).to_dicts() == [{"age": 41, "age (2)": "old", "x": 1}]
    with pytest.raises(NearnetError, match="names no column of the model"):
        read_cells(path, Options(expect=("x",), rename=(pair,)))


def test_a_fault_of_the_reader_is_not_blamed_on_the_file(read, monkeypatch):
    monkeypatch.setattr(reading, "blank_marks", None)
    with pytest.raises(TypeError):
        read(text(HEADER, *LINES))


def test_semicolons_are_evidence_of_decimal_commas(read):
    assert read("a;b\n5,126;3\n7,250;4\n")["a"].equals(pl.Series([5.126, 7.25]))
    assert read("a;b\n5,126;3\n7,250,000;4\n")["a"].to_list() == [5126, 7_250_000]
