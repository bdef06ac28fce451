import os
import shutil
from pathlib import Path

import polars as pl
import pytest

from nearnet.cli.own_files import is_own

KINDS = {"": "model", ".html": "report", ".png": "plot", ".onnx": "graph"}


@pytest.fixture
def folder(run, tmp_path, model, data, new):
    """Copies of the inputs, and a function that returns what each file now holds."""
    for source, name in ((model, "m.nearnet"), (data, "d.csv"), (new, "n.csv")):
        shutil.copy(source, name)
    # On Windows only administrators may make symbolic links.
    (os.link if os.name == "nt" else os.symlink)("d.csv", "link.csv")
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


WRITERS = [
    *(
        f"predict m.nearnet n.csv -o out.{end}"
        for end in ("csv", "tsv.gz", "jsonl", "parquet", "xlsx")
    ),
    "train d.csv -t Churn --model knn -o out",
    "train d.csv -t Churn --model knn --predictions out.csv",
    "evaluate m.nearnet n.csv --report out.html",
    "sweep d.csv -t Churn --plot out.png",
    "export m.nearnet --include-rows -o out.onnx",
]


@pytest.mark.parametrize("command", WRITERS)
def test_only_what_nearnet_wrote_is_replaced_unasked(run, fail, folder, command):
    words = command.split()
    (output := Path(words[-1])).write_text("prediction,mine\n1,2\n")
    assert "--overwrite" in fail(*words)
    assert output.read_text() == "prediction,mine\n1,2\n"
    run(*words, "--overwrite")
    assert is_own(output, KINDS.get(output.suffix, "answers"))
    output.chmod(0o444)
    assert "read-only" in fail(*words, "--overwrite")


def test_answers_that_the_user_has_added_to_are_theirs(run, fail, folder):
    command = "predict", "m.nearnet", "n.csv", "-o"
    for name in ("out.csv", "out.csv", "out.xlsx", "out.xlsx"):
        run(*command, name)
    table = pl.read_csv("out.csv")
    table.with_columns(called=True).write_csv("out.csv")
    table.write_excel("out.xlsx", worksheet="Predictions")
    for name in ("out.csv", "out.xlsx"):
        assert "--overwrite" in fail(*command, name)


def test_training_from_a_file_removes_the_shards_of_the_model_that_it_replaces(run, data):
    Path("table").mkdir()
    pl.read_csv(data).write_parquet("table/a.parquet")
    for source, has_shards in (("table", True), (data, False)):
        run("train", source, "-t", "Churn", "--model", "knn", "-o", "m.nearnet")
        assert Path("m.nearnet.shards").exists() == has_shards
