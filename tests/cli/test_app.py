import subprocess
import sys

import pytest

import nearnet
from nearnet.auto import sources
from nearnet.base.errors import with_options

COMMANDS = ["train", "predict", "evaluate", "sweep", "export"]


@pytest.mark.parametrize("command", [[], *([one] for one in COMMANDS)])
def test_help_shows_examples(run, command):
    assert "Examples:" in run(*command, "--help").out


def test_help_imports_nothing_heavy():
    script = "import sys, nearnet.cli; nearnet.cli.main(['train', '-h']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not {b"numpy", b"polars", b"numba", b"sklearn"} & set(done.stdout.split())


def test_version(run):
    assert run("--version").out == f"nearnet {nearnet.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["trian"], "trian"),
        (["train"], "DATA"),
        (["train", "a.csv", "--k", "0"], "--k"),
        (["train", "a.csv", "--model", "tree"], "knn"),
        (["train", "a.csv", "--class-weight", "heavy"], "balanced"),
    ],
)
def test_wrong_usage_is_one_line(fail, arguments, word):
    assert word in fail(*arguments, status=2)


def test_a_missing_or_wrong_file_is_named(fail, model, data):
    assert "absent.csv: No such file" in fail("train", "absent.csv")
    assert "absent.nearnet" in fail("predict", "absent.nearnet", data)
    assert str(data) in fail("predict", data, model)


def test_a_fault_of_ours_is_one_line_unless_the_traceback_is_asked_for(run, monkeypatch, data):
    monkeypatch.setattr(sources, "read_cells", lambda *_: {}["key"])
    assert run("sweep", data, status=1).err.startswith("error: unexpected KeyError")
    monkeypatch.setenv("NEARNET_TRACEBACK", "1")
    with pytest.raises(KeyError):
        run("sweep", data)


def test_answering_needs_no_scikit_learn(model, new):
    script = "import sys, nearnet.cli as c; [c.main([one, *sys.argv[1:]]) for one in {}]; {}"
    script = script.format(["predict", "evaluate"], "print(*sys.modules)")
    done = subprocess.run([sys.executable, "-c", script, model, new], capture_output=True)
    assert {b"Accuracy", b"nearnet.tabular.predictor"} <= set(done.stdout.split())
    assert b"sklearn" not in done.stdout.split()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a device that is always full")
@pytest.mark.parametrize(("redirect", "cause"), [(">&-", "is closed"), (">/dev/full", "is full")])
def test_standard_output_that_cannot_be_written_gives_one_line(redirect, cause):
    command = ["sh", "-c", f'"$0" -m nearnet --version {redirect}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, line.startswith("error: "), cause in line) == (1, True, True)


def test_the_option_that_turns_grouping_off_is_advised_by_its_name():
    assert with_options("`find_groups=False`") == "--no-group"
