"""Each piece of advice in a message is followed, and must cure what the message is about."""

import ast
import re

import pytest

from nearnet import read_table
from nearnet.base.errors import NearnetError, with_options
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells
from nearnet.tables.schema.schema import Schema
from nearnet.tables.schema.targets import choose_target


def advice(message):
    """Return the first setting that the message spells out."""
    name, value = re.search(r"`(\w+)=([^`]+)`", str(message)).groups()
    return {name: ast.literal_eval(value)}


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("2019,2021\n5,3\n4,7\n", (5, 3)),
        ("0,1,2,3\n0.5,0.1,0.2,1\n0.4,0.3,0.9,0\n", (0, 1, 2, 3)),
        ("Fruit\n\nsize,kind\nbig,none\n1,a\n2,b\n", ("big", "none")),
        ("Fruit,,\nk,x,y\nb,1,2\nc,3,4\n", ("k", "x", "y")),
    ],
)
def test_a_guess_about_the_top_of_a_table_can_be_undone(read, caplog, notices, content, first_row):
    guessed = read(content)
    told = read(content, **advice([one for one in caplog.messages if "`" in one][-1]))
    assert not told.equals(guessed)
    assert first_row in told.rows()[:2]


@pytest.mark.parametrize("content", ["a:b\n1:x\n2:y\n", "a~b\n1~x\n2~y\n", "a^b\n1^x\n2^y\n"])
def test_the_advised_separator_splits_the_table(read, content):
    with pytest.raises(NearnetError) as refusal:
        choose_target(read(content), "b")
    assert read(content, **advice(refusal.value)).columns == ["a", "b"]


def test_nothing_is_advised_that_would_do_nothing(read, notices):
    with pytest.raises(NearnetError) as refusal:
        choose_target(read("town\nOslo\nRome\n"))
    Schema.decide({"x": [1.5, 2.5], "empty": [None, None], "lists": [["a"], ["b", "c"]]})
    assert "`" not in f"{refusal.value}{notices()}"


@pytest.mark.parametrize("cells", [[5, 5, 5], [None] * 30 + [7], [f"p{n}" for n in range(30)]])
def test_keep_uses_a_column_that_was_left_out(cells):
    with pytest.raises(NearnetError, match="`keep=`"):
        Schema.decide({"x": cells})
    assert Schema.decide({"x": cells}, keep=["x"]).features == ["x"]


@pytest.mark.parametrize(
    ("training", "later", "value"),
    [
        (["5,126", "7,250"], "6,5", 6.5),
        (["01.02.2026", "03.04.2026"], "01.13.2026", 20466),
    ],
)
def test_training_again_as_advised_takes_the_later_table(training, later, value):
    with pytest.raises(NearnetError, match="train again") as refusal:
        Schema.decide({"x": training}).replay({"x": later})
    schema = Schema.decide({"x": training}, **advice(refusal.value))
    assert schema.replay({"x": later}, check=False).numbers[0, 0] == value


@pytest.mark.parametrize(
    ("training", "later", "values"),
    [
        ([3.5, 100, 4000], ["1,875", "2,5"], [1.875, 2.5]),
        (["13/01/2026", "03/04/2026"], ["01/13/2026", "01/02/2026"], [20466, 20455]),
    ],
)
def test_reading_the_later_table_as_advised_cures_it(tmp_path, training, later, values):
    schema = Schema.decide({"x": training})
    (path := tmp_path / "new.tsv").write_text("x\tn\n" + "".join(f"{x}\t1\n" for x in later))
    with pytest.raises(NearnetError, match="read this table") as refusal:
        schema.replay(read_cells(path, Options()))
    cured = read_table(path, **advice(refusal.value))
    assert schema.replay(cured).numbers[:, 0].tolist() == values


def test_a_doubtful_date_is_cured_by_its_order():
    with pytest.raises(NearnetError) as refusal:
        Schema.decide({"x": ["01/02/2026", "03/04/2026"]})
    assert "--date-order dmy or --date-order mdy" in with_options(str(refusal.value))
    assert Schema.decide({"x": ["01/02/2026", "03/04/2026"]}, **advice(refusal.value)).features
