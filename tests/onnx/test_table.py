from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier, TableRegressor, export_onnx, load
from nearnet.auto.answers import with_threshold
from nearnet.base.errors import NearnetError
from nearnet.tabular.neighbors.space import Space

pytestmark = pytest.mark.filterwarnings("ignore::nearnet.base.errors.NearnetWarning")


def customers(rows, seed):
    random = np.random.default_rng(seed)
    spend = random.lognormal(size=rows).round(2)
    frame = pl.DataFrame(
        {
            "spend": np.where(random.random(rows) < 0.1, np.nan, spend),
            "label": random.choice([-999, 1, 2, 3, 5, 8], rows),
            "member": random.random(rows) < 0.5,
            "joined": pl.Series(random.integers(17_000, 19_000, rows)).cast(pl.Date),
            "town": random.choice(["Bath", "Łódź", "New York", "?"], rows).tolist(),
            "shop": [f"shop {number}" for number in random.integers(0, 30, rows)],
            "constant": np.ones(rows),
        }
    )
    return frame, np.where(spend + random.normal(size=rows) > 1.5, "stays", "leaves")


def inputs(session, frame):
    """Convert the columns as docs/onnx.md says."""
    columns = {one.name: frame[one.name.rstrip("_")] for one in session.get_inputs()}
    return {
        name: (column if column.dtype == pl.String else column.cast(pl.Float64)).to_numpy()
        for name, column in columns.items()
    }


def assert_agrees(session, model, frame):
    labels, probabilities = session.run(None, inputs(session, frame))
    np.testing.assert_allclose(probabilities, model.predict_proba(frame), atol=2e-5)
    assert labels.tolist() == model.predict(frame).tolist()


TRAINING, LABELS = customers(150, seed=0)
QUERIES = pl.concat([TRAINING, customers(80, seed=1)[0]])


@pytest.fixture(scope="module")
def blend():
    return TableClassifier(missing=["-999"], class_weight="balanced").fit(TRAINING, LABELS)


def test_the_blend_on_training_rows_and_new_ones(exported, blend):
    session = exported(blend)
    names = [one.name for one in session.get_inputs()]
    assert names == ["spend", "label_", "member", "joined", "town", "shop"]
    assert_agrees(session, blend, QUERIES)


def test_a_placeholder_is_missing_in_the_graph_too(exported, blend):
    assert_agrees(exported(blend), blend, QUERIES.with_columns(spend=pl.lit(9999.0))[:2])


def test_odd_cells_are_read_alike(exported, blend):
    odd = QUERIES.head(8).with_columns(
        town=pl.Series(["BATH", "bath", " Bath", "", "NA", "Paris", "new york", "-999"]),
        spend=pl.Series([np.inf, -np.inf, np.nan, 1e300, -1e12, 0, -999, 1], dtype=pl.Float64),
        joined=pl.Series([None] * 8, dtype=pl.Date),
    )
    assert_agrees(exported(blend), blend, odd)


def test_a_threshold(exported, blend):
    model = with_threshold(blend, "stays", 0.2)
    assert (model.predict(QUERIES) != blend.predict(QUERIES)).any()
    assert_agrees(exported(model), model, QUERIES)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_each_kind_of_space_and_every_step_of_the_blend(exported, blend, metric):
    random, features = np.random.default_rng(0), blend.encode(TRAINING)
    width, ensemble = features.shape[1], blend.fitted_.ensemble
    parts = random.random(width), random.random(width), random.normal(size=(width, 6))
    space = Space("a test", metric, metric != "cosine", *parts)
    rows = replace(ensemble.neighbours.rows, points=space.place(features))
    ensemble = replace(
        ensemble,
        neighbours=replace(ensemble.neighbours, space=space, rows=rows, k=5, power=2.0),
        blend=replace(
            ensemble.blend,
            neighbour_share=0.5,
            calibration=replace(ensemble.blend.calibration, inverse_temperature=1.3),
            duplicate_weight=0.7,
        ),
    )
    model = copy(blend)
    model.fitted_ = replace(blend.fitted_, ensemble=ensemble)
    assert_agrees(exported(model), model, QUERIES)


def test_only_a_network_goes_without_permission(exported, blend, tmp_path):
    with pytest.raises(NearnetError, match="include_rows=True"):
        export_onnx(blend, tmp_path / "file")
    model = TableClassifier("mlp").fit(TRAINING.select("spend", "member"), np.arange(150) % 3)
    export_onnx(model, tmp_path / "file")
    assert_agrees(exported(model), model, QUERIES)


def test_neighbours_on_categories_alone(exported):
    model = TableClassifier("knn").fit(TRAINING.select("town", "shop"), LABELS)
    assert_agrees(exported(model), model, QUERIES)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_model_of_an_array_takes_an_array(exported, dtype):
    X = np.random.default_rng(0).normal(size=(90, 20)).astype(dtype)
    X[:, 3], X[::9, 5] = 1, np.nan
    model = TableClassifier().fit(X[:60], X[:60, 0] > 0)
    labels, probabilities = exported(model).run(None, {"X": X})
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=2e-5)
    assert labels.tolist() == model.predict(X).tolist()


def test_weighted_rows(exported):
    model = TableClassifier("knn").fit(TRAINING, LABELS, sample_weight=np.linspace(0.2, 3, 150))
    assert_agrees(exported(model), model, QUERIES)


@pytest.mark.parametrize(("kind", "link"), [("auto", np.exp), ("auto", np.negative), ("knn", abs)])
def test_a_regressor_gives_its_interval_within_the_training_range_and_beyond(exported, kind, link):
    def renamed(frame):
        return frame.rename({"spend": "high"})

    noise = np.random.default_rng(0).normal(size=150)
    values = link(TRAINING["spend"].fill_nan(1).to_numpy() ** 0.5 + noise / 2)
    model = TableRegressor(kind).fit(renamed(TRAINING), values, sample_weight=abs(noise) + 1)
    rows = renamed(pl.concat([QUERIES, QUERIES.with_columns(pl.col("spend") * 9 - 5)]))
    session = exported(model, coverage=0.8)
    assert [one.name for one in session.get_inputs()][:2] == ["high_", "label"]
    found = session.run(["prediction", "low", "high"], inputs(session, rows))
    expected = [model.predict(rows), *model.predict_interval(rows, 0.8).T]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * values.std())


def test_rows_in_shards_are_refused(tmp_path):
    sharded = load(Path(__file__).parents[1] / "storage" / "format-1" / "table-sharded.nearnet")
    with pytest.raises(NearnetError, match="in shards"):
        export_onnx(sharded, tmp_path / "file", include_rows=True)
