import numpy as np
import polars as pl
import pytest

from nearnet.base.errors import NearnetError
from nearnet.tables.schema.schema import Schema

ROWS = 200
random = np.random.default_rng(0)
WORDS = ["".join(letters) for letters in random.choice(list("abcdefghij"), (300, 6))]


def phrases(words, rows=ROWS, between=" "):
    return [between.join(own) for own in random.choice(WORDS, (rows, words))]


def kind_of(name, cells, **options):
    schema = Schema.decide({name: cells, "n": np.arange(len(cells)) % 7 + 0.5}, **options)
    return schema.dropped.get(name) or schema.columns[0].kind


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("notes", phrases(12), "text"),
        ("notes", phrases(12, rows=6), "text"),
        ("notes", [None] * 170 + phrases(8, rows=30), "text"),
        ("notes", phrases(8, rows=40) * 5, "text"),
        ("notes", [f"<p>{cell}</p>" for cell in phrases(3)], "text"),
        ("Name", [f"{cell.title()} 500ml" for cell in phrases(2)], "text"),
        ("tags", phrases(3, between=";"), "text"),
        (
            "评论",
            ["".join(map(chr, own)) for own in random.integers(0x4E00, 0x5000, (ROWS, 9))],
            "text",
        ),
        ("answer", phrases(9, rows=5) * 40, "category"),
        ("job", phrases(2, rows=40) * 5, "category"),
        ("customer", [cell.title() for cell in phrases(2)], "an identifier"),
        ("Name", [f"{word.title()}, Mr. John" for word in WORDS[:ROWS]], "an identifier"),
        ("login", WORDS[:ROWS], "an identifier"),
        ("from", [f"{cell}@example.com" for cell in phrases(2, between=".")], "an identifier"),
        (
            "link",
            [f"https://example.com/{cell}" for cell in phrases(4, between="-")],
            "an identifier",
        ),
        ("ref", [f"Order number {row} of the year" for row in range(ROWS)], "free text"),
        ("postcode", [f"AB{row} {row % 9}CD" for row in range(ROWS)], "an identifier"),
    ],
)
def test_free_text_is_told_from_categories_and_names(name, cells, kind):
    assert kind_of(name, cells) == kind


def test_the_guess_can_be_overruled():
    assert kind_of("login", WORDS[:ROWS], text="login") == "text"
    assert kind_of("notes", phrases(12), text=False) == "free text"
    assert kind_of("notes", phrases(12), categorical="notes") == "category"
    with pytest.raises(NearnetError, match="cannot be both"):
        kind_of("notes", phrases(12), text="notes", categorical="notes")


@pytest.mark.parametrize("times", [1, 30])
def test_a_missing_text_is_empty_in_few_rows_and_in_many(times):
    schema = Schema.decide({"notes": phrases(5)}, missing="none given")
    table = pl.DataFrame({"notes": ["Good", None, "N/A", "none given"] * times})
    assert schema.replay(table).texts[:, 0].tolist() == ["Good", "", "", ""] * times
