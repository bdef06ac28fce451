"""The commands' work on a real cluster, held to the answers of one machine."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nearnet import KNeighborsClassifier, TableClassifier, cluster, evaluate, load, predict
from nearnet.auto import assessment
from nearnet.auto.adapter import adapt
from nearnet.auto.output.columns import AnswerColumns
from nearnet.auto.queries import Chunk
from nearnet.auto.sweeping import sweep_table
from nearnet.base.errors import NearnetError
from nearnet.base.workers import searching_on
from nearnet.cli import main
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.shards import Shards, write_shard
from nearnet.neighbors.vote.voting import vote
from nearnet.storage.shards import shards_of


def tied_search(folder, sizes):
    random = np.random.default_rng(len(sizes))
    rows, queries = random.integers(0, 3, (2, sum(sizes), 4)).astype(np.float32)
    codes = random.integers(0, 3, len(rows))
    parts = np.split(random.permutation(len(rows)), np.cumsum(sizes)[:-1])
    shards = [write_shard(folder, i, rows[own], codes[own], own) for i, own in enumerate(parts)]
    return Shards(folder, tuple(shards), 4, 3), rows, codes, queries


@pytest.mark.parametrize("sizes", [[600], [300, 300], [1, 2, 590, 7], [40] * 15])
@pytest.mark.parametrize(("k", "weights"), [(1, "uniform"), (12, "uniform"), (30, "distance")])
def test_any_split_gives_one_machines_probabilities(workers, tmp_path, sizes, k, weights):
    shards, rows, codes, queries = tied_search(tmp_path, sizes)
    with searching_on(workers):
        neighbors = shards.count(queries, k, Metric("euclidean"))
    expected = KNeighborsClassifier(k, weights=weights).fit(rows, codes).predict_proba(queries)
    assert np.array_equal(vote(neighbors, k, weights, np.ones(3)), expected)


def test_a_search_outlives_a_worker(killing, tmp_path):
    shards, rows, codes, queries = tied_search(tmp_path, [100] * 6)
    with searching_on(killing("_search_tile")):
        neighbors = shards.count(queries, 7, Metric("euclidean"))
    expected = KNeighborsClassifier(7).fit(rows, codes).predict_proba(queries)
    assert np.array_equal(vote(neighbors, 7, "uniform", np.ones(3)), expected)


@pytest.mark.filterwarnings("ignore:.*has shifted")
def test_neither_a_death_nor_the_files_change_the_model(killing, folder_of, tied):
    mixed, by_class = folder_of("mixed", tied), folder_of("sorted", tied.sort("label"), [450])
    alone = cluster.train(None, mixed, "label", "alone.nearnet", test=mixed_test(tied))
    shared = cluster.train(
        killing("_take_local_steps"), by_class, "label", "shared.nearnet", test="t.csv"
    )

    assert len(shards_of(shared.model).shards) > len(shards_of(alone.model).shards)
    assert shared.evaluation.scores.accuracy == alone.evaluation.scores.accuracy > 0.65
    first, second = (load(f"{name}.nearnet").predict_proba(tied) for name in ("alone", "shared"))
    assert np.array_equal(first, second)
    assert not list(Path().glob(".*"))


def mixed_test(tied):
    tied[:100].with_columns(pl.col("c") + 0.5).write_csv("t.csv")
    return "t.csv"


@pytest.fixture
def model(workers, folder_of, tied):
    folder_of("table", tied)
    return cluster.train(workers, "table", "label", "m.nearnet", TableClassifier("knn")).model


@pytest.mark.parametrize("cuts", [[], [0, 1, 400, 400, 900]])
def test_each_file_gets_its_own_answers_in_order(workers, folder_of, tied, model, cuts):
    new = folder_of("new", tied.drop("label").reverse(), cuts)
    assert (
        cluster.predict(workers._replace(shard_bytes=30_000), "m.nearnet", new, "out", explain=2)
        == 900
    )

    assert {path.name for path in Path("out").iterdir()} == {p.name for p in Path(new).iterdir()}
    files = sorted(Path("out").iterdir())
    for file in files:
        assert pl.read_parquet(file)["id"].equals(pl.read_parquet(Path(new, file.name))["id"])
    expected = AnswerColumns(adapt(model), ["id"], explain=2).for_chunk(Chunk(tied.reverse(), 0))[0]
    assert_frame_equal(pl.read_parquet(files), expected, check_exact=True)


def test_a_missing_shard_is_named_and_nothing_is_written(workers, model):
    shard = sorted(Path("m.nearnet.shards").iterdir())[1]
    shard.write_bytes(shard.read_bytes()[:-1] + b"\x07")
    with pytest.raises(NearnetError, match=f"{shard} has changed"):
        cluster.predict(workers, "m.nearnet", "table", "out")
    shard.unlink()
    with pytest.raises(NearnetError, match=f"{shard} is missing"):
        cluster.evaluate(workers, "m.nearnet", "table")
    assert {path.name for path in Path().iterdir()} == {"m.nearnet", "m.nearnet.shards", "table"}


def test_a_model_moves_with_its_shards(model, tied):
    expected = model.predict_proba(tied)
    Path("elsewhere").mkdir()
    for name in ("m.nearnet", "m.nearnet.shards"):
        shutil.move(name, "elsewhere")
    assert np.array_equal(load("elsewhere/m.nearnet").predict_proba(tied), expected)


@pytest.mark.filterwarnings("ignore:.*in training")
def test_scores_are_those_of_one_machine(workers, folder_of, tied, model):
    frame = tied.with_columns(a=pl.col("a").shuffle(1) * (pl.col("id") > 5300) + 0.0).sort("label")
    pooled = cluster.evaluate(workers._replace(shard_bytes=30_000), model, folder_of("new", frame))
    whole = assessment.evaluate(model, frame)
    expected = whole.scores.as_dict() | {"log_loss": pytest.approx(whole.scores.log_loss)}
    assert pooled.scores.as_dict() == expected
    assert pooled.seen == whole.seen > 0


def test_the_commands_take_a_scheduler(client, folder_of, tied, capsys):
    def run(command, *more):
        arguments = [*command.split(), "--scheduler", client.scheduler.address, *more]
        assert main(arguments) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    folder_of("table", tied)
    trained = json.loads(run("train table --model knn --k 9 -o m.nearnet --report r.html --json"))
    assert (trained["rows"], trained["target"]) == (900, "label")
    assert list(trained["dropped"]) == ["id"]
    assert "chosen by hash" in Path("r.html").read_text()
    assert json.loads(run("evaluate m.nearnet table --json"))["seen"] == 900
    run("predict m.nearnet table -o answers")
    streamed = pl.read_csv(run("predict m.nearnet table").encode())
    assert streamed["prediction"].equals(pl.read_parquet("answers")["prediction"])

    swept = json.loads(run("sweep table -t label --max-k 15 --test table/part-0.parquet --json"))
    curve, _ = sweep_table(tied, "label", tied[:100], max_k=15)
    for name in ("train", "leave_one_out", "test"):
        assert swept[name] == pytest.approx(getattr(curve, name).tolist(), abs=1e-12)


@pytest.mark.filterwarnings("ignore:.*equal a training row")
def test_a_model_of_numbers_outlives_a_worker_and_answers_as_one_machine(killing, folder_of, tied):
    table = tied.drop("label").with_columns(
        y=pl.col("a") * 1.5 + pl.col("b") ** 2 + pl.col("id") % 7
    )
    table, test = table[:300], table[800:]
    folder_of("table", table, [100])
    workers = killing("_take_local_steps")._replace(shard_bytes=20_000)
    alone = cluster.train(None, "table", "y", "alone.nearnet", test=test)
    shared = cluster.train(workers, "table", "y", "shared.nearnet", test=test)
    assert shared.evaluation.scores == alone.evaluation.scores
    assert alone.evaluation.scores.r2 > 0.9

    cluster.predict(workers, "shared.nearnet", "table", "out")
    expected = predict("alone.nearnet", table)
    assert_frame_equal(pl.read_parquet("out"), expected, check_exact=True)
    pooled, whole = cluster.evaluate(workers, shared.model, "table"), evaluate(alone.model, table)
    for name in ("rmse", "mae", "r2", "coverage"):
        assert getattr(pooled.scores, name) == pytest.approx(getattr(whole.scores, name))
    curves = cluster.sweep(workers, "table", "y", max_k=6), sweep_table(table, "y", max_k=6)[0]
    assert curves[0].leave_one_out == pytest.approx(curves[1].leave_one_out)
