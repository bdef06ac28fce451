import shutil
from pathlib import Path

import pytest


@pytest.fixture
def folder(run, tmp_path, model, data, new):
    """Copies of the inputs, and a function that returns what each file now holds."""
    for source, name in ((model, "m.nearnet"), (data, "d.csv"), (new, "n.csv")):
        shutil.copy(source, name)
    Path("link.csv").symlink_to("d.csv")
    Path("twin.csv").hardlink_to("d.csv")
    Path("old.csv").write_text("last month's answers")
    Path("cut.csv").write_text(new.read_text()[:-20])
    return lambda: {path.name: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "train d.csv -o d.csv",
        "train d.csv --report ./d.csv",
        "train d.csv --test n.csv -o n.csv",
        "train d.csv -o link.csv",
        "train d.csv -o twin.csv",
        "predict m.nearnet d.csv -o m.nearnet",
        "predict m.nearnet link.csv -o d.csv",
        "evaluate m.nearnet d.csv --report m.nearnet",
        "evaluate m.nearnet d.csv --report d.csv",
        "sweep d.csv --test n.csv --plot n.csv",
        "export m.nearnet -o m.nearnet",
    ],
)
def test_no_command_overwrites_an_input(fail, folder, command):
    before = folder()
    assert "is an input" in fail(*command.split())
    assert folder() == before


@pytest.mark.parametrize(
    "command",
    [
        "train cut.csv -t Churn -o m.nearnet --report old.csv",
        "train d.csv -t spend --task classification -o m.nearnet",
        "train d.csv -t Churn -o same.nearnet --report same.nearnet",
        "train d.csv -t Churn -o m.nearnet --report absent/report.html",
        "train d.csv -t Churn -o n.csv",
        "train d.csv -t Churn --report n.csv",
        "predict m.nearnet cut.csv -o old.csv",
        "evaluate m.nearnet cut.csv --report old.csv",
        "sweep d.csv -t Churn --plot old.csv",
        "export m.nearnet -o old.csv",
    ],
)
def test_a_failed_run_changes_no_file(fail, folder, command):
    before = folder()
    fail(*command.split())
    assert folder() == before


def test_a_model_that_is_not_named_replaces_none(run, data):
    Path("customers.nearnet").write_text("an earlier model")
    result = run("train", data, "-t", "Churn", "--model", "knn", "--json")
    assert result.json["model_file"] == "customers-2.nearnet"
    assert Path("customers.nearnet").read_text() == "an earlier model"
