import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearnet.base.workers import HERE
from nearnet.outofcore.shuffle import SortedRows, write_runs


def shuffled(folder, keys, cuts, part_rows, run_bytes=64):
    rows = np.empty(len(keys), [("key", np.uint64), ("number", np.int64)])
    rows["key"], rows["number"] = keys, np.arange(len(keys))
    runs = [
        write_runs(folder / f"run-{place}", np.array_split(piece, 3), run_bytes)
        for place, piece in enumerate(np.split(rows, sorted(cuts)))
    ]
    return SortedRows.merge(folder, runs, part_rows, HERE)


KEYS = st.sampled_from([0, 1, 2**48 - 1, 2**48, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1)


@given(st.lists(KEYS, min_size=1, max_size=60), st.lists(st.integers(0, 60), max_size=4), st.data())
def test_the_shuffle_is_a_stable_sort_in_equal_parts(tmp_path_factory, keys, cuts, data):
    folder, part_rows = tmp_path_factory.mktemp("stored"), data.draw(st.integers(3, 70))
    keys = np.array(keys, np.uint64)
    stored = shuffled(folder, keys, cuts, part_rows)
    order = np.argsort(keys, kind="stable")

    assert stored.read(stored.parts())["number"].tolist() == order.tolist()
    assert max(len(np.load(path)) for path in folder.iterdir()) <= part_rows
    assert len(list(folder.iterdir())) == len(stored.parts())
    span = range(len(keys))[
        data.draw(st.integers(0, len(keys) - 1)) :: data.draw(st.integers(1, 9))
    ]
    assert stored.read([span, span])["number"].tolist() == 2 * order[span].tolist()


def test_duplicates_of_one_row_are_cut_into_equal_parts(tmp_path):
    stored = shuffled(tmp_path, [7] * 990 + [3] * 10, [400], part_rows=100, run_bytes=2000)
    assert [len(np.load(path)) for path in tmp_path.iterdir()] == [100] * 10
    assert stored.ranks_of(3, 3) == range(10)
    assert stored.ranks_of(4, 7) == range(10, 1000)
