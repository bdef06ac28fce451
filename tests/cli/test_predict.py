import gzip
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearnet import KNeighborsClassifier, load, read_table, save
from nearnet.auto import queries
from nearnet.tables.io import streams


@pytest.fixture
def predict(run, model):
    """Predict a frame, by way of a CSV file."""

    def predict_frame(frame, *options):
        frame.write_csv("input.csv")
        return run("predict", model, "input.csv", *options)

    return predict_frame


def test_each_row_gets_its_identifier_and_what_python_gives(run, model, new, customers):
    table = run("predict", model, new).table
    names = ["customer_id", "prediction", "confidence", "probability_no", "probability_yes"]
    assert table.columns == [*names, "notes"]
    assert table["customer_id"].equals(customers["customer_id"][120:])
    assert table["prediction"].to_list() == load(model).predict(read_table(new)).tolist()
    assert (table["prediction"] == customers["Churn"][120:]).mean() > 0.9
    chances = table[:, 2:-1].cast(pl.Float64).to_numpy()
    assert (chances[:, 0] == chances[:, 1:].max(axis=1)).all()


def test_a_row_alone_gets_the_answer_that_it_has_in_a_long_file(predict, customers, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(queries, "ROWS_AT_ONCE", 100)
    whole = predict(pl.concat([customers] * 10)).table
    assert customers["joined"][86] == "03/03/2026"
    for row in (1, 86, 122, 159):
        assert predict(customers[row]).table.row(0) == whole.row(1440 + row)


def with_decimal_commas(frame):
    return frame.write_csv("in", separator=";", decimal_comma=True)


def with_a_title_in_utf_16(frame):
    Path("in").write_text("Customers\n\n" + frame.write_csv(separator="\t"), encoding="utf-16")


def with_real_dates(frame):
    return frame.with_columns(pl.col("joined").str.to_date("%d/%m/%Y"))


@pytest.mark.parametrize(
    "write",
    [
        with_decimal_commas,
        with_a_title_in_utf_16,
        lambda frame: Path("in").write_bytes(gzip.compress(frame.write_csv().encode("cp1252"))),
        lambda frame: frame[:, ::-1].rename(str.upper).with_columns(extra=1).write_csv("in"),
        lambda frame: frame.drop("Churn").write_csv("in", include_header=False),
        lambda frame: frame.with_columns(spend=pl.format("${}", "spend")).write_csv("in"),
        lambda frame: frame.with_columns(pl.col("town").str.to_uppercase()).write_csv("in"),
        lambda frame: frame.write_ndjson("in"),
        lambda frame: with_real_dates(frame).write_parquet("in"),
        lambda frame: (with_real_dates(frame).write_excel("in.xlsx"), Path("in.xlsx").rename("in")),
    ],
)
def test_another_way_to_save_gives_the_same_answers(run, model, new, customers, write):
    write(customers[120:])
    found, expected = (run("predict", model, one).table.rows() for one in ("in", new))
    assert found == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
@pytest.mark.parametrize("ids", [["007", "0012"], ["1234567890123456789", "9223372036854775809"]])
def test_identifiers_come_back_unchanged(predict, customers, suffix, ids):
    result = predict(customers[-2:].with_columns(customer_id=pl.Series(ids)), "-o", f"o.{suffix}")
    assert read_table(f"o.{suffix}")["customer_id"].to_list() == ids
    assert (result.out, result.err) == ("", f"note: wrote 2 predictions to o.{suffix}\n")


def test_explain_names_the_nearest_training_rows(predict, customers):
    table = predict(customers[4:6], "--explain", 2, "--id", "town").table
    assert table["neighbour_1_row"].to_list() == ["5", "6"]
    assert table["neighbour_1_label"].to_list() == customers["Churn"][4:6].to_list()
    assert (table.columns[1], table.columns[-2]) == ("town", "neighbour_2_distance")


def test_a_threshold_moves_the_predictions(predict, customers):
    for label in ("yes", "no"):
        table = predict(customers, "--positive", label, "--threshold", 0).table
        assert set(table["prediction"]) == {label}


def test_a_new_category_is_predicted_and_counted(predict, customers):
    result = predict(customers[:3].with_columns(town=pl.Series(["Lima", "Oslo", "Lima"])))
    assert result.table["prediction"].count() == 3
    assert 'never saw in 2 of 3 rows: "Lima"' in result.err


@pytest.mark.parametrize("spend", [pl.col("spend") * 100, pl.lit(None)])
def test_a_column_in_cents_or_empty_is_named(predict, customers, spend):
    line, *others = predict(customers[120:].with_columns(spend=spend)).err.splitlines()
    assert '"spend"' not in "".join(others)
    assert line.startswith("warning: ")
    assert '"spend"' in line


def test_a_missing_or_unreadable_column_is_an_error(fail, model, customers):
    customers.drop("spend").write_csv("without.csv")
    customers.with_columns(spend=pl.lit("much")).write_csv("words.csv")
    assert 'missing column "spend"' in fail("predict", model, "without.csv")
    customers.write_csv("bare.csv", include_header=False)
    assert "no header, so its 5 columns should be" in fail("predict", model, "bare.csv")
    assert '"spend" held numbers' in fail("predict", model, "words.csv")


def test_a_libsvm_row_may_lack_the_last_index(run):
    rows = (f"{row % 2} 1:{row / 90}" + " 3:1" * (row % 2) + "\n" for row in range(40))
    Path("train").write_text("".join(rows))
    Path("one").write_text("1 1:0.2\n")
    run("train", "train", "--model", "knn", "-o", "m.nearnet")
    assert run("predict", "m.nearnet", "one").table["prediction"].to_list() == ["0"]


def test_a_plain_estimator_saved_from_python(run, fail):
    X = np.array([[0.0, 0], [5, 5], [9, 0]])
    save(KNeighborsClassifier(1).fit(X, ["a", "b", "c"]), "m.nearnet")
    Path("rows.csv").write_text("8.5,1\n4,4.5\n")
    table = run("predict", "m.nearnet", "rows.csv", "--proba").table
    assert table["prediction", "probability_b"].rows() == [("c", "0.0"), ("b", "1.0")]
    Path("rows.csv").write_text("8.5,1\n4,\n")
    assert 'column "2" has cells that are missing' in fail("predict", "m.nearnet", "rows.csv")


def test_dates_in_another_order_are_never_read_in_two_ways(
    predict, fail, model, customers, monkeypatch
):
    table = customers[:2].with_columns(joined=pl.Series(["03/04/2026", "13/04/2026"]))
    expected = predict(table).out
    swapped = table.with_columns(joined=pl.Series(["04/03/2026", "04/13/2026"]))
    assert predict(swapped, "--date-order", "mdy").out == expected
    monkeypatch.setattr(queries, "ROWS_AT_ONCE", 1)
    assert "--date-order mdy" in fail("predict", model, "input.csv", "-o", "out.csv")


def test_an_empty_row_keeps_its_line(run, model, new):
    lines, expected = new.read_text().splitlines(), run("predict", model, new).table
    Path("gap.csv").write_text("\n".join([*lines[:3], ",,,,", *lines[3:]]))
    table = run("predict", model, "gap.csv").table
    assert table.row(2) == (None,) * 5 + ("empty row",)
    assert table.drop_nulls("prediction").equals(expected)


def test_a_renamed_column_and_copied_ones(predict, fail, model, customers):
    rows = customers[120:]
    expected, renamed = predict(rows).table, rows.rename({"spend": "outlay"})
    table = predict(renamed, "--rename", "outlay=spend", "--copy-columns").table
    assert table.columns[5:] == expected.columns[1:]
    assert table[:, :5].rows() == pl.read_csv("input.csv", infer_schema=False).rows()
    assert table[:, 5:].equals(expected[:, 1:])
    assert "OLD=NEW" in fail("predict", model, "input.csv", "--rename", "outlay", status=2)


def test_sets_reasons_and_notes_follow_the_probabilities(predict, model, customers):
    rows = customers[120:].with_columns(customers["spend"][120:].scatter(0, 900.0))
    table = predict(rows, "--coverage", 0.995, "--reasons", 2).table
    assert table.columns[-5:] == ["prediction_set", "set_size", "reason_1", "reason_2", "notes"]
    sets = [
        [one for one, is_in in zip(["no", "yes"], row, strict=True) if is_in]
        for row in load(model).predict_set(rows, 0.995)
    ]
    assert [sorted(cell.split(" | ")) for cell in table["prediction_set"]] == sets
    assert table["reason_1"].str.contains("^(spend|town) ").all()
    assert table["notes"].to_list()[:2] == ["unusual spend", None]


@pytest.mark.parametrize("ids", [["1.10", "+4412345", "12e3"], ["5", "6", "007"]])
def test_a_column_that_training_lacked_comes_back_as_typed(predict, customers, ids):
    predict(customers[-3:].with_columns(order_id=pl.Series(ids)), "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["order_id"].to_list() == ids


def test_a_copied_column_is_never_cut_to_fit_parquet(fail, model, customers, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 20_000)
    spend = pl.Series(["20"] * 1599 + ["20.5"])
    pl.concat([customers] * 10).with_columns(spend=spend).write_ndjson("in.jsonl")
    Path("in.jsonl").write_text(
        re.sub(r'"(20(.5)?)"', r"\1", Path("in.jsonl").read_text("utf-8")), "utf-8"
    )
    assert '"spend" changes its type' in fail(
        "predict", model, "in.jsonl", "--copy-columns", "-o", "o.parquet"
    )
