import pytest

from nearnet import load, save


@pytest.fixture
def reopened(tmp_path):
    def reopen(model, mmap=False):
        save(model, tmp_path / "model.nearnet")
        return load(tmp_path / "model.nearnet", mmap=mmap)

    return reopen
