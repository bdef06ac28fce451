import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier, load, train


def test_equal_texts_stay_on_one_side_of_the_score(tickets):
    labels = np.random.default_rng(3).integers(2, size=150).repeat(3)
    order = np.random.default_rng(4).permutation(450)
    table = {"body": np.repeat(tickets(150)[0], 3), "n": order + 0.5, "label": labels}
    result = train(pl.DataFrame(table)[order], "label", TableClassifier("knn"))
    assert "equal texts kept together" in result.method
    assert result.evaluation.scores.accuracy < 0.65


@pytest.mark.parametrize("columns", [["body"], ["body", "amount"]])
def test_a_folder_of_texts_is_learned_and_answered(mixed, columns, tmp_path):
    table, labels, _ = mixed
    table = table.select(*columns, label=labels).filter(pl.col("label") != "manager")
    (folder := tmp_path / "rows").mkdir()
    for number, part in enumerate(table.iter_slices(90)):
        part.write_parquet(folder / f"{number}.parquet")
    result = train(folder, "label", output=tmp_path / "model.nearnet")
    assert result.evaluation.scores.accuracy > 0.9
    model = load(tmp_path / "model.nearnet")
    assert model.explain(table[100:103], 1).rows[:, 0].tolist() == [100, 101, 102]
