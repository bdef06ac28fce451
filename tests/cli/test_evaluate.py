from pathlib import Path

import polars as pl
import pytest


def test_the_score_is_that_of_the_predictions(run, model, new, customers):
    result = run("evaluate", model, new, "--json", "--report", "r.html")
    right = run("predict", model, new).table["prediction"] == customers["Churn"][120:]
    assert result.json["accuracy"] == pytest.approx(right.mean())
    assert (result.json["rows"], result.json["seen"]) == (40, 0)
    assert "warning" not in result.err
    assert "Churn" in Path("r.html").read_text()


def test_rows_that_were_trained_on_are_counted(run, model, customers):
    customers[110:].rename({"Churn": "Left"}).write_excel("d.xlsx")
    result = run("evaluate", model, "d.xlsx", "--target", "left")
    assert "has seen 10 of these 50 rows" in result.err
    assert "Confusion matrix" in result.out


def test_respelled_labels_are_an_error_and_never_a_score(fail, model, customers):
    customers.with_columns(pl.col("Churn") + ".").write_csv("d.csv")
    error = fail("evaluate", model, "d.csv")
    assert '"yes."' in error
    assert '"yes"' in error


@pytest.mark.parametrize(
    ("trained", "scored"),
    [([0, 1], ["0.0", "+1"]), (["FALSE", "TRUE"], ["False", "True"]), ([False, True], ["0", "1"])],
)
def test_labels_match_across_files(run, trained, scored):
    x = [row % 2 * 10 + row / 100 for row in range(40)]
    pl.DataFrame({"x": x, "label": trained * 20}).write_parquet("train.parquet")
    pl.DataFrame({"x": [0.5, 10.5], "label": scored}).write_csv("test.csv")
    run("train", "train.parquet", "--model", "knn", "-o", "m.nearnet")
    assert run("evaluate", "m.nearnet", "test.csv", "--json").json["accuracy"] == 1


def test_a_file_without_labels_is_refused(fail, model, customers):
    customers.drop("Churn").write_csv("none.csv")
    customers.with_columns(Churn=None).write_csv("empty.csv")
    assert '"Churn"' in fail("evaluate", model, "none.csv")
    assert "label" in fail("evaluate", model, "empty.csv")
