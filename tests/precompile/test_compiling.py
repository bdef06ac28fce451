"""Compiling everything takes a minute, so the benchmark `first_run` checks that none is missed."""

from functools import partial

import pytest

from nearnet.cli import main
from nearnet.precompile import compiling, workloads


def test_other_processes_compile_what_the_workloads_call():
    job = partial(workloads._sparse_search, "cosine")
    assert any("brute.sparse" in name for name in compiling.compile_kernels(1, [job]))


@pytest.mark.parametrize("is_writable", [True, False])
def test_the_command_names_the_cache(tmp_path, monkeypatch, capsys, is_writable):
    monkeypatch.setenv("NEARNET_CACHE_DIR", str(folder := tmp_path / "kernels"))
    monkeypatch.setattr(compiling, "workloads", list)
    if not is_writable:
        folder.touch()
    assert main(["compile"]) == (not is_writable)
    said = "".join(capsys.readouterr().err.split())
    assert f"{'kernelsareready' if is_writable else 'cannotwritethekernels'}in{folder}" in said
