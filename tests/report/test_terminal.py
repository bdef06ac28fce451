from io import StringIO

import numpy as np
from rich.console import Console

from nearnet.evaluation.regression import score_regression
from nearnet.evaluation.scores import score
from nearnet.report.terminal import scores_view


def printed(labels, target="Churn"):
    """Score three rows of each class, and one more of the last that is taken for the first."""
    codes = np.arange(len(labels)).repeat(3)
    scores = score(np.r_[codes, codes[-1]], np.eye(len(labels))[np.r_[codes, 0]], labels)
    return shown(scores, target)


def shown(scores, target="Churn"):
    console = Console(file=StringIO(), width=80)
    console.print(scores_view(scores, target))
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_every_figure_is_shown_under_the_users_names():
    lines = printed(["No", "Yes"])
    assert lines[0] == 'On accuracy, this is not clearly better than always answering "Yes".'
    assert lines[2] == "Accuracy 85.7% 95% interval 48.7% to 97.4%"
    assert lines[3] == 'Baseline 57.1% always answering "Yes"'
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


def rare_class():
    random = np.random.default_rng(0)
    chances = random.beta(1, 8, 2000).clip(max=0.45)
    return (random.random(2000) < chances).astype(int), np.c_[1 - chances, chances], ["No", "Yes"]


def test_a_rare_class_that_is_never_predicted_leads_with_advice_that_works():
    truth, probabilities, labels = rare_class()
    text = " ".join(shown(score(truth, probabilities, labels)))
    assert text.index('"Yes" is never predicted') < text.index("Accuracy")
    threshold = float(text.split("--threshold ")[1].split(",")[0])
    followed = score(truth, probabilities, labels, predicted=probabilities[:, 1] >= threshold)
    assert f"finds {followed.per_class[1].recall:.1%}" in text
    assert "Try" not in " ".join(shown(followed))


def test_class_weights_lead_with_the_cost():
    truth, probabilities, labels = rare_class()
    weights = np.array([1, 9])
    predicted = (probabilities * weights).argmax(axis=1)
    lines = shown(score(truth, probabilities, labels, predicted=predicted, class_weights=weights))
    cost = f"{np.mean(weights[truth] * (truth != predicted)):.4g}"
    assert lines[0].startswith(f"Cost per row {cost} ")
    assert [line.split()[-1] for line in lines if line.startswith("0.1 *")] == [cost]


def test_numbers_are_shown_beside_always_answering_the_mean():
    truth = np.arange(100) * 1000.0
    bounds = np.c_[truth + 400, truth + 600]
    lines = shown(score_regression(truth, truth + 500, bounds=bounds, coverage=0.9))
    assert lines[0].startswith("The intervals are too narrow")
    assert "RMSE 500 95% interval 500 to 500" in lines
    assert any(line.startswith("Baseline RMSE 28,866 always answering the mean") for line in lines)
