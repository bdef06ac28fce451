"""Folders of Parquet files in one process, which runs the same tasks as a cluster."""

import logging
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearnet import (
    KNeighborsClassifier,
    TableClassifier,
    TableRegressor,
    cluster,
    export_onnx,
    load,
)
from nearnet.auto import assessment
from nearnet.auto.holdout import folder as on_disk
from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.base.workers import Workers
from nearnet.cli import main
from nearnet.outofcore import folder as shards
from nearnet.outofcore import networks as sharded_networks
from nearnet.storage.shards import shards_of

SMALL_SHARDS = Workers(shard_bytes=20_000)


def train(source, kind="knn", workers=SMALL_SHARDS, **settings):
    return cluster.train(workers, source, "label", "m.nearnet", TableClassifier(kind, **settings))


def clouds(rows, seed=0):
    x, y = np.random.default_rng(seed).normal(size=(2, rows))
    return pl.DataFrame({"x": x, "y": y, "label": np.where(x * y > 0, "same", "other")})


def files_here():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(shards, "_SAMPLE_ROWS", (300, 300))
    monkeypatch.setattr(shards, "_FEWEST_DISTINCT", 10)


@pytest.mark.parametrize("kind", ["knn", "mlp"])
def test_shuffled_labels_score_chance_though_each_row_comes_three_times(folder_of, kind):
    rows = clouds(600).with_columns(pl.col("label").shuffle(0), z=pl.col("x").shuffle(1))
    table = pl.concat([rows] * 3).with_row_index("id")
    result = train(folder_of("t", table), kind, **({"k": 1} if kind == "knn" else {}))
    low, high = result.evaluation.scores.accuracy_interval
    assert low < 0.5 < high
    assert set(np.unique(result.evaluation.row_ids % 600, return_counts=True)[1]) == {3}
    assert result.rows == 1800


def test_every_row_votes_though_only_a_sample_is_tuned_on(folder_of, small_samples, monkeypatch):
    monkeypatch.setattr(on_disk, "MOST_HELD_OUT", 50)
    monkeypatch.setattr(on_disk, "_MOST_SEEN", 1000)
    table = pl.concat([clouds(3000), pl.DataFrame({"x": 9.0, "y": 9.0, "label": "rare"})])
    model = train(folder_of("t", table), class_weight="balanced").model

    assert model.classes_.tolist() == ["other", "rare", "same"]
    assert model.fitted_.task.class_weights[1] == pytest.approx(3001 / 3)
    nearest = model.explain(table, 1)
    assert nearest.rows.ravel().tolist() == list(range(3001))
    assert not nearest.distances.any()
    assert len(model.fitted_.seen) < 1200
    assert cluster.evaluate(None, model, "t").seen == pytest.approx(3001, rel=0.1)


def test_replicas_learn_from_files_sorted_by_class(folder_of, small_samples, monkeypatch):
    monkeypatch.setattr(sharded_networks, "ROWS_FOR_ONE_REPLICA", 20_000)
    monkeypatch.setattr(on_disk, "MOST_HELD_OUT", 50)
    model, new = train(folder_of("t", clouds(2500).sort("label")), "mlp").model, clouds(1000, 1)
    assert model.score(new, new["label"]) > 0.97
    assert not Path("m.nearnet.shards").exists()


def test_a_time_limit_cuts_the_rounds(folder_of):
    result = train(folder_of("t", clouds(700)), "mlp", time_limit=1e-6)
    assert len(result.model.fitted_.tuning.epochs) == 1


def test_too_few_distinct_rows_are_parted_with_a_notice(folder_of, caplog):
    caplog.set_level(logging.INFO, "nearnet")
    a, b = np.random.default_rng(0).integers(0, 2, (2, 2000))
    result = train(folder_of("t", pl.DataFrame({"a": a, "b": b, "label": a ^ b})))
    assert (result.evaluation.scores.rows, result.evaluation.scores.accuracy) == (400, 1)
    assert "too few to keep duplicates together" in caplog.text


def test_faults_are_found_before_the_fit(folder_of):
    with pytest.raises(NearnetError, match="700 different values in 700 rows"):
        train(folder_of("ids", clouds(700).with_columns(label=pl.int_range(700))))
    clouds(9).drop("y").write_csv("test.csv")
    with pytest.raises(NearnetError, match='missing column "y"'):
        cluster.train(None, folder_of("t", clouds(700)), "label", "m.nearnet", test="test.csv")


def test_labels_may_be_folder_names_or_missing(folder_of, caplog):
    caplog.set_level(logging.INFO, "nearnet")
    table = clouds(300).with_columns(label=pl.when(pl.col("x") < 2).then("label"))
    table.write_parquet("whole.parquet")
    for (label,), rows in table.group_by("label"):
        (folder := Path(f"t/label={label or '__HIVE_DEFAULT_PARTITION__'}")).mkdir(parents=True)
        rows.drop("label").write_parquet(folder / "part.parquet")
    result = train("t")
    assert f"skipped {table['label'].null_count()} rows with no label" in caplog.text
    assert result.rows == table["label"].count() == len(shards_of(result.model))

    cluster.predict(None, result.model, "t", "out")
    answers = pl.read_parquet("out/label=same/part.parquet")
    assert (answers["prediction"] == "same").mean() > 0.9
    assert set(answers["notes"]) == {"training row"}
    expected = result.model.predict_proba(table)
    assert np.array_equal(train("whole.parquet").model.predict_proba(table), expected)


def test_training_again_replaces_the_shards_only_once_it_succeeds(folder_of):
    train(folder_of("old", clouds(700)))
    folder_of("new", clouds(700, 1))

    def failing_late(task, items):
        if "prints" in repr(task):
            raise NearnetError("the scheduler went away")
        return map(task, items)

    before = files_here()
    with pytest.raises(NearnetError, match="went away"):
        train("new", workers=Workers(failing_late))
    assert files_here() == before
    names = {shard.name for shard in shards_of(train("new").model).shards}
    assert {path.name for path in Path("m.nearnet.shards").iterdir()} == names
    assert len(shards_of(load("m.nearnet"))) == 700


@pytest.fixture
def plain(folder_of):
    rows = clouds(700)
    folder_of("t", rows)
    return KNeighborsClassifier(1).fit(rows.drop("label"), rows["label"].to_numpy())


def test_a_failed_run_leaves_earlier_answers_whole_and_no_new_ones(plain):
    cluster.predict(SMALL_SHARDS, plain, "t", "out")
    assert pl.read_parquet("out")["prediction"].equals(pl.read_parquet("t")["label"])
    clouds(5).with_columns(x=pl.lit("oops")).write_parquet("t/part-9.parquet")
    before = files_here()
    for output in ("out", "other"):
        with pytest.raises(NearnetError, match=r'part-9\.parquet: column "x"'):
            cluster.predict(SMALL_SHARDS, plain, "t", output)
    assert files_here() == before
    assert {path.name for path in Path().iterdir()} == {"t", "out"}

    for name in ("part-9", "part-3"):
        Path(f"t/{name}.parquet").unlink()
    cluster.predict(None, plain, "t", "out")
    assert pl.read_parquet("out").height == 600


@pytest.mark.parametrize(
    ("output", "fault"),
    [
        ("t", "overlap"),
        ("t/out", "overlap"),
        (".", "overlap"),
        ("mine", "not a file of predictions"),
    ],
)
def test_answers_replace_nothing_but_answers(plain, folder_of, output, fault):
    folder_of("mine", clouds(700, 1))
    before = files_here()
    with pytest.raises(NearnetError, match=fault):
        cluster.predict(None, plain, "t", output)
    assert files_here() == before


def test_counts_are_exact_where_only_a_sample_gives_the_auc(plain, folder_of, monkeypatch):
    monkeypatch.setattr(assessment, "KEPT_ANSWERS", 200)
    rows = clouds(1000, 1)
    rows[list(range(100)), "label"] = "unheard"
    with pytest.warns(NearnetWarning, match="so their 100 rows can only be wrong"):
        result = cluster.evaluate(SMALL_SHARDS, plain, folder_of("new", rows), "label")
    assert result.scores.accuracy == plain.score(rows.drop("label"), rows["label"].to_numpy())
    assert result.scores.rows == 1000 > 150 > len(result.truth)


def test_a_changed_column_gets_one_warning_for_all_files(folder_of):
    model = train(folder_of("t", clouds(700))).model
    with pytest.warns(NearnetWarning) as warnings:
        cluster.predict(
            None, model, folder_of("new", clouds(700).with_columns(pl.col("x") * 100)), "o"
        )
    assert sum('"x"' in str(one.message) for one in warnings) == 1
    with pytest.raises(NearnetError, match="shards"):
        export_onnx(model, "m.onnx", include_rows=True)


@pytest.mark.parametrize("option", ["--id", "--predictions"])
def test_options_that_cannot_work_on_shards_are_never_ignored(client, folder_of, capsys, option):
    folder_of("t", clouds(100).with_row_index("row"), [50])
    command = ["train", "t", "-t", "label", "--model", "knn", option, "row"]
    assert main([*command, "--scheduler", client.scheduler.address]) == 1
    assert f"{option} cannot work on shards" in capsys.readouterr().err
    assert main(command) == 0
    assert "reading the whole folder" in capsys.readouterr().err
    assert shards_of(load("t.nearnet")) is None


def test_a_scheduler_with_nothing_to_do_is_refused(client, plain):
    clouds(9).write_csv("t.csv")
    with pytest.raises(NearnetError, match="`scheduler=` needs a folder"):
        cluster.predict(client, plain, "t", "out.csv")
    with pytest.raises(NearnetError, match="`scheduler=` needs Parquet"):
        cluster.evaluate(client, plain, "t.csv")
    with pytest.raises(NearnetError, match='`metric=` "seuclidean" cannot work on shards'):
        cluster.sweep(client, "t", "label", metric="seuclidean")


def test_every_file_is_read_and_answered_in_parquet_whatever_its_name(folder_of):
    rows, names = clouds(300), ["000000_0", "a.parquet", "b.parquet.gzip"]
    Path("t").mkdir()
    for name, part in zip(names, rows.iter_slices(100), strict=True):
        part.write_parquet(f"t/{name}")
    assert cluster.train(None, "t", "x", "m.nearnet", TableRegressor("knn")).rows == 300
    for _ in range(2):
        cluster.predict(None, "m.nearnet", "t", "out")
    assert [pl.read_parquet(f"out/{name}")["high"].count() for name in names] == [100] * 3


def test_a_worker_that_cannot_see_the_files_says_so(workers, plain):
    def without_the_mount(task, items):
        Path("t").rename("elsewhere")
        return workers.map(task, items)

    with pytest.raises(NearnetError, match="every worker needs the same storage"):
        cluster.predict(workers._replace(map=without_the_mount), plain, "t", "out")
