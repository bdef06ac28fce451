import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nearnet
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


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1]])
def test_a_damaged_file_is_compiled_again_and_replaced(folder, damage):
    assert [run_anew(), run_anew()] == [False, True]
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [run_anew(), run_anew()] == [False, True]


def test_a_folder_that_cannot_be_written_only_means_compiling(folder):
    folder.write_text("a file, where the folder should be")
    assert [run_anew(), run_anew()] == [False, False]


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
