import gzip
import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from pyarrow.parquet import write_table

from nearnet import read_table
from nearnet.base.errors import NearnetError
from nearnet.tables import limits
from nearnet.tables.io import parquet, streams
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_batches

TABLE = pl.DataFrame({"size": np.arange(1000) / 4, "kind": ["a", "b"] * 500})

ARFF = """% Towns
@RELATION towns
@ATTRIBUTE 'floor area' NUMERIC
@attribute\tgrade {1, 2}
@attribute name string
@attribute seen date "yyyy-MM-dd"
@data
1.5,1,'Zürich, old town',2027-01-02
% a comment
?,2,"Bern",?
"""


def test_parquet_comes_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 600)
    TABLE.write_parquet(tmp_path / "t")
    batches = list(read_batches(tmp_path / "t", Options()))
    assert len(batches) == 4
    assert pl.concat(batches).equals(TABLE)


def test_a_parquet_file_too_large_to_hold_can_still_be_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELLS", 1999)
    TABLE.write_parquet(tmp_path / "t")
    with pytest.raises(NearnetError, match="or 1,999 cells"):
        read_table(tmp_path / "t")
    assert next(read_batches(tmp_path / "t", Options())).equals(TABLE)


def test_a_folder_of_parquet_files(tmp_path):
    TABLE[:400].write_parquet(tmp_path / "part-2.parquet")
    TABLE[400:, ::-1].write_parquet(tmp_path / "part-10.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).equals(TABLE)
    TABLE.drop("kind").write_parquet(tmp_path / "part-11.parquet")
    with pytest.raises(NearnetError, match=r'part-11\.parquet.*"kind"'):
        read_table(tmp_path)


def test_partition_folders_give_their_column(tmp_path):
    for (kind,), part in TABLE.group_by("kind"):
        (tmp_path / f"kind={kind}").mkdir()
        part.drop("kind").write_parquet(tmp_path / f"kind={kind}" / "0.parquet")
    assert read_table(tmp_path).sort("size").equals(TABLE)


def test_vectors_and_records_become_columns(read):
    frame = read('{"v": [1, 2.5], "who": {"age": 3}}\n{"v": [3, 4], "who": {"age": 5}}\n')
    assert frame.to_dicts()[0] == {"v.1": 1, "v.2": 2.5, "who.age": 3}


def test_json_keys_and_types_may_change_late(read, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 512)
    records = [{"a": 1, "b": 2}] * 200 + [{"a": 1.5, "c": "new"}, {"a": 2, "b": "word"}]
    for text in ("\n".join(map(json.dumps, records)), json.dumps(records, indent=1)):
        assert read(text).rows()[-3:] == [(1, "2", None), (1.5, None, "new"), (2, "word", None)]


def test_json_keeps_long_identifiers(read):
    for number in (1234567890123456789, 18446744073709551615, 123456789012345678901234):
        assert str(read(f'{{"id": {number}}}\n{{"id": 5}}\n')["id"][0]) == str(number)


def test_broken_json_names_the_line(read):
    with pytest.raises(NearnetError, match="line 3, column 6"):
        read('{"a": 1}\n\n{"a":')


def test_arff(read):
    frame = read(ARFF)
    assert frame.rows() == [(1.5, "1", "Zürich, old town", "2027-01-02"), (None, "2", "Bern", None)]
    assert (frame.columns[0], frame["grade"].dtype) == ("floor area", pl.Categorical)
    with pytest.raises(NearnetError, match="line 11"):
        read(ARFF + "1,3,x,?\n")


def test_libsvm_columns_do_not_depend_on_which_indices_occur(read):
    full = read(gzip.compress(b"+1 1:0.5 3:2\n-1 2:1\n"))
    assert full.rows() == [(1, 0.5, 0, 2), (-1, 0, 1, 0)]
    assert read("1 2:7\n", expect=full.columns).row(0) == (1, 0, 7, 0)
    assert read("1 0:3 1:4\n").columns == ["label", "x0", "x1"]
    with pytest.raises(NearnetError, match="line 2 is not in LIBSVM"):
        read("1 1:2\n1 1:x\n")
    with pytest.raises(NearnetError, match="limit is 100,000"):
        read("1 999999999:1\n")


def test_npz(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, X=np.eye(2, dtype=np.float32), y=np.array(["a", "b"]))
    assert read_table(path).to_dicts()[0] == {"x1": 1, "x2": 0, "y": "a"}
    for arrays, message in [
        ({"X": np.eye(2), "y": np.array(["a", 1], dtype=object)}, "allow_pickle"),
        ({"X": np.eye(2), "y": np.arange(3)}, "X has 2 rows"),
        ({"data": np.eye(2)}, "needs X and y"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(NearnetError, match=message):
            read_table(path)


def test_arff_as_other_programs_write_it(read):
    frame = read(
        "@relation my towns\n@attribute x real [0.0, 5.0]\n@attribute kind{a, b} % the class\n"
        "@attribute seen date 'MM/dd/yyyy'\n@inputs x\n@data\n1.5, a, 03/04/2027,\n<null>,b,?\n"
    )
    assert frame.rows() == [(1.5, "a", "2027-03-04 00:00:00"), (None, "b", None)]


def test_every_parquet_file_of_a_folder_is_read(tmp_path, notices):
    for name in ("a.parquet", "b.parquet.gzip", "000000_0"):
        TABLE.write_parquet(tmp_path / name)
    (tmp_path / "notes.txt").write_text("about")
    assert read_table(tmp_path).height == 3 * TABLE.height
    assert '"notes.txt"' in notices()


def test_a_delta_table_gives_its_live_rows_or_says_why_not(tmp_path):
    def commit(number, *actions):
        (log / f"{number:020}.json").write_text("\n".join(map(json.dumps, actions)))

    (log := tmp_path / "_delta_log").mkdir()
    TABLE.write_parquet(tmp_path / "old.parquet")
    TABLE[:5].write_parquet(tmp_path / "new one.parquet")
    commit(0, {"add": {"path": "old.parquet"}})
    commit(1, {"remove": {"path": "old.parquet"}}, {"add": {"path": "new%20one.parquet"}})
    assert read_table(tmp_path).equals(TABLE[:5])
    commit(2, {"add": {"path": "old.parquet", "deletionVector": {"cardinality": 3}}})
    with pytest.raises(NearnetError, match="deletion vectors"):
        read_table(tmp_path)


def test_the_last_day_in_a_timestamp_from_spark(tmp_path):
    table = pl.DataFrame({"until": [datetime(9999, 12, 31)]})
    write_table(table.to_arrow(), tmp_path / "t", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "t").equals(table)


@pytest.mark.parametrize(
    "content",
    [
        "1 99999:1\n" * 20_000,
        "".join(f'{{"key{row}": 1}}\n' for row in range(120_000)),
        json.dumps([{f"key{row}": 1} for row in range(30_000)]),
    ],
    ids=["libsvm", "json lines", "json"],
)
def test_a_small_file_of_a_huge_table_is_refused_before_it_is_built(read, content):
    with pytest.raises(NearnetError, match="limit"):
        read(content)
