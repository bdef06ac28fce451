import io
import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from nearnet.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return pl.read_csv(io.StringIO(self.out), infer_schema=False)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command that must succeed, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        result = Result(main(list(map(str, arguments))), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run_command


@pytest.fixture
def fail(run):
    """Run a command that must end with one line of error, and return that line."""

    def run_failing(*arguments, status=1):
        *notes, error = run(*arguments, status=status).err.splitlines()
        assert all(line.startswith(("note: ", "warning: ")) for line in notes)
        assert error.startswith("error: ")
        assert "unexpected" not in error
        return error

    return run_failing


@pytest.fixture(scope="session")
def customers():
    """160 rows, of which those who spend much in a town other than Oslo leave."""
    random, rows = np.random.default_rng(0), 160
    spend = np.where(random.random(rows) < 0.5, 20, 60) + random.normal(0, 4, rows)
    town = random.choice(["Zürich", "Bath, Somerset", "Oslo"], rows)
    return pl.DataFrame(
        {
            "customer_id": [f"{row:05}" for row in range(rows)],
            "spend": spend.round(2),
            "town": town,
            "joined": [f"{1 + row % 28:02}/{1 + row % 12:02}/2026" for row in range(rows)],
            "Churn": np.where((spend > 40) & (town != "Oslo"), "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def data(customers, tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "customers.csv"
    customers[:120].write_csv(path)
    return path


@pytest.fixture(scope="session")
def new(customers, data):
    """Rows that are not in `data`."""
    customers[120:].write_csv(data.with_name("new.csv"))
    return data.with_name("new.csv")


@pytest.fixture(scope="session")
def model(data):
    path = data.with_name("churn.nearnet")
    assert main(["train", str(data), "--target", "Churn", "-o", str(path)]) == 0
    return path
