import json
from pathlib import Path

import numpy as np
import pytest

import nearnet
from nearnet import load
from nearnet.auto.assessment import evaluate
from nearnet.storage.container import FORMAT_VERSION
from tests.storage.fixtures import FILES, answers, queries


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_of_earlier_releases_give_the_answers_that_they_gave(path, reopened):
    for model in (load(path), reopened(load(path), mmap=True)):
        found = answers(model, path.stem)
        for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
            if name in ("labels", "rows"):
                assert found[name].tolist() == expected
            else:
                np.testing.assert_allclose(found[name], expected, atol=1e-5)


def test_the_present_format_has_a_file_of_each_estimator():
    present = [load(path) for path in FILES if path.parent.name == f"format-{FORMAT_VERSION}"]
    estimators = {name for name in nearnet.__all__ if name[0].isupper() and "Nearnet" not in name}
    assert {type(model).__name__ for model in present} == {*estimators, "Model", "Pipeline"}


def test_a_table_still_knows_its_training_rows_and_their_names():
    model = load(Path(__file__).parent / "format-1" / "table.nearnet")
    assert evaluate(model, queries("table")).seen == 4
    assert model.explain(queries("table")[:1], 1).rows.item() == "T-036"
