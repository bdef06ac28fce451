import csv
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from nearnet import read_table
from nearnet.base.errors import NearnetError
from nearnet.tables.io import streams

CLEAN = "size,weight,kind\n1,2.5,pear\n2,3.25,plum\n3,,pear\n4,0.5,plum\n"
TABLE = pl.DataFrame(
    {"size": [1, 2, 3, 4], "weight": [2.5, 3.25, None, 0.5], "kind": ["pear", "plum"] * 2}
)


@pytest.fixture(params=[None, 4096], ids=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(streams, "BLOCK_BYTES", request.param)


def long_file(changes, rows=6000):
    lines = ["size,weight,kind", *(f"{row % 90},{row % 7}.5,k{row % 3}" for row in range(rows))]
    for number, line in changes.items():
        lines[number - 1] = line
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN + "\n\n  \n",
        CLEAN + ",,\n,,\n",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("kind", "kind,"),
        CLEAN.replace("plum", "plum,"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",,", ",?,").replace(",", "   "),
        CLEAN.replace(",,", ",?,").replace(",", " ").replace(".", ","),
        CLEAN.replace(",", "\t").replace("2\t3", "2\t\t3"),
        CLEAN.replace("pear", '"pear"').replace("2.5", '"2.5"'),
        CLEAN.replace("pear", ' "pear" '),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "sep=,\n" + CLEAN,
        "Fruit, by weight\n\n" + CLEAN,
        "Fruit,,\nExported,2027,\n,,\n" + CLEAN,
        "# made: today\n# by: a script\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        CLEAN + "\nSource: the orchard\n",
        CLEAN + "Total,6.25,\n",
        CLEAN + ",,\nTotal,6.25,\nMean,2.1,\nSource: the orchard,,\n",
        CLEAN + "(4 rows)\n",
        CLEAN + "Source: the orchard\n",
        CLEAN + "End of report,,\n",
        "Report:,Fruit,Draft\n\n" + CLEAN,
        CLEAN.replace("kind\n", "kind\nHow big?,How heavy?,Which?\nQ1,Q2,Q3\n"),
        "# some fruit of the orchard\n# " + CLEAN.replace(",,", ",?,").replace(",", " "),
        "".join(
            f"| {line} |\n" for line in CLEAN.replace("kind", "kind\n---,---,---").split()
        ).replace(",", " | "),
        CLEAN.replace("kind\n", "kind\ncm,kg,\n"),
        CLEAN.replace("3,,", "size,weight,kind\n3,,"),
        *(CLEAN.replace(",,", f",{mark},") for mark in (" ", "?", "NA", "#DIV/0!", "n/a", "-")),
    ],
)
def test_other_ways_to_save_give_the_same_table(read, content):
    assert_frame_equal(read(content), TABLE, check_dtypes=False)


def test_assumptions_are_stated(read, notices):
    read("Fruit\n" + CLEAN.replace(",", ";").replace(".", ",") + "Total;6,25;\n")
    for assumed in ("semicolon", "1 row above the table", '"Total"', "decimal comma"):
        assert assumed in notices()


def test_a_clean_file_needs_no_notice(read, notices):
    read(CLEAN)
    assert notices() == ""


def test_options_override_each_guess(read):
    assert read(CLEAN, header=False).row(0) == ("size", "weight", "kind")
    assert read("1,2\n3,4\n", header=True).columns == ["1", "2"]
    assert read("a;b,c\n1;2,3\n", separator=",").columns == ["a;b", "c"]
    assert read("x,y,z\n" + CLEAN, skip_rows=1).columns == TABLE.columns
    assert read("a;b\n1.234;x\n", decimal=",")["a"].to_list() == [1234]
    assert read("a,b\n-999,x\n5,void\n", missing=["-999", "void"]).rows() == [
        (None, "x"),
        (5, None),
    ]
    assert read(CLEAN, text=["SIZE"])["size"].to_list() == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.1,2.9,other\n", ["1", "2", "3"], 3),
        ("5.1,3.5,setosa\n", ["1", "2", "3"], 1),
        ("?,,a\n4.9,3.0,a\n6.1,2.9,b\n5,5,b\n", ["1", "2", "3"], 4),
        ("low,big,a\nlow,small,b\nhigh,big,a\n", ["1", "2", "3"], 3),
        ("price,size,kind\nlow,small,b\nlow,big,a\n", ["price", "size", "kind"], 2),
        (",a,b\n0,1.5,x\n1,2.5,y\n", ["column 1", "a", "b"], 2),
        ("a,a,b\n1,2,x\n", ["a", "a (2)", "b"], 1),
        ("2019,2020,kind\n" + "5,3,a\n4,7,b\n" * 8, ["2019", "2020", "kind"], 16),
        ("0,1,2,3\n0.5,0.1,0.2,1\n0.4,0.3,0.9,0\n", ["0", "1", "2", "3"], 2),
        ("age,sick\n5,sick\n7,well\n9,sick\n", ["age", "sick"], 3),
        ("3+,a\n1,b\n2,b\n3+,a\n0,a\n1,b\n", ["1", "2"], 6),
        ("red,a\nblue,b\nred,a\nblue,b\n", ["1", "2"], 4),
        ("town\nNew York\nParis\nRome\n", ["town"], 3),
        ("x\n1.5\n2.5\n", ["x"], 2),
        ('"a","b"\n"1",1.5,"x"\n"2",2.5,"y"\n', ["column 1", "a", "b"], 2),
        ("who,Jan,,y\n,in,out,\nA,1,2,p\nB,3,4,q\nC,5,6,q\n", ["who", "Jan in", "Jan out", "y"], 3),
        ("Jan,,,y\na,b,c,\n1,2,3,p\n3,4,5,q\n5,6,7,q\n", ["Jan a", "Jan b", "Jan c", "y"], 3),
        ("who,x,y\nA,1,1\nB,2,0\nC,4,1\nTotal,7,2\n", ["who", "x", "y"], 3),
        ("rating,x,y\nGood,1,\nPoor,2,\nAverage,4,\n", ["rating", "x", "y"], 3),
        ("brand,x\nShell,1\nEsso,2\nTotal,3\n", ["brand", "x"], 3),
        ("a,b;;\n1,2;;\n3,4;;\n", ["a", "b;;"], 2),
        ('"weight\n(kg)",kind\n1,a\n2,b\n', ["weight (kg)", "kind"], 2),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(read, content, names, rows):
    frame = read(content)
    assert (frame.columns, frame.height) == (names, rows)


def test_late_cells_still_decide_the_type(read, blocks):
    assert read(long_file({5001: "7.25,1.5,k0"}))["size"][4999] == 7.25
    assert read(long_file({5001: "007,1.5,k0"}))["size"][4998:5000].to_list() == ["48", "007"]
    assert read(long_file({5001: "1,heavy,k0"}))["weight"][4998:5000].to_list() == ["0.5", "heavy"]
    assert read(long_file({5001: "1,NA,k0"}))["weight"][4998:5000].to_list() == [0.5, None]


def test_points_between_thousands_are_not_taken_for_decimals(read):
    assert read('a,b\n12.500,"1,5"\n3.001,"2,25"\n')["a"].to_list() == [12500, 3001]
    assert read("a;b\n12.500;x\n987;y\n")["a"].to_list() == [12500, 987]
    assert read("a;b\n12.501;x\n987;y\n")["a"].to_list() == [12.501, 987]


def test_identifiers_keep_every_digit(read):
    ids = ["1234567890123456789", "99999999999999999999", "0012"]
    for one in ids:
        assert read(f"id,kind\n{one},a\n5,b\n")["id"].to_list() == [one, "5"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({6001: "5,2"}, 'line 6,001 has 2 cells.*before column "kind"'),
        ({6001: "5"}, "line 6,001 has 1 cell"),
        ({4000: "5,2,a,b"}, "line 4,000 has 4 cells"),
        ({4000: '5,2,"open'}, "line 4,000 opens a quote"),
        ({4000: '5,2,"open', 4003: '5,2,shut"'}, "line 4,000 has a stray quote.*4,003"),
        ({4000: '5,2,"open', 5900: '5,2,"again'}, "line 4,000 has a stray quote"),
        ({3: '5,2,"open'}, "line 3 opens a quote"),
        ({10: '5,2,"two\nlines"', 20: "", 4000: "5,2"}, "line 4,001 has 2 cells"),
    ],
)
def test_a_broken_line_is_named(read, blocks, changes, message):
    with pytest.raises(NearnetError, match=f"data.csv: {message}"):
        read(long_file(changes))


def test_quotes_that_are_only_text_stay(read):
    assert read('n,size\n1,5" nail\n2,6" nail\n')["size"].to_list() == ['5" nail', '6" nail']
    assert read('n\tsaid\n1\t"Go" now\n2\tno\n')["said"].to_list() == ['"Go" now', "no"]
    assert read('n,at,k\n1,"a, b\nc, d",x\n2,e,y\n')["at"].to_list() == ["a, b\nc, d", "e"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n2,5,x\n3,5,y\n", "the header has 2 names, but the rows have 3"),
        ("a,b\n1," + "x" * 1_000_001 + "\n", "limit of 1,000,000 characters"),
        ("1," * 100_001 + "\n", "limit is 100,000"),
    ],
    ids=["nothing", "blank", "header", "short header", "long cell", "wide"],
)
def test_hopeless_files_are_refused(read, content, message):
    with pytest.raises(NearnetError, match=message):
        read(content)


words = st.text("abé ,;|\t\"'\n#", min_size=1, max_size=8).map(lambda word: f"w{word}z")
cells = st.tuples(
    st.integers(-(10**9), 10**9),
    st.none() | st.floats(-1e12, 1e12),
    st.none() | words,
    st.sampled_from(["pear", "plum"]),
)


@given(
    rows=st.lists(cells, min_size=1, max_size=40),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_random_tables_come_back(tmp_path, rows, separator, ending, quoting, encoding):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([("count", "amount", "note", "kind"), *rows])
    (tmp_path / "random").write_bytes(text.getvalue().encode(encoding))
    assert read_table(tmp_path / "random").rows() == rows


@given(cut=st.integers(0, 80), place=st.integers(0, 60), byte=st.integers(0, 255))
def test_a_damaged_file_is_read_or_refused(tmp_path, cut, place, byte):
    content = bytearray(CLEAN.encode())
    content[place % len(content)] = byte
    (tmp_path / "damaged").write_bytes(content[:cut])
    try:
        assert 1 <= read_table(tmp_path / "damaged").height <= 6
    except NearnetError as error:
        refusal = error
        assert "damaged: " in str(refusal)
        assert refusal.__cause__ is None


def test_cells_of_several_lines_keep_the_rows_and_the_line_numbers(read, blocks):
    changes = {line: f'1,2.5,"first,\nsecond {line}"' for line in range(2, 6000, 2)}
    frame = read(long_file(changes))
    assert (frame.height, frame["kind"][4000]) == (6000, "first,\nsecond 4002")
    with pytest.raises(NearnetError, match="line 7,501 has 2 cells"):
        read(long_file(changes | {5001: "1,2"}))
    with pytest.raises(NearnetError, match="line 7,501 has a stray quote"):
        read(long_file(changes | {5001: '1,2.5,"k0', 5002: '1,2.5,k1"'}))
