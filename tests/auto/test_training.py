import logging

import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier, save
from nearnet.auto.holdout.trials import LAST_ROWS, SHUFFLED_ROWS
from nearnet.auto.training import train
from nearnet.base.errors import NearnetError, NearnetWarning

KNN = TableClassifier("knn")


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO, "nearnet")


def table(X, y, **columns):
    return pl.DataFrame({f"x{place}": x for place, x in enumerate(X.T)} | {"y": y} | columns)


def halves(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


@pytest.mark.parametrize(("times", "shuffle_copies"), [(1, False), (3, False), (3, True)])
def test_shuffled_labels_score_chance(times, shuffle_copies):
    X, y = halves(300)
    X, y = X.repeat(times, axis=0), np.random.default_rng(1).permutation(y).repeat(times)
    y = np.random.default_rng(2).permutation(y) if shuffle_copies else y
    result = train(table(X, y), "y")
    assert result.evaluation.scores.accuracy == pytest.approx(0.5, abs=0.08)
    assert ("duplicate rows kept together" in result.method) == (times > 1)
    assert not result.other_scores


def test_a_large_table_is_scored_on_a_fifth_and_then_learned_whole(caplog):
    result = train(table(*halves(2500)), "y", KNN)
    assert (result.method, result.evaluation.scores.rows) == ("a random 20%", 500)
    assert len(result.model.fitted_.neighbours.rows) == result.rows == 2500
    assert not result.other_scores
    assert "target away" not in caplog.text


def test_too_few_distinct_rows_are_split_with_a_notice(caplog):
    X = np.random.default_rng(0).integers(2, size=(300, 2))
    assert train(table(X, X[:, 0] ^ X[:, 1]), "y", KNN).evaluation.scores.accuracy == 1
    assert "only 4 of the 300 rows are distinct" in caplog.text


def people():
    random, person = np.random.default_rng(0), np.arange(600) // 6
    X = random.normal(size=(100, 3))[person] + random.normal(0, 0.01, (600, 3))
    return table(X, random.integers(2, size=100)[person], person=[f"P-{one}" for one in person])


def test_a_group_stays_on_one_side_and_is_no_feature():
    result = train(people(), "y", KNN, group="person")
    assert result.evaluation.scores.accuracy < 0.65
    assert result.model.schema_.dropped == {"person": "groups the rows"}


def test_each_of_two_groups_is_scored_by_a_model_of_the_other():
    result = train(table(*halves(120), site=np.arange(120) // 60), "y", group="site")
    assert result.method == '2-fold cross-validation, with each "site" kept whole'
    assert result.evaluation.scores.accuracy > 0.85


def test_the_last_rows_are_scored_unasked_where_order_matters(caplog):
    result = train(people().drop("person"), "y", KNN)
    assert (result.method, result.evaluation.scores.accuracy < 0.75) == (LAST_ROWS, True)
    assert result.other_scores[SHUFFLED_ROWS].accuracy > 0.8
    assert "the order of the rows matters" in caplog.text


def test_a_rule_that_changes_along_the_file_is_noticed():
    X, y = halves(1000)
    y[750:] ^= 1
    assert train(table(X, y), "y", KNN).evaluation.scores.accuracy < 0.3


def test_a_file_sorted_by_class_has_no_order_to_speak_of():
    assert not train(table(*halves(200)).sort("y"), "y", KNN).other_scores


def test_time_scores_the_latest_rows_wherever_they_stand():
    days = np.random.default_rng(0).permutation(200)
    dates = (np.datetime64("2026-01-01") + days).astype(str)
    result = train(table(*halves(200), day=dates), "y", KNN, time="day")
    assert result.evaluation.row_ids.tolist() == (np.flatnonzero(days >= 160) + 1).tolist()
    assert "day" not in result.model.schema_.features


def test_a_test_file_is_scored_and_its_overlap_is_counted():
    frame = table(*halves(200))
    with pytest.warns(NearnetWarning, match="10 of the 60 test rows equal a training row"):
        result = train(frame, "y", KNN, test=pl.concat([frame[:10], table(*halves(50, 1))]))
    assert result.evaluation.scores.rows == 60


def test_a_column_that_gives_the_label_away_gets_a_notice(caplog):
    X, y = halves(300)
    train(table(X, y, refund=y * (10 + X[:, 2] ** 2)), "y", KNN)
    assert caplog.text.count("gives the target away") == 1
    assert 'column "refund"' in caplog.text


def test_the_study_finds_the_columns_that_matter_and_the_flipped_labels():
    X, y = halves(400)
    flipped = np.argsort(X[:, 0] + X[:, 1])[[20, 60, -40]]
    y[flipped] ^= 1
    names = [f"case {row}" for row in range(400)]
    result = train(table(X, y, name=names), "y", KNN, id="name", study=True)
    assert {one.row for one in result.suspects[:3]} == {names[row] for row in flipped}
    lost = {one.column: one.score_lost for one in result.evaluation.importance}
    assert min(lost["x0"], lost["x1"]) > 0.2 > 0.03 > abs(lost["x2"])
    assert result.model.explain(table(X, y)[7:8], 1).rows.tolist() == [["case 7"]]


def test_columns_that_are_left_out_do_not_reach_the_model_file(tmp_path):
    frame = people().with_columns(
        name=pl.format("Surname{}", pl.int_range(600)), ward=pl.format("Ward{}", pl.col("y"))
    )
    result = train(frame, "y", TableClassifier("knn", drop=["ward"]), group="person")
    save(result.model, tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert not any(word in content for word in (b"Surname", b"Ward", b"P-1"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "y"}, "is the target"),
        ({"group": "site"}, "only one group"),
        ({"time": "site"}, "needs dates or numbers"),
        ({"time": "year"}, "only one time"),
        ({"time": "x0", "test": {}}, "give only one"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(options, message):
    with pytest.raises(NearnetError, match=message):
        train(table(*halves(50), site=["here"] * 50, year=[2026] * 50), "y", KNN, **options)
