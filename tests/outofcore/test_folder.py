import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nearnet.base.errors import NearnetError
from nearnet.base.workers import HERE, Workers
from nearnet.outofcore import folder as shards
from nearnet.outofcore.folder import draw_sample, partition_folder
from nearnet.tables.io.options import Options


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(shards, "_SAMPLE_ROWS", (200, 200))
    monkeypatch.setattr(shards, "_FEWEST_DISTINCT", 10)


def sampled(folder, parts, workers=HERE):
    folder.mkdir()
    for place, part in enumerate(parts):
        part.write_parquet(folder / f"{place}.parquet")
    return draw_sample(partition_folder(folder, Options(), workers), "label", workers)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    size, word = random.integers(0, 400, 3000), random.choice(["a", "b", ""], 3000)
    frame = pl.DataFrame({"size": size, "word": word, "label": size % 3})
    return frame.with_columns(pl.col("word").replace("", None))


def test_the_sample_ignores_files_order_and_storage_types(tmp_path, table):
    whole = sampled(tmp_path / "one", [table])
    rows = table.sort("word", "label")
    empty = rows.filter(pl.col("word").is_null()).with_columns(word=None)
    rest = rows[empty.height :]
    retyped = rest[:700].cast({"size": pl.Float32, "word": pl.Categorical})
    parts = [rows[:0], empty, retyped, rest[700:], rows[:0]]
    split = sampled(tmp_path / "many", parts, Workers(slots=3))

    assert 100 < whole.sample.height <= 200
    assert_frame_equal(split.sample, whole.sample, check_dtypes=False)
    assert (
        split.labels == whole.labels == {str(a): n for a, n in table["label"].value_counts().rows()}
    )


def test_a_small_table_is_its_own_sample(tmp_path, table):
    rows = pl.concat([table[:100], table[:50]])
    sample = sampled(tmp_path / "t", rows.iter_slices(40)).sample
    assert_frame_equal(sample, rows, check_row_order=False)


def test_a_few_rows_with_many_copies_keep_their_shares(tmp_path):
    label = np.repeat([0, 1, 2], [9000, 990, 10])
    sample = sampled(tmp_path / "t", pl.DataFrame({"x": label, "label": label}).iter_slices(999))[0]
    assert np.bincount(sample["label"]) == pytest.approx([180, 20, 1], abs=1)


def test_a_target_of_amounts_stops_the_count(tmp_path):
    amounts = pl.DataFrame({"x": 1, "label": np.arange(50_000) / 7})
    assert sampled(tmp_path / "t", amounts.iter_slices(9000)).labels is None


def test_a_faulty_file_is_named(tmp_path, table):
    with pytest.raises(NearnetError, match=r'1\.parquet and the first file differ in "word"'):
        sampled(tmp_path / "t", [table, table.drop("word")])
    (tmp_path / "t/1.parquet").write_bytes((tmp_path / "t/0.parquet").read_bytes()[:-9])
    with pytest.raises(NearnetError, match=r"1\.parquet: it cannot be read"):
        partition_folder(tmp_path / "t", Options(), HERE)


_ABSENT = "(No such file|not found|cannot find)"  # as each system words it


def test_only_parquet_with_rows_is_listed(tmp_path, table):
    table.write_csv(tmp_path / "t.csv")
    table[:0].write_parquet(tmp_path / "none.parquet")
    faults = {"t.csv": "only Parquet", "none.parquet": "no rows", "absent": _ABSENT}
    for name, fault in faults.items():
        with pytest.raises(NearnetError, match=f"{name}: .*{fault}"):
            partition_folder(tmp_path / name, Options(), HERE)
