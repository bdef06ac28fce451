from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier, export_onnx, save
from nearnet.tables.encoders.categories import class_targets
from nearnet.tables.encoders.encoding import fit_encoding, standard_encoding
from nearnet.tables.schema.schema import Schema


def encoded(table, labels=None, weights=None):
    schema = Schema.decide(table)
    typed = schema.replay(table)
    if labels is None:
        return schema, *fit_encoding(schema, typed)
    targets = labels[:, np.newaxis] if labels.dtype == float else class_targets(labels)
    return schema, *fit_encoding(schema, typed, targets, np.arange(len(labels)) % 5, weights)


def test_numbers_are_centred_on_the_median_and_a_missing_one_is_flagged():
    _, encoding, features = encoded({"x": [1.5, 2.5, 3.5, 4.5, 100.5, None]})
    assert features.tolist() == [[-1, 0], [-0.5, 0], [0, 0], [0.5, 0], [48.5, 0], [0, 1]]
    assert encoding.sources.tolist() == [0, 0]


def test_a_category_that_training_never_saw_sets_no_indicator():
    schema, encoding, features = encoded({"colour": ["red", "red", "green", "blue"]})
    assert features.sum(axis=1).tolist() == [1, 1, 1, 1]
    assert not encoding.apply(schema.replay({"colour": ["mauve"]})).any()


def test_ranks_rise_with_the_value_from_minus_one_to_one():
    values = np.sort(np.random.default_rng(0).lognormal(sigma=4, size=500))
    _, encoding, features = encoded({"x": values, "flag": values > 1}, np.arange(500) % 2)
    assert encoding.ranked.tolist() == [0]
    np.testing.assert_allclose(features[:, -1], np.linspace(-1, 1, 500), atol=0.03)


@pytest.mark.parametrize("size", [1e-310, 1e-30, 1e30, 1.7e308])
def test_any_finite_numbers_give_finite_and_different_features(size):
    values = np.linspace(-1, 1, 21) * size
    schema, encoding, features = encoded(values[:, np.newaxis], np.arange(21) % 2)
    assert np.isfinite(features).all()
    assert len(np.unique(features[:, 0])) == 21
    assert np.isfinite(encoding.apply(schema.replay(np.array([[1.7e308]]), check=False))).all()


def test_a_row_is_encoded_alike_alone_and_among_others():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"x": random.normal(size=3000), "c": random.choice(list("abc"), 3000)})
    schema, encoding, features = encoded(table, np.arange(3000) % 2)
    assert (encoding.apply(schema.replay(table[-1:])) == features[-1:]).all()


def test_a_date_also_gives_the_day_of_the_week():
    days = [date(2026, 1, 1) + timedelta(day) for day in range(60)]
    _, encoding, features = encoded({"day": days})
    assert encoding.cycles.periods.tolist() == [7]
    np.testing.assert_allclose(features[7:, 1:], features[:-7, 1:], atol=1e-6)


def test_thousands_of_levels_take_bounded_width_and_do_not_leak_a_rows_own_label():
    random = np.random.default_rng(0)
    levels, noise = random.integers(3000, size=12_000), random.integers(2, size=12_000)
    table = {"shop": [f"s{level}" for level in levels]}
    for labels, low, high in ((noise, -0.05, 0.05), (levels % 2, 0.8, 1)):
        features = encoded(table, labels)[2]
        assert features.shape[1] == 101
        assert low < abs(np.corrcoef(features[:, -1], labels)[0, 1]) < high


def test_columns_like_pixels_share_one_scale_and_others_do_not():
    pixels = np.random.default_rng(0).random((500, 20)) ** np.arange(1, 21)
    assert np.ptp(encoded(pixels)[1].scales) == 0
    assert np.ptp(encoded(pixels * np.arange(1, 21))[1].scales) > 0


def test_standard_features_use_the_training_tables_scale():
    training = np.random.default_rng(0).normal(5, 3, (200, 2))
    schema = Schema.decide(training)
    encoding = standard_encoding(schema, schema.replay(training))
    features, others = (encoding.apply(schema.replay(rows)) for rows in (training, training[:3]))
    np.testing.assert_allclose(features, (training - training.mean(0)) / training.std(0), atol=1e-5)
    assert (others == features[:3]).all()


def test_ranks_interpolate_between_the_knots():
    values = np.random.default_rng(0).normal(size=(300, 3)).round(1)
    schema, encoding, _ = encoded(values, np.arange(300) % 2)
    features = encoding.apply(schema.replay(2 * values + 0.013, check=False))
    for place, curve in enumerate(zip(encoding.ranks.knots, encoding.ranks.heights, strict=True)):
        expected = np.interp(features[:, place], *curve)
        np.testing.assert_allclose(features[:, 3 + place], expected, atol=1e-5)


def test_target_encoding_takes_any_numbers_and_heeds_the_weights():
    levels = np.arange(6000) % 151
    table, prices = {"shop": [f"s{level}" for level in levels]}, 1e6 + 1e3 * levels
    assert np.corrcoef(encoded(table, prices)[2][:, -1], prices)[0, 1] > 0.95
    is_false = np.arange(6000) >= 3000
    schema, encoding, _ = encoded(table, np.where(is_false, -prices, prices), 1.0 - is_false)
    assert np.corrcoef(encoding.apply(schema.replay(table))[:, -1], prices)[0, 1] > 0.999


def test_a_wide_table_of_categories_with_many_classes_gets_few_features():
    random = np.random.default_rng(0)
    cells = np.array([f"v{level}" for level in range(90)])[random.integers(90, size=(150, 300))]
    table = {f"c{place}": column for place, column in enumerate(cells)}
    _, encoding, features = encoded(table, np.arange(300) % 40)
    assert features.shape[1] <= 4096
    assert len(set(encoding.sources)) == 150


def test_the_ranks_can_keep_the_extremes_of_single_rows_to_themselves():
    values = np.arange(100.0)[:, np.newaxis] ** 2
    schema, targets = Schema.decide(values), np.zeros((100, 1))
    ranks = fit_encoding(schema, schema.replay(values), targets, min_rows=5)[0].ranks
    np.testing.assert_allclose(
        ranks.centres + ranks.scales * ranks.knots[0][[0, -1]], [4**2, 95**2]
    )


def test_a_model_without_rows_names_nobody_in_its_file_or_its_graph(tmp_path):
    pytest.importorskip("onnx")
    random = np.random.default_rng(0)
    people = [f"person{row % 250}@example.com" for row in range(400)]
    table = {"to": people, "from": ["desk"] * 9 + people[9:], "shop": ["north", "south"] * 200}
    model = TableClassifier("mlp", time_limit=0.05).fit(table, random.integers(2, size=400))
    assert model.schema_.features == ["from", "shop"]
    save(model, tmp_path / "model.nearnet")
    export_onnx(model, tmp_path / "model.onnx")
    for path in tmp_path.iterdir():
        assert b"north" in path.read_bytes()
        assert b"@example" not in path.read_bytes()
    strangers = table | {"from": ["desk"] * 9 + ["new@example.com"] * 391}
    known, unknown = (model.schema_.replay(rows, check=False) for rows in (table, strangers))
    assert (model.fitted_.answers(known) == model.fitted_.answers(unknown)).all()
