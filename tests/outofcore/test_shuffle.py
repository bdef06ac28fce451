import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearnet.base.workers import HERE
from nearnet.outofcore.shuffle import Deck, write_runs


def deal(folder, keys, cuts, part_rows, run_bytes=64):
    rows = np.empty(len(keys), [("key", np.uint64), ("number", np.int64)])
    rows["key"], rows["number"] = keys, np.arange(len(keys))
    runs = [
        write_runs(folder / f"run-{place}", np.array_split(piece, 3), run_bytes)
        for place, piece in enumerate(np.split(rows, sorted(cuts)))
    ]
    return Deck.merge(folder, runs, part_rows, HERE)


KEYS = st.sampled_from([0, 1, 2**48 - 1, 2**48, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1)


@given(st.lists(KEYS, min_size=1, max_size=60), st.lists(st.integers(0, 60), max_size=4), st.data())
def test_a_deck_is_a_stable_sort_in_equal_parts(tmp_path_factory, keys, cuts, data):
    folder, part_rows = tmp_path_factory.mktemp("deck"), data.draw(st.integers(3, 70))
    keys = np.array(keys, np.uint64)
    deck = deal(folder, keys, cuts, part_rows)
    order = np.argsort(keys, kind="stable")

    assert deck.read(deck.parts())["number"].tolist() == order.tolist()
    assert max(len(np.load(path)) for path in folder.iterdir()) <= part_rows
    assert len(list(folder.iterdir())) == len(deck.parts())
    span = range(len(keys))[
        data.draw(st.integers(0, len(keys) - 1)) :: data.draw(st.integers(1, 9))
    ]
    assert deck.read([span, span])["number"].tolist() == 2 * order[span].tolist()


def test_copies_of_one_row_are_cut_into_equal_parts(tmp_path):
    deck = deal(tmp_path, [7] * 990 + [3] * 10, [400], part_rows=100, run_bytes=2000)
    assert [len(np.load(path)) for path in tmp_path.iterdir()] == [100] * 10
    assert deck.ranks_of(3, 3) == range(10)
    assert deck.ranks_of(4, 7) == range(10, 1000)
