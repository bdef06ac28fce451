from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearnet import KNeighborsRegressor, load, save, sweep_k
from nearnet.cli import main


@pytest.fixture(scope="module")
def houses():
    random, rows = np.random.default_rng(0), 300
    area, town = random.uniform(40, 200, rows).round(4), random.choice(["Bath", "Oslo"], rows)
    price = (area * np.where(town == "Oslo", 5000, 3000) + random.normal(0, 20_000, rows)).round()
    return pl.DataFrame({"id": np.arange(rows) + 1, "area": area, "town": town, "price": price})


@pytest.fixture(scope="module")
def files(houses, tmp_path_factory):
    """A model, its training file and a new one, in both of which prices are typed as $1,200."""
    model, old, new = (tmp_path_factory.mktemp("houses") / one for one in ("m", "o.csv", "n.csv"))
    typed = houses.with_columns(price=pl.Series([f"${one:,.0f}" for one in houses["price"]]))
    typed[:200].write_csv(old)
    typed[200:].write_csv(new)
    assert main(["train", str(old), "-t", "price", "--model", "knn", "-o", str(model)]) == 0
    return model, old, new


def test_train_says_which_task_it_took_and_how_well_it_did(run, files):
    result = run("train", files[1], "-t", "price", "--model", "knn", "--report", "r.html")
    assert 'taking "price" as a number' in result.err
    for word in ("(a number)", "RMSE", "MAE", "R²", "always answering the mean", "Coverage"):
        assert word in result.out
    assert "RMSE" in Path("r.html").read_text(encoding="utf-8")


def test_the_task_can_be_overruled(run, customers):
    customers.with_columns(stars=(pl.col("spend") // 15).cast(int)).write_csv("d.csv")
    command = "train", "d.csv", "-t", "stars", "--model", "knn", "--json"
    assert run(*command).json["task"] == "classification"
    found = run(*command, "--task", "regression").json
    assert (found["task"], found["mae"] < found["rmse"], found["r2"] > 0.8) == ("regression", 1, 1)


def test_predict_and_evaluate_agree_with_python(run, files, houses):
    model, _, new = files
    table = run("predict", model, new, "--coverage", 0.8, "--explain", 1, "--reasons", 1).table
    explained = [f"neighbour_1_{part}" for part in ("row", "value", "distance")]
    assert table.columns == ["id", "prediction", "low", "high", *explained, "reason_1", "notes"]
    numbers, rows = table["prediction", "low", "high"].cast(pl.Float64).to_numpy(), houses[200:]
    assert numbers[:, 0] == pytest.approx(load(model).predict(rows))
    assert numbers[:, 1:] == pytest.approx(load(model).predict_interval(rows, 0.8))
    nearest = houses["price"].gather(table["neighbour_1_row"].cast(int) - 1)
    assert table["neighbour_1_value"].cast(pl.Float64).to_list() == nearest.to_list()

    found, truth = (
        run("evaluate", model, new, "--coverage", 0.8, "--json").json,
        rows["price"].to_numpy(),
    )
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((numbers[:, 0] - truth) ** 2)))
    assert found["coverage"] == np.mean((numbers[:, 1] <= truth) & (truth <= numbers[:, 2]))


def test_the_sweep_draws_the_error(run, houses):
    houses["area", "price"].write_csv("d.csv")
    found = run("sweep", "d.csv", "-t", "price", "--max-k", 9, "--json").json
    curve = sweep_k(houses[:, ["area"]], houses["price"], k=9, task="regression")
    assert found["measure"] == "rmse"
    assert found["leave_one_out"] == pytest.approx(curve.leave_one_out, rel=0.02)
    assert "with RMSE" in run("sweep", "d.csv", "-t", "price", "--plot", "k.png").out


@pytest.mark.parametrize(
    "command",
    [
        "train OLD -t price --class-weight balanced",
        "train OLD -t price --threshold 0.3",
        "train OLD -t price --positive 1",
        "predict MODEL NEW --proba",
        "predict MODEL NEW --threshold 0.3",
        "evaluate MODEL NEW --positive 1",
    ],
)
def test_an_option_that_needs_classes_is_named(fail, files, command):
    paths, words = dict(zip(["MODEL", "OLD", "NEW"], files, strict=True)), command.split()
    error = fail(*(paths.get(word, word) for word in words))
    assert next(word for word in words if word.startswith("--")) in error
    assert "classes" in error


def test_a_plain_regressor_saved_from_python(run):
    save(KNeighborsRegressor(2).fit([[0.0], [1], [9]], [10.0, 20, 90]), "m.nearnet")
    pl.DataFrame({"1": [0.4, 8], "y": [14, 57]}).write_parquet("rows.parquet")
    assert run("predict", "m.nearnet", "rows.parquet").table["prediction"].to_list() == [
        "15.0",
        "55.0",
    ]
    assert run("evaluate", "m.nearnet", "rows.parquet", "-t", "y", "--json").json["mae"] == 1.5
    assert run("info", "m.nearnet", "--json").json["rows_held"] == 3
