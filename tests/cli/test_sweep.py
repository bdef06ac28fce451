from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearnet import sweep_k


def test_the_curve_is_that_of_standardised_columns(run):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(90, 2)) * [1, 1000], random.integers(3, size=90)
    table = pl.DataFrame(X).with_columns(label=y)
    table[:60].write_csv("train.csv")
    table[60:].write_csv("test.csv")
    found = run("sweep", "train.csv", "--test", "test.csv", "--max-k", 99, "--json").json
    X = (X - X[:60].mean(axis=0)) / X[:60].std(axis=0)
    curve = sweep_k(X[:60], y[:60], X[60:], y[60:], k=range(1, 60))
    for name in ("k", "train", "leave_one_out", "test", "best_k"):
        assert found[name] == pytest.approx(getattr(curve, name))


def test_the_table_and_the_plot(run, data):
    assert "The best k is" in run("sweep", data, "-t", "Churn", "--plot", "k.png").out
    assert Path("k.png").read_bytes().startswith(b"\x89PNG")


def test_an_unknown_metric_is_named(fail, data):
    assert "crow" in fail("sweep", data, "-t", "Churn", "--metric", "crow")
