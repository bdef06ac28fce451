import io
import sys
from pathlib import Path

import polars as pl
import pytest

from nearnet import load

QUICK = ("--model", "knn", "-o", "m.nearnet")


def test_the_figures_are_shown_under_the_targets_name(run, data):
    result = run("train", data, "--target", "churn", *QUICK)
    for word in ("Churn", "Accuracy", "interval", "Baseline", "Balanced", "Log loss", "AUC"):
        assert word in result.out
    assert "Recall" in result.out.partition("Confusion")[0]
    assert 'left out "customer_id"' in result.err
    assert "holds the encoded training rows" in result.err


def test_json(run, data):
    result = run("train", data, "-t", "5", "--model", "mlp", "--json")
    found = result.json
    assert (found["rows"], found["target"], found["classes"]) == (120, "Churn", ["no", "yes"])
    assert found["kinds"] == {"spend": "number", "town": "category", "joined": "date"}
    assert found["features"] == list(found["kinds"])
    assert found["dropped"] == {"customer_id": "an identifier"}
    assert found["accuracy"] > 0.9
    assert "training rows" not in result.err


def test_the_same_seed_gives_the_same_model_on_any_threads(run, data, model):
    run("train", data, "-t", "Churn", "--jobs", 1, "-o", "again.nearnet")
    answers = [run("predict", one, data).out for one in (model, "again.nearnet")]
    assert answers[0] == answers[1]


def test_standard_input(run, data, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data.read_bytes())))
    assert run("train", "-", "-t", "Churn", "--json", *QUICK).json["rows"] == 120


def test_a_test_file_and_a_report(run, data, new):
    found = run("train", data, "-t", "Churn", "--test", new, "--report", "r.html", "--json", *QUICK)
    assert (found.json["rows"], found.json["scored_rows"]) == (120, 40)
    assert "Churn" in Path("r.html").read_text()


def test_options_for_columns_and_rare_classes_reach_the_model(run, data):
    columns = ("--drop", "joined,3", "--keep", "Customer ID", "--categorical", "spend")
    rare = ("--class-weight", "yes=3,no=1", "--positive", "no", "--threshold", 0.2)
    found = run("train", data, "-t", "Churn", "--k", 3, "--json", *columns, *rare, *QUICK).json
    assert found["kinds"] == {"customer_id": "category", "spend": "category"}
    saved = load("m.nearnet")
    assert (saved.k, saved.threshold, saved.positive) == (3, 0.2, "no")
    assert saved.class_weight == {"yes": 3, "no": 1}


def test_a_counter_that_gives_the_label_away_is_left_out(run, customers):
    table = customers.drop("customer_id").sort("Churn").with_row_index("Id", 1)
    table.write_csv("sorted.csv")
    result = run("train", "sorted.csv", "-t", "Churn", "--json", *QUICK)
    assert "Id" in result.json["dropped"]
    assert 'left out "Id"' in result.err


@pytest.mark.parametrize(
    "labels", [["007", "7"], ["hId", "hid"], ["Mild", "None"], ["0.5", "1.5"], ["1.1", "1.20"]]
)
def test_labels_come_back_as_typed(run, labels):
    rows = (f"{row % 2 * 10 + row / 100},{labels[row % 2]}\n" for row in range(40))
    Path("d.csv").write_text("x,label\n" + "".join(rows))
    run("train", "d.csv", "-t", "label", *QUICK)
    assert run("predict", "m.nearnet", "d.csv").table["prediction"].to_list() == labels * 20


def test_a_class_of_one_row_is_kept_and_rows_with_no_label_are_not(run, customers):
    labels = pl.Series("Churn", ["moved", None, "?", *customers["Churn"][3:]])
    customers.with_columns(labels).write_csv("d.csv")
    result = run("train", "d.csv", "-t", "Churn", "--json", *QUICK)
    assert (result.json["rows"], result.json["classes"]) == (158, ["moved", "no", "yes"])
    assert "skipped 2 rows with no label" in result.err


def test_what_cannot_be_the_target(fail, data):
    assert "not a classification problem" in fail(
        "train", data, "-t", "spend", "--task", "classification"
    )
    assert 'did you mean "Churn"' in fail("train", data, "-t", "Chrun")
    assert 'the candidates are "town", "Churn"' in fail("train", data)


@pytest.mark.parametrize("text", ["<script>", "[bold]", "$x^$", "=1+1"])
def test_a_label_or_name_stays_text(run, text):
    rows = (f"{row % 2 * 10 + row / 100},{[text, 'plain'][row % 2]}\n" for row in range(40))
    Path("d.csv").write_text(f"{text} a,{text} b\n" + "".join(rows))
    shown = run("train", "d.csv", "-t", "2", "--report", "r.html", *QUICK).out
    assert f'"{text} b"' in shown
    assert f"\n{text}  " in shown
    assert "<script>" not in Path("r.html").read_text()
    run("predict", "m.nearnet", "d.csv", "-o", "out.xlsx")
    assert pl.read_excel("out.xlsx")["prediction"][0] == text


def test_a_file_cannot_steer_the_terminal(run):
    rows = (f"{row / 7},1,{'ab'[row % 2]}\x1b[2J\n" for row in range(40))
    Path("d.csv").write_text("x,same\x1b[2J,label\n" + "".join(rows))
    result = run("train", "d.csv", *QUICK)
    assert "[2J" in result.out
    assert "\x1b" not in result.out + result.err


def test_two_rows_are_too_few(fail):
    Path("d.csv").write_text("x,label\n1,a\n2,b\n")
    assert "2 rows are too few" in fail("train", "d.csv", "-t", "label")
