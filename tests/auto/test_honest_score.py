"""Tables whose score on random rows would be optimistic, as a frame and as a folder."""

import logging

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import nearnet
from nearnet import NearnetError, TableClassifier, TableRegressor
from nearnet.auto.holdout.trials import LAST_ROWS, SHUFFLED_ROWS
from nearnet.outofcore import folder

KNN = TableClassifier("knn")


@pytest.fixture(params=["frame", "folder"])
def place(request, tmp_path):
    """Give a table as it is, or as the path of a folder."""

    def stored(frame):
        if request.param == "frame":
            return frame
        (tmp_path / "table").mkdir(exist_ok=True)
        for number, part in enumerate(frame.iter_slices(250)):
            part.write_parquet(tmp_path / f"table/{number}.parquet")
        return tmp_path / "table"

    return stored


@pytest.fixture
def train(place, tmp_path):
    return lambda frame, model=KNN, **more: nearnet.train(
        place(frame), "y", model, output=tmp_path / "m.nearnet", **more
    )


def visits(people, each, shuffled=True):
    """Each person's rows are nearly equal, and their label is drawn at random."""
    random, person = np.random.default_rng(0), np.arange(people * each) // each
    person = random.permutation(person) if shuffled else person
    X = random.normal(size=(people, 3))[person] + random.normal(0, 0.01, (len(person), 3))
    y = random.integers(2, size=people)[person]
    return pl.DataFrame(X).with_columns(CustomerId=person + 7000, y=y)


def churn(rows=600):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    return pl.DataFrame(X).with_columns(y=(X[:, 0] + random.normal(size=rows) > 1).astype(int))


@pytest.mark.parametrize("each", [3, 10])
def test_an_identifier_that_repeats_groups_its_rows(train, each):
    result = train(visits(600 // each, each))
    assert result.evaluation.scores.accuracy < 0.72
    assert 'with each "CustomerId" kept whole' in result.method
    assert result.model.schema_.dropped == {"CustomerId": "groups the rows"}


def test_grouping_can_be_turned_off_or_asked_for(train):
    table, blind = visits(200, 3), TableClassifier("knn", find_groups=False)
    assert train(table, blind).evaluation.scores.accuracy > 0.9
    assert train(table, blind, group="CustomerId").evaluation.scores.accuracy < 0.72


def test_the_last_rows_give_the_headline_where_they_score_lower(train):
    result = train(visits(60, 10, shuffled=False).drop("CustomerId"))
    assert (result.method, result.evaluation.row_ids.min()) == (LAST_ROWS, 481)
    assert (
        result.evaluation.scores.accuracy < 0.8 < 0.95 < result.other_scores[SHUFFLED_ROWS].accuracy
    )
    assert result.model.fitted_.tuning.k_score[0] < 0.8


def test_time_picks_the_rows_to_score_wherever_they_stand(train):
    days = np.random.default_rng(1).permutation(600) // 3
    result = train(churn().with_columns(day=days), time="day")
    assert result.evaluation.row_ids.tolist() == (np.flatnonzero(days >= 160) + 1).tolist()


def test_groups_and_order_hold_for_numbers_too(train):
    def amounts(table):
        return table.with_columns(y=(pl.col("CustomerId").hash(0) % 1000) + pl.col("column_0") / 9)

    assert train(amounts(visits(200, 3)), TableRegressor("knn")).evaluation.scores.r2 < 0.1
    ordered = train(amounts(visits(60, 10, False)).drop("CustomerId"), TableRegressor("knn"))
    assert ordered.evaluation.scores.r2 < 0.3 < 0.9 < ordered.other_scores[SHUFFLED_ROWS].r2


@pytest.mark.parametrize("otherwise", [None, "none given"])
def test_a_column_filled_in_after_the_outcome_is_named_and_scored_without(train, caplog, otherwise):
    caplog.set_level(logging.INFO, "nearnet")
    reasons = pl.Series(["price", "moved", "service"] * 200)
    is_filled = (pl.col("y") == 1) & (pl.int_range(600) % 7 > 0)
    why = pl.when(is_filled).then(reasons).otherwise(pl.lit(otherwise))
    result = train(churn().with_columns(why=why, Gewicht=pl.format("{},5", pl.int_range(600) % 7)))
    assert result.leaks == ("why",)
    assert caplog.text.count('reading "Gewicht" with a decimal comma') == 1
    assert 'of "1" and hardly any other row' in caplog.text
    assert result.other_scores['without "why"'].accuracy < 0.9 < result.evaluation.scores.accuracy


@pytest.mark.parametrize("twice", [True, False])
def test_the_sweep_leaves_out_duplicates_and_groups(place, tmp_path, twice):
    once = visits(300, 1).drop("CustomerId")
    table = pl.concat([once, once]) if twice else visits(200, 3)
    curve, rows = nearnet.sweep(place(table), "y", max_k=5, scratch=tmp_path)
    assert (rows, curve.train[0]) == (600, 1)
    assert curve.leave_one_out.max() < 0.72


@pytest.mark.parametrize("kind", ["knn", "mlp"])
def test_a_training_row_is_answered_without_its_label_and_marked(train, kind):
    table = churn(700)
    result = train(table[:600], TableClassifier(kind))
    answers = nearnet.predict(result.model, table)
    assert answers["notes"][:600].to_list() == ["training row"] * 600
    assert "training row" not in answers["notes"][600:]
    auc = roc_auc_score(table["y"][:600], answers["probability_1"][:600])
    assert auc == pytest.approx(result.evaluation.scores.auc, abs=0.06)
    assert nearnet.evaluate(result.model, table[:600]).scores.auc == pytest.approx(auc)


def test_the_training_rows_are_refused_as_a_test(train, place, tmp_path):
    table = churn()
    table.reverse().write_csv(tmp_path / "copy.csv")
    for test in (place(table), tmp_path / "copy.csv", table[:100]):
        with pytest.raises(NearnetError, match="cannot show how the model does on new"):
            train(table, test=test)
    assert not (tmp_path / "m.nearnet").exists()


def test_held_out_predictions_give_the_headline_and_keep_every_line(tmp_path):
    table = visits(100, 3).with_columns(y=pl.when(pl.int_range(300) != 5).then("y"))
    result = nearnet.train(table, "y", KNN, predictions=tmp_path / "p.parquet")
    written = pl.read_parquet(tmp_path / "p.parquet")
    assert written["CustomerId", "y"].equals(table["CustomerId", "y"])
    assert written["prediction"].count() == 300
    right = (written["prediction"] == written["y"]).mean()
    assert right == pytest.approx(result.evaluation.scores.accuracy)


def test_weights_count_in_the_fit_and_in_the_scores(train):
    table = churn().with_columns(w=1 + 9.0 * pl.col("y"))
    result = train(table, weight="w")
    scored = result.evaluation
    right = np.average(scored.truth == scored.predicted, weights=1 + 9 * scored.truth)
    assert scored.scores.accuracy == pytest.approx(right)
    assert scored.predicted.mean() > 2 * scored.truth.mean()
    assert result.model.schema_.dropped == {"w": "weighs the rows"}
    with pytest.raises(NearnetError, match='weights in "w" must be numbers of 0 or more'):
        train(table.with_columns(-pl.col("w")), weight="w")


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_sample_of_a_large_folder_shows_its_groups_and_its_order(
    tmp_path, monkeypatch, is_ordered
):
    monkeypatch.setattr(folder, "_SAMPLE_ROWS", (400, 400))
    monkeypatch.setattr(folder, "_FEWEST_DISTINCT", 10)
    table = visits(1000, 4, shuffled=not is_ordered)
    (tmp_path / "table").mkdir()
    table.drop(["CustomerId"] * is_ordered).write_parquet(tmp_path / "table/0.parquet")
    result = nearnet.train(
        tmp_path / "table", "y", TableClassifier("knn", k=1), output=tmp_path / "m"
    )
    assert (result.rows, result.method == LAST_ROWS) == (4000, is_ordered)
    assert result.evaluation.scores.accuracy < 0.65


def test_a_column_that_names_the_rows_groups_them_if_it_repeats():
    table = churn().with_columns(who=pl.int_range(600) % 200 * 1.5)
    assert 'with each "who" kept whole' in nearnet.train(table, "y", KNN, id="who").method


def test_the_model_must_suit_the_task():
    with pytest.raises(NearnetError, match="a TableClassifier is for classification"):
        nearnet.train(churn(), "y", KNN, task="regression")
    with pytest.raises(NearnetError, match="not a KNeighborsClassifier"):
        nearnet.train(churn(), "y", nearnet.KNeighborsClassifier())
