import json
import os
import threading

import numpy as np
import pytest
import safetensors.numpy

from nearnet.base.errors import NearnetError
from nearnet.storage import container
from nearnet.storage.container import DTYPES, read_tensors, write_tensors

GRID = np.arange(12).reshape(3, 4)
SMALL = {"rows": GRID.astype(np.float32), "codes": np.int8([1, 2, 3])}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(found[name], native, strict=True)


@pytest.mark.parametrize("mmap", [False, True])
def test_arrays_of_any_type_and_layout_come_back(tmp_path, mmap):
    tensors = {name: GRID.astype(dtype) for name, dtype in DTYPES.items()}
    tensors |= {
        "fortran": np.asfortranarray(GRID),
        "strided": GRID[::-1, ::2],
        "big-endian": GRID.astype(">f8"),
        "empty": np.empty((0, 3)),
        "scalar": np.array(2.5),
    }
    write_tensors(tmp_path / "file", tensors)
    assert_same(read_tensors(tmp_path / "file", mmap)[1], tensors)
    assert_same(safetensors.numpy.load_file(tmp_path / "file"), tensors)


def test_every_truncation_is_refused(tmp_path):
    write_tensors(path := tmp_path / "file", SMALL)
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(NearnetError, match="damaged" if size > 40 else "damaged|not a nearnet"):
            read_tensors(path, mmap=size % 2 == 0)


def test_every_flipped_bit_is_refused(tmp_path):
    write_tensors(path := tmp_path / "file", SMALL)
    whole = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for place, bit in np.ndindex(len(whole), 8):
            file.seek(0)
            file.write(whole[:place] + bytes([whole[place] ^ 1 << bit]))
            with pytest.raises(NearnetError):
                read_tensors(path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    stamp = json.dumps({"format": container.FORMAT_VERSION + 1})
    safetensors.numpy.save_file(SMALL, tmp_path / "file", {"nearnet": stamp})
    with pytest.raises(NearnetError, match="upgrade nearnet"):
        read_tensors(tmp_path / "file")


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"\x80\x04N.", safetensors.numpy.save(SMALL)])
def test_other_files_are_told_apart_from_damaged_ones(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(NearnetError, match="not a nearnet model file"):
        read_tensors(tmp_path / "file")


@pytest.mark.parametrize("name", ["missing", "."])
def test_what_cannot_be_opened_is_named(tmp_path, name):
    with pytest.raises(NearnetError, match="cannot read"):
        read_tensors(tmp_path / name)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    write_tensors(tmp_path / "file", SMALL)
    monkeypatch.setattr(safetensors.numpy, "save_file", fill_the_disk)
    with pytest.raises(NearnetError, match="disk is full"):
        write_tensors(tmp_path / "file", {"other": GRID})
    [left] = tmp_path.iterdir()
    assert_same(read_tensors(left)[1], SMALL)


def test_permissions_are_those_of_any_new_file(tmp_path):
    write_tensors(tmp_path / "file", SMALL)
    (tmp_path / "plain").touch()
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=write_tensors, args=(pipe, SMALL))
    writer.start()
    assert_same(safetensors.numpy.load(pipe.read_bytes()), SMALL)
    writer.join()
    assert pipe.is_fifo()


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace a mapped file")
def test_mapped_arrays_and_their_file_leave_each_other_alone(tmp_path):
    write_tensors(path := tmp_path / "file", SMALL)
    read_tensors(path, mmap=True)[1]["rows"][:] = 0
    mapped = read_tensors(path, mmap=True)[1]
    write_tensors(path, {"other": GRID})
    assert_same(mapped, SMALL)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace an open file")
def test_a_file_that_is_replaced_while_it_is_opened_is_not_called_damaged(tmp_path, monkeypatch):
    def replace_and_open(*arguments):
        monkeypatch.undo()
        write_tensors(path, {"other": GRID})
        return container.safe_open(*arguments)

    write_tensors(path := tmp_path / "file", SMALL)
    monkeypatch.setattr(container, "safe_open", replace_and_open)
    assert_same(read_tensors(path)[1], {"other": GRID})
