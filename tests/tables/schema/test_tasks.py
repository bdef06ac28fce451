import numpy as np
import polars as pl
import pytest

from nearnet.tables.schema.tasks import find_task

RANDOM = np.random.default_rng(0)
ROWS = 3000
UNEVEN = RANDOM.choice(100, ROWS, p=RANDOM.dirichlet(np.ones(100)))


@pytest.mark.parametrize(
    "y",
    [
        ["pear", "plum"] * 9,
        [True, False],
        RANDOM.integers(3, 9, ROWS),
        [0.5, 1.0, 1.5] * 9,
        RANDOM.integers(0, 100, ROWS),
        UNEVEN,
        [f"{code:04}" for code in UNEVEN],
        pl.Series("ProductCode", UNEVEN * 37 + 1000),
    ],
)
def test_classes(y):
    assert find_task(y) == "classification"


@pytest.mark.parametrize(
    "y",
    [
        RANDOM.normal(size=30),
        RANDOM.poisson(9, ROWS),
        RANDOM.geometric(0.1, ROWS),
        RANDOM.integers(18, 80, ROWS),
        RANDOM.lognormal(12, 0.5, ROWS).round(-3),
        pl.Series("score", RANDOM.integers(0, 101, ROWS)),
        ["3,5 kg", "4 kg", "7 kg"] * 9,
        [f"{hours}:30:00" for hours in range(40)],
        np.arange(9).astype("m8[h]"),
    ],
)
def test_numbers(y):
    assert find_task(y) == "regression"


def test_the_other_columns_show_whether_the_order_means_anything():
    y, noise = RANDOM.geometric(0.05, ROWS) - 1, RANDOM.normal(size=ROWS)
    assert find_task(y, pl.DataFrame({"x": y / 10 + noise})) == "regression"
    assert find_task(y, pl.DataFrame({"x": RANDOM.normal(size=999)[y] + noise})) == "classification"
