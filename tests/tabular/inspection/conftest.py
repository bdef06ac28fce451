import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier


def customers(rows, seed):
    """A customer leaves if old, or else if on the basic plan. Spending follows visits."""
    random = np.random.default_rng(seed)
    visits = random.normal(50, 10, rows)
    frame = pl.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "plan": random.choice(["basic", "plus", "gold"], rows, p=[0.1, 0.5, 0.4]),
            "visits": visits,
            "spend": 3 * visits + random.normal(0, 3, rows),
            "member": random.integers(0, 2, rows),
        }
    )
    causes = (frame["age"] > 65) | (frame["plan"] == "basic")
    return frame, np.where(random.random(rows) < np.where(causes, 0.9, 0.05), "yes", "no")


@pytest.fixture(scope="session")
def draw():
    return customers


@pytest.fixture(scope="session", params=["auto", "mlp"])
def model(request):
    return TableClassifier(request.param).fit(*customers(1200, 0))
