import pytest

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing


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
