"""One table, saved in mixtures of the layouts and spellings that people use."""

import csv
import io
from datetime import date, timedelta

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearnet.base.errors import NearnetError
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells
from nearnet.tables.schema.schema import Schema

NAMES = ["region", "amount", "weight", "day", "kind"]
TOWNS = {"cp1252": ["Zürich", "São Paulo"], "cp1251": ["Москва", "Казань"], "gbk": ["北京", "上海"]}
CLUTTER = ["title", "survey", "subtotals", "summary", "key", "index", "gaps", "wrapped"]


def lines_of(rows, clutter, amount_of):
    """Return the grid of cells for these rows of (region, amount, weight, day, kind)."""
    grid = [NAMES, *([["", "Response", "Response", "", "Response"]] * ("survey" in clutter))]
    for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
        grid += [[region, amount_of(amount), *rest] for region, amount, *rest in half]
        if "subtotals" in clutter:
            grid.append(["Subtotal", amount_of(sum(row[1] for row in half)), "", "", ""])
        grid += [[""] * 5] * ("gaps" in clutter)
    if "summary" in clutter:
        grid += [[""] * 5, ["kind", "rows", "", "", ""], ["a", "7", "", "", ""]]
    if "key" in clutter:
        key = ["Key", "a is low", "b is high", *[""] * len(grid)]
        grid = [[*row, "", line] for row, line in zip(grid, key, strict=False)]
    if "index" in clutter:
        is_data = [row[4] in ("a", "b") for row in grid]
        grid = [[str(place % 4) * is_data[place], *row] for place, row in enumerate(grid)]
    return [["Sales by region"], []] * ("title" in clutter) + grid


@given(
    seed=st.integers(0, 999),
    clutter=st.sets(st.sampled_from(CLUTTER)),
    separator=st.sampled_from(",;\t"),
    marks=st.sampled_from([",.", ".,", " ,"]),
    day_layout=st.sampled_from(["%F", "%d/%m/%Y", "%m/%d/%y", "%d%b%Y", "%a %b %d 00:00:00 %Y"]),
    code_page=st.sampled_from(list(TOWNS)),
    unicode=st.sampled_from([None, "utf-8", "utf-16"]),
)
def test_the_clean_table_comes_back_or_a_clear_error(
    tmp_path, seed, clutter, separator, marks, day_layout, code_page, unicode
):
    random, count = np.random.default_rng(seed), 12 + seed % 20
    amounts, grams = random.uniform(1, 9000, count).round(2), random.integers(1, 90, count) * 1000
    days, towns = random.integers(900, size=count), TOWNS[code_page]
    rows = [
        (
            towns[row % 2],
            amounts[row],
            f"{grams[row]} g" if row % 5 == 0 else f"{grams[row] // 1000} kg",
            (date(2024, 1, 1) + timedelta(int(days[row]))).strftime(day_layout),
            "ab"[row % 3 == 0],
        )
        for row in range(count)
    ]
    grid = lines_of(rows, clutter, lambda x: f"{x:,.2f}".translate(str.maketrans(",.", marks)))
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(grid)
    lines = text.getvalue().splitlines()
    if "wrapped" in clutter:
        lines = ['"' + line.replace('"', '""') + '"' for line in lines]
    (tmp_path / "mixed").write_bytes("\n".join(lines).encode(unicode or code_page))
    try:
        frame = read_cells(tmp_path / "mixed", Options())
        schema = Schema.decide(frame)
    except NearnetError as error:
        refusal = str(error)
        assert "`date_order=" in refusal
        return
    assert schema.features == NAMES
    assert frame.select("region", "kind").rows() == [(row[0], row[4]) for row in rows]
    expected = np.c_[amounts, grams / 1000, days + 19_723]
    np.testing.assert_allclose(schema.replay(frame).numbers, expected, rtol=1e-12)
