from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier
from nearnet.base.errors import NearnetError
from nearnet.tabular.inspection.inspector import Inspector


def shifts(model, frame, parts=1):
    inspector, counts = Inspector(model.fitted_), 0
    for part in frame.iter_slices(-(-len(frame) // parts)):
        typed = model.schema_.replay(part, check=False)
        counts += inspector.count(typed, model.fitted_.answers(typed))
    return inspector.shifts(counts)


def odd_columns(model, frame):
    return Inspector(model.fitted_).odd_columns(model.schema_.replay(frame, check=False))


# The blend is steadier than the members that held rows out. That adds coverage where the limit
# falls among the right answers, which are 94% here.
@pytest.mark.parametrize(("coverage", "most"), [(0.8, 0.89), (0.9, 0.94), (0.95, 0.98)])
def test_sets_hold_the_true_class_as_often_as_asked(model, draw, coverage, most):
    X, y = draw(4000, 1)
    sets = model.predict_set(X, coverage)
    assert coverage - 0.03 < sets[y[:, np.newaxis] == model.classes_].mean() < most


def test_a_coverage_beyond_the_held_out_rows_keeps_every_class(model, draw):
    assert model.predict_set(draw(5, 1)[0], 0.99999).all()
    with pytest.raises(NearnetError, match="between 0 and 1"):
        model.predict_set(draw(5, 1)[0], 90)


def test_the_novelty_of_ordinary_rows_is_uniform(model, draw):
    X = draw(2000, 1)[0]
    levels = [0.1, 0.5, 0.9]
    assert np.quantile(model.novelty(X), levels) == pytest.approx(levels, abs=0.07)
    assert np.mean(odd_columns(model, X) != "") < 0.015


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({"age": pl.lit(150)}, {"age"}),
        ({"plan": pl.lit("platinum")}, {"plan"}),
        ({"member": pl.lit(None, pl.Int64)}, {"member"}),
        ({"visits": pl.lit(35), "spend": pl.lit(195)}, {"visits", "spend"}),
    ],
)
def test_an_odd_cell_or_combination_is_named(model, draw, change, names):
    X = draw(20, 1)[0].with_columns(**change)
    assert model.novelty(X).min() > 0.99
    assert set(odd_columns(model, X)) <= names


@pytest.mark.parametrize("rows", [1, 10, 300, 20_000])
def test_a_fresh_sample_has_not_shifted(model, draw, rows):
    assert shifts(model, draw(rows, rows)[0]) == []


def test_shifts_that_matter_are_named_however_the_rows_are_batched(model, draw):
    X = draw(600, 1)[0].with_columns(pl.col("age") + 18, member=1)
    age, predicted = shifts(model, X, parts=7)
    assert [age, predicted] == shifts(model, X)
    assert age.startswith('column "age" has shifted: it is ')
    assert predicted.startswith(f'"yes" is predicted for {np.mean(model.predict(X) == "yes"):.0%}')


def test_a_small_move_of_whole_numbers_is_a_shift():
    X = pl.DataFrame({"owns": np.arange(300) % 7 == 0}).cast(pl.Int64)
    model = TableClassifier("knn").fit(X, X["owns"])
    assert '"owns" has shifted' in shifts(model, X + 0.35)[0]


def test_an_effect_follows_its_column(model):
    age, plan = map(Inspector(model.fitted_).effect, ["age", "plan"])
    assert age.answers[age.values > 70, 1].min() > 0.7 > 0.3 > age.answers[age.values < 55, 1].max()
    assert (plan.values.tolist(), plan.answers[:, 1].argmax()) == (["plus", "gold", "basic"], 2)


def test_a_model_without_a_profile_asks_to_be_trained_again(model, draw):
    inspector = Inspector(replace(model.fitted_, profile=None))
    typed = model.schema_.replay(X := draw(5, 1)[0])
    assert inspector.shifts(inspector.count(typed, model.predict_proba(X))) == []
    assert set(inspector.odd_columns(typed)) == {""}
    with pytest.raises(NearnetError, match="train it again"):
        inspector.novelty(typed)
