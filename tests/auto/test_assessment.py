import numpy as np
import polars as pl
import pytest

from nearnet import KNeighborsClassifier, TableClassifier
from nearnet.auto import importance
from nearnet.auto.answers import with_threshold
from nearnet.auto.assessment import evaluate
from nearnet.auto.training import train
from nearnet.base.errors import NearnetError, NearnetWarning


def orders(rows, seed):
    """`size` decides the label, unless `colour` is red. `noise` has no part in it."""
    random = np.random.default_rng(seed)
    size, colour = random.normal(size=rows).round(3), random.choice(["red", "green", "blue"], rows)
    return pl.DataFrame(
        {
            "ticket": [f"T{seed}-{row}" for row in range(rows)],
            "noise": random.normal(size=rows).round(3),
            "colour": colour,
            "size": size,
            "Late": np.where((size > -0.2) & (colour != "red"), "yes", "no"),
        }
    )


KNOWN, NEW = orders(300, seed=0), orders(200, seed=1)


@pytest.fixture(scope="module")
def model():
    return train(KNOWN, "Late", TableClassifier("knn"), test=NEW, id="ticket").model


def test_the_score_is_that_of_the_models_own_predictions(model):
    for chooser in (model, with_threshold(model, "yes", 0.05)):
        result = evaluate(chooser, NEW.rename({"Late": "LATE "}))
        assert [result.labels[code] for code in result.predicted] == chooser.predict(NEW).tolist()
        assert result.scores.accuracy == np.mean(chooser.predict(NEW) == NEW["Late"].to_numpy())
    assert (result.seen, result.importance) == (0, ())


def test_training_rows_are_counted_however_they_are_stored(model):
    mixed = pl.concat([NEW[:30], KNOWN[100:125]])
    assert evaluate(model, mixed).seen == 25
    assert evaluate(model, mixed.cast(pl.String).select(reversed(mixed.columns))).seen == 25


def test_rows_keep_their_names_or_numbers_when_unlabelled_ones_are_skipped(model):
    gappy = NEW[:4].with_columns(Late=pl.Series(["no", None, "", "yes"]))
    assert evaluate(model, gappy).row_ids.tolist() == ["T1-0", "T1-3"]
    assert evaluate(model, gappy.drop("ticket")).row_ids.tolist() == [1, 4]


def test_a_label_that_the_model_never_learned_can_only_be_wrong(model):
    strange = NEW.with_columns(Late=NEW["Late"].scatter(0, "lost"))
    with pytest.warns(NearnetWarning, match="lost"):
        result = evaluate(model, strange, study=True)
    assert (result.labels, result.scores.per_class[2].recall) == (["no", "yes", "lost"], 0)


def test_labels_spelled_another_way_are_an_error_and_not_a_score_of_zero(model):
    with pytest.raises(NearnetError, match=r'"no\.".*"no"'):
        evaluate(model, NEW.with_columns(pl.col("Late") + "."))


def test_a_table_without_labels_says_what_to_do(model):
    with pytest.raises(NearnetError, match='no column of labels named "Late"'):
        evaluate(model, NEW.drop("Late"))
    with pytest.raises(NearnetError, match=r'"a", "b" with `target=`'):
        evaluate(model, NEW.drop("Late").with_columns(a=1, b=2))
    with pytest.raises(NearnetError, match="no labels"):
        evaluate(model, NEW.with_columns(Late=None))


def test_a_plain_classifier_finds_the_column_that_is_left_over():
    plain = KNeighborsClassifier().fit(KNOWN.select("noise", "size"), KNOWN["Late"])
    result = evaluate(plain, NEW.select("Late", "size", "noise"), study=True)
    assert (result.target, result.seen) == ("Late", None)
    assert result.scores.accuracy == plain.score(NEW.select("noise", "size"), NEW["Late"])


def test_importance_matches_shuffling_the_raw_columns(model):
    found = {one.column: one for one in evaluate(model, NEW, study=True).importance}
    assert found.keys() == {"noise", "colour", "size"}
    for name, one in found.items():
        shuffles = [NEW.with_columns(NEW[name].shuffle(seed)) for seed in range(10)]
        lost = model.score(NEW, NEW["Late"]) - np.mean(
            [model.score(s, s["Late"]) for s in shuffles]
        )
        assert one.score_lost == pytest.approx(lost, abs=0.04)
    assert min(found["colour"].log_loss_added, found["size"].log_loss_added) > 0.3
    assert abs(found["noise"].log_loss_added) < 0.1


def test_importance_samples_large_trials_and_skips_very_wide_ones(model, monkeypatch):
    whole = evaluate(model, NEW, study=True).importance
    monkeypatch.setattr(importance, "PREDICTIONS", 150)
    assert evaluate(model, NEW, study=True).importance[1].spread > 1.5 * whole[1].spread
    monkeypatch.setattr(importance, "MOST_COLUMNS", 2)
    assert evaluate(model, NEW, study=True).importance == ()
