"""A row is read alone as it is in a file, or else one of the two is refused."""

import csv
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet.base.errors import NearnetError
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells
from nearnet.tables.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::nearnet.base.errors.NearnetWarning")

# The separator, the marks for thousands and decimals, and the layout of a date.
STYLES = st.tuples(
    st.sampled_from(",;\t"),
    st.sampled_from([",.", ".,"]),
    st.sampled_from(["{d}/{m}/2026", "{m}/{d}/2026", "2026-{m}-{d}", "{d}.{m}.26"]),
)


def rows_in(style, random, count):
    def number(low, high):
        decimals = random.choice([0, 1, 3])
        return f"{random.uniform(low, high):,.{decimals}f}".translate(str.maketrans(",.", style[1]))

    return [
        [
            number(1, 9),
            number(0, 5000),
            style[2].format(d=f"{random.integers(1, 29):02}", m=f"{random.integers(1, 13):02}"),
            random.choice(["1.1", "1.10", "007", "NA", "b"]),
            random.choice(
                ["-999", "", f"{random.integers(90)}%", ">5%", "30"],
                p=[0.05] * 2 + [0.8] + [0.05] * 2,
            ),
        ]
        for _ in range(count)
    ]


def saved(path, style, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=style[0]).writerows([["a", "b", "day", "kind", "share"], *rows])
    return path


@given(seed=st.integers(0, 999), trained=STYLES, later=STYLES, same=st.booleans())
def test_a_row_alone_is_read_as_in_its_file(tmp_path, seed, trained, later, same):
    random, path, later = np.random.default_rng(seed), tmp_path / "d", trained if same else later
    schema = Schema.decide(
        read_cells(saved(path, trained, rows_in(trained, random, 60)), Options())
    )
    options = Options(expect=schema.names, text=tuple(schema.as_typed), predicting=True)
    rows = rows_in(later, random, 70)
    try:
        whole = schema.replay(read_cells(saved(path, later, rows), options))
    except NearnetError:
        assert later != trained
        return
    for place in range(3):
        with suppress(NearnetError):
            alone = schema.replay(read_cells(saved(path, later, [rows[place]]), options))
            np.testing.assert_array_equal(alone.numbers[0], whole.numbers[place])
            np.testing.assert_array_equal(alone.codes[0], whole.codes[place])
