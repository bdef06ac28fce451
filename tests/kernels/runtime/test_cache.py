import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import nearnet
from nearnet.kernels.runtime import cache
from nearnet.kernels.runtime.jit import kernel

SOURCE = """
from nearnet.kernels.runtime.jit import kernel

@kernel
def scale(x):
    return {factor} * x
"""


def double(x):
    return 2 * x


def run_anew():
    """Call a fresh dispatcher, as a new process would, and say whether it came from the disk."""
    compiled = kernel(double)
    assert compiled(np.int8(21)) == 42
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARNET_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def names_a_lost_class(data):
    return hashlib.sha256(content := b"cnearnet\nLost\n.").digest() + content


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1], names_a_lost_class]
)
def test_a_damaged_file_is_compiled_again_and_replaced(folder, damage):
    assert [run_anew(), run_anew()] == [False, True]
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [run_anew(), run_anew()] == [False, True]


def test_a_folder_that_cannot_be_written_only_means_compiling(folder):
    folder.write_text("a file, where the folder should be")
    assert [run_anew(), run_anew()] == [False, False]


def test_a_folder_that_cannot_be_changed_is_still_read(folder, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    run_anew()
    os.utime(*folder.iterdir(), (0, 0))
    monkeypatch.setattr(os, "utime", refuse)
    assert run_anew()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_other_users_can_read_an_entry_but_not_write_it(folder):
    run_anew()
    assert [path.stat().st_mode & 0o777 for path in folder.iterdir()] == [0o644]


def test_the_name_of_the_processor_is_no_part_of_the_key(folder, monkeypatch):
    run_anew()
    monkeypatch.setattr("numba.config.CPU_NAME", "another")
    assert run_anew()
    monkeypatch.setattr(cache, "LLVM_FEATURES", "+another")
    assert not run_anew()


def test_only_entries_that_nobody_uses_are_pruned(folder, monkeypatch):
    def entry(letter, days, start="nearnet.kernel"):
        (path := folder / f"{start}-{letter * 32}").touch()
        os.utime(path, (then := time.time() - days * 24 * 3600, then))
        return path

    folder.mkdir()
    paths = [entry("a", 2), entry("b", 29), entry("c", 31), entry("d", 99, "photo")]
    run_anew()
    assert [path.exists() for path in paths] == [True, True, False, True]
    monkeypatch.setattr(cache, "_MAX_ENTRIES", 1)
    cache._prune.__wrapped__(folder)
    assert [path.exists() for path in paths] == [True, False, False, True]


def test_using_an_entry_makes_it_young_again(folder):
    run_anew()
    os.utime(path := next(folder.iterdir()), (0, 0))
    assert run_anew()
    assert time.time() - path.stat().st_mtime < 3600


def test_the_kernels_of_one_factory_are_told_apart(folder):
    def scaling(factor):
        return kernel(lambda x: factor * x)

    assert [scaling(factor)(7) for factor in (2, 3, 2)] == [14, 21, 14]


def test_an_edit_to_any_file_that_a_kernel_imports_is_noticed(folder, tmp_path):
    package = shutil.copytree(Path(nearnet.__file__).parent, tmp_path / "nearnet")
    (package / "scaling.py").write_text(
        "from nearnet.kernels.simd import vectors" + SOURCE.format(factor=2)
    )

    def compiles_after_editing(name):
        with (package / name).open("a") as file:
            file.write("# edited\n")
        code = "from nearnet.scaling import scale; scale(7); print(len(scale.stats.cache_misses))"
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return int(subprocess.check_output([sys.executable, "-c", code], env=environment))

    assert compiles_after_editing("scaling.py")
    assert compiles_after_editing("kernels/simd/vector_type.py")
    assert compiles_after_editing("kernels/runtime/cpu.py")
    assert not compiles_after_editing("cli/app.py")


def test_another_llvmlite_compiles_again(folder, monkeypatch):
    run_anew()
    monkeypatch.setattr("llvmlite.__version__", "0.0.0")
    assert not run_anew()


def test_cold_processes_share_a_folder_and_an_edit_reaches_the_next(folder, tmp_path):
    def start():
        command = [sys.executable, "-Bc", "from scaling import scale; print(scale(7))"]
        return subprocess.Popen(command, cwd=tmp_path, env=os.environ, stdout=subprocess.PIPE)

    for factor, count in ((2, 2), (3, 1)):
        (tmp_path / "scaling.py").write_text(SOURCE.format(factor=factor))
        processes = [start() for _ in range(count)]
        assert [int(process.communicate()[0]) for process in processes] == [7 * factor] * count
