import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from nearnet import TableClassifier, TableRegressor, export_onnx, load, save
from nearnet.base.errors import NearnetError
from nearnet.tabular.text.ngrams import count_ngrams


def test_a_list_of_strings_is_learned_and_any_column_of_strings_is_answered(of_texts, tickets):
    texts, teams = tickets(100, seed=1)
    assert of_texts.score(texts, teams) > 0.97
    expected = of_texts.predict_proba(texts)
    for given in (np.array(texts), pd.Series(texts), pl.Series(texts), {"text": texts}):
        assert (of_texts.predict_proba(given) == expected).all()
    np.testing.assert_allclose(of_texts.predict_proba(texts[7]), expected[7:8], rtol=1e-5)


def test_text_and_numbers_are_used_together(mixed):
    table, labels, model = mixed
    assert [column.kind for column in model.schema_.columns] == ["number", "text"]
    assert model.score(table[240:], labels[240:]) > 0.9
    shares = model.contributions(table[240:])
    is_large = table[240:]["amount"] > 85
    assert shares.filter(is_large)["amount"].mean() > shares.filter(is_large)["body"].mean()


def test_odd_cells_are_answered(of_texts):
    cells = [
        "",
        None,
        "NA",
        "😀👍🏽",
        "<b>refund</b><br/>",
        "\ud800 \0",
        "parcel " * 150_000,
        "退款",
    ]
    probabilities = of_texts.predict_proba(cells)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities[:3] == probabilities[0]).all()
    assert of_texts.predict(cells)[[4, 6]].tolist() == ["billing", "shipping"]


def test_random_labels_get_no_confidence_and_are_not_echoed(tickets):
    texts, labels = tickets(300)[0], np.random.default_rng(5).integers(2, size=300)
    model = TableClassifier().fit(texts, labels)
    assert abs(model.predict_proba(tickets(100, seed=1)[0]) - 0.5).mean() < 0.1
    answers, is_known = model.fitted_.held_out_answers(model.schema_.replay(texts))
    assert is_known.all()
    assert (answers.argmax(axis=1) == labels).mean() < 0.62


def test_a_number_is_learned_from_text(tickets):
    texts, teams = tickets(300)
    for prices in (
        {"billing": -5, "login": 0, "shipping": 9},
        {"billing": 1, "login": 2, "shipping": 40},
    ):
        values = np.array([prices[team] for team in teams]) + np.linspace(0, 0.1, 300)
        assert (
            TableRegressor().fit(texts[:240], values[:240]).score(texts[240:], values[240:]) > 0.85
        )


def test_explain_finds_the_most_similar_texts(of_texts, mixed, tickets):
    texts, teams = tickets(200)
    found = of_texts.explain([f"{texts[17]} thanks", texts[40].upper()], 2)
    assert found.rows[:, 0].tolist() == [17, 40]
    assert found.labels[:, 0].tolist() == teams[[17, 40]].tolist()
    table, _, model = mixed
    assert model.explain(table[:5], 1).rows[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_a_model_of_text_is_saved_and_pickled_but_not_exported(mixed, tmp_path):
    table, _, model = mixed
    save(model, tmp_path / "model.nearnet")
    for copy in (load(tmp_path / "model.nearnet"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(table) == model.predict_proba(table)).all()
        assert (copy.explain(table[:9]).rows == model.explain(table[:9]).rows).all()
    with pytest.raises(NearnetError, match='cannot export the text in "body"'):
        export_onnx(model, tmp_path / "model.onnx", include_rows=True)


def test_a_model_without_rows_keeps_nothing_that_under_five_rows_share(tickets, tmp_path):
    texts, teams = tickets(120)
    texts = [
        f"{text} {'zygote' if row < 4 else 'quokka' * (row < 9)}" for row, text in enumerate(texts)
    ]
    people = [
        f"person{row % 40}@example.com" if row > 9 else "desk@example.com" for row in range(120)
    ]
    sizes = [str(row % 50) if row else "ask ann@example.com" for row in range(120)]
    table = {"body": texts, "from": people, "size": sizes}
    with pytest.warns(match="cannot be read"):
        model = TableClassifier("mlp", categorical="from").fit(table, teams)
    save(model, tmp_path / "model.nearnet")
    content = (tmp_path / "model.nearnet").read_bytes()
    assert (content.count(b"@example"), b"desk@" in content, b"zygote" in content) == (
        1,
        True,
        False,
    )
    known = model.fitted_.encoding.texts[0].vocabulary.hashes
    rare, common = (
        count_ngrams(np.array([[word]], object)).hashes[0] for word in ("zygote", "quokka")
    )
    assert (rare in known, common in known) == (False, True)


def test_the_model_does_not_depend_on_the_threads(of_texts, tickets):
    texts, teams = tickets(200)
    other = TableClassifier(n_jobs=3).fit(texts, teams)
    assert (other.predict_proba(texts[:9]) == of_texts.predict_proba(texts[:9])).all()


@pytest.mark.parametrize("options", [{"time_limit": 1e-9}, {"model": "knn"}])
def test_no_time_or_only_neighbours_still_give_a_model(options, tickets):
    assert TableClassifier(**options).fit(*tickets(150)).score(*tickets(50, seed=1)) > 0.9


def test_a_sparse_matrix_is_learned_without_becoming_dense(tmp_path):
    random, width = np.random.default_rng(0), 10**8
    labels = random.integers(3, size=200)
    columns = np.column_stack(
        [random.integers(9, width, (200, 5)), 3 * labels + np.arange(200) % 3]
    )
    X = sparse.csr_array(
        (random.uniform(1, 2, 1200), columns.ravel(), np.arange(0, 1201, 6)), (200, width)
    )
    save(TableClassifier().fit(X[:150], labels[:150]), tmp_path / "model.nearnet")
    model = load(tmp_path / "model.nearnet")
    assert (model.score(X[150:].tocoo(), labels[150:]), model.n_features_in_) == (1, width)
    assert model.explain(X[:3], 1).rows[:, 0].tolist() == [0, 1, 2]
    with pytest.raises(NearnetError, match="X has 7 features"):
        model.predict(np.ones((1, 7)))


def test_very_many_classes_share_a_few_scores(monkeypatch):
    monkeypatch.setattr("nearnet.tabular.text.fitting._MOST_SCORES", 10)
    labels = np.arange(800) % 100
    texts = [
        f"part {label * 7919} of kind {label * 104729} lot {row}"
        for row, label in enumerate(labels)
    ]
    model = TableClassifier("knn").fit(texts[:700], labels[:700])
    assert model.encode(texts[:1]).shape == (1, 61)
    assert model.score(texts[700:], labels[700:]) > 0.9


def test_a_text_of_unknown_words_is_novel(of_texts, tickets):
    texts = tickets(50, seed=1)[0]
    assert of_texts.novelty(texts).mean() < 0.7
    assert of_texts.novelty(["请给我退款", f"{texts[0]} wo bleibt mein Geld"]).min() > 0.95


def test_a_series_keeps_its_name_and_its_index_makes_no_difference(tickets):
    texts, teams = tickets(40)
    series = pd.Series(texts, [f"ticket {row}" for row in range(40)], name="body")
    model = TableClassifier().fit(series, teams)
    expected = model.predict({"body": texts})
    assert (model.predict(series) == expected).all()
    assert model.predict(series.to_frame().iloc[3]) == expected[3]
    assert (len(model.predict([])), len(model.predict([None, None]))) == (0, 2)
    assert len(TableClassifier().fit(["cut \ud83d", *texts[1:]], teams).predict(texts)) == 40


def test_where_the_text_says_little_the_neighbours_vote_and_explain_by_every_column(tickets):
    table = pl.DataFrame({"x": np.random.default_rng(0).normal(size=150), "body": tickets(150)[0]})
    model = TableClassifier().fit(table, table["x"] > 0)
    assert "neighbour" in model.describe()
    turned = table[:20].with_columns(pl.lit(2.0).alias("x"))
    assert model.explain(turned, 3).labels[:, 1:].mean() > 0.9
