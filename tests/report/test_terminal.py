from io import StringIO

import numpy as np
from rich.console import Console

from nearnet.evaluation.scores import score
from nearnet.report.terminal import scores_view


def printed(labels, target="Churn"):
    """Score three rows of each class, and one more of the last that is taken for the first."""
    codes = np.arange(len(labels)).repeat(3)
    scores = score(np.r_[codes, codes[-1]], np.eye(len(labels))[np.r_[codes, 0]], labels)
    console = Console(file=StringIO(), width=80)
    console.print(scores_view(scores, target))
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_every_figure_is_shown_under_the_users_names():
    lines = printed(["No", "Yes"])
    assert lines[0] == "Accuracy 85.7% 95% interval 48.7% to 97.4%"
    assert lines[1] == 'Baseline 57.1% always answering "Yes"'
    assert "Yes 4 100.0% 75.0% 85.7%" in lines
    assert (lines[-4], *lines[-2:]) == ("Churn No Yes", "No 3 0", "Yes 1 3")


def test_names_stay_text():
    text = "\n".join(printed(["[bold]a", ":smile:\x1b[2J"], target="[/red]"))
    assert r"[/red] [bold]a :smile:\x1b[2J" in text
    assert "\x1b" not in text


def test_columns_are_numbered_where_names_would_not_fit():
    lines = printed([f"a rather long name {letter}" for letter in "abcdef"])
    assert "Churn 1 2 3 4 5 6" in lines
    assert lines[-1] == "6 a rather long name f 1 0 0 0 0 3"


def test_many_classes_fit_on_a_screen_or_two():
    lines = printed([f"class{code}" for code in range(500)])
    assert len(lines) < 60
    assert lines[-1] == "class499 class0 1"
