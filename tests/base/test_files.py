import errno
import os
import subprocess
import sys

import pytest

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing, scratch_beside


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half():
        with replacing(path) as scratch:
            scratch.write_text("ne")
            raise KeyboardInterrupt

    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_new_file_keeps_the_permissions_of_the_old(tmp_path):
    path = tmp_path / "private.txt"
    path.touch(0o600)
    mode = path.stat().st_mode
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), path.stat().st_mode) == ("new", mode)


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("no/file", "does not exist")])
def test_an_impossible_path_is_named(tmp_path, name, cause):
    with pytest.raises(NearnetError, match=cause), replacing(tmp_path / name):
        pass


KILLED = """
import os, sys
from nearnet.base.files import replacing
with replacing(sys.argv[1]) as scratch:
    scratch.write_text("rows")
    os._exit(9)
"""


def test_what_a_killed_writer_left_is_named_for_its_file_and_goes_with_the_next_write(tmp_path):
    path = tmp_path / "churn [1].nearnet"
    subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    [left] = tmp_path.iterdir()
    assert left.name.startswith(".churn [1].nearnet.")
    for written, is_left in ((tmp_path / "other", True), (path, False)):
        with replacing(written) as scratch:
            scratch.touch()
        assert left.exists() == is_left


def test_writers_of_one_path_leave_each_other_alone(tmp_path):
    with replacing(tmp_path / "file") as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "file") as quick:
            quick.write_text("quick")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["slow"]


def test_a_read_only_file_is_never_replaced(tmp_path):
    (tmp_path / "file").touch(0o444)
    with pytest.raises(NearnetError, match="read-only"), replacing(tmp_path / "file"):
        pass


def test_a_full_disk_is_named_with_the_users_path(tmp_path):
    with pytest.raises(NearnetError, match="out: the disk is full"), replacing(tmp_path / "out"):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_nobody_else_can_read_a_file_while_it_is_written(tmp_path):
    with replacing(tmp_path / ("long" * 63)) as scratch, scratch_beside(tmp_path / "a") as shared:
        scratch.touch()
        (tmp_path / "usual").mkdir()
        assert scratch.parent.stat().st_mode & 0o077 == 0
        assert shared.stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.skipif(os.name != "nt", reason="only Windows minds")
def test_a_file_that_is_open_elsewhere_is_named_with_what_to_do(tmp_path):
    with (
        (tmp_path / "book.xlsx").open("w"),
        pytest.raises(NearnetError, match=r"book\.xlsx: a program has it open"),
        replacing(tmp_path / "book.xlsx") as scratch,
    ):
        scratch.touch()
