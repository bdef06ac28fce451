"""Is the model any good?"""

from collections.abc import Iterator

from nearnet.auto.assessment import Evaluation
from nearnet.evaluation.decisions import calibration
from nearnet.evaluation.scores import Scores, probability_of
from nearnet.report import charts, listings
from nearnet.report.grid import confusion_grid
from nearnet.report.sections.section import Section, Subject

MOST_CLASSES_IN_ORDER = 26
MOST_CLASSES_IN_SMALL_MATRIX = 6


def sections(subject: Subject) -> Iterator[Section]:
    evaluation, training = subject.evaluation, subject.training
    if training and training.other_scores:
        yield Section(
            "Other trials",
            "Where these differ from the figures above, go by the trial most like your real use.",
            listings.other_scores(training.other_scores),
        )
    if isinstance(scores := evaluation.scores, Scores):
        yield from _classes(scores, evaluation.target)
        yield _calibration(evaluation, scores)
    else:
        yield Section(
            "Predicted against true values, and residuals",
            "Each dot is a scored row; on the dashed line it would be exactly right. A residual "
            "is the true value less the prediction. Where the mean residual leaves 0 the model is "
            "biased, and where the dots fan out it is less sure.",
            chart=charts.predicted_and_residuals(evaluation.truth, evaluation.predicted),
        )


def _classes(scores: Scores, target: str) -> Iterator[Section]:
    many = len(scores.per_class) > MOST_CLASSES_IN_ORDER
    yield Section(
        "Each class",
        "Precision is how often a prediction of the class is right. Recall is how much of the "
        "class is found. F1 balances the two." + " The weakest classes come first." * many,
        listings.class_figures(scores.weakest_first() if many else scores.per_class, target),
    )
    grid = confusion_grid(scores)
    note = (
        "The true class runs down and the predicted class across. Blue is right and orange is "
        "wrong; a darker cell holds more of its class."
    )
    hint = "" if grid.is_table else " Point at a cell for its count."
    yield Section("Confusion matrix", note + hint, grid=grid)
    mix_ups = listings.mix_ups(scores, target)
    if mix_ups.rows and len(scores.per_class) > MOST_CLASSES_IN_SMALL_MATRIX:
        yield Section("Commonest confusions", "The largest of the orange cells.", mix_ups)


def _calibration(evaluation: Evaluation, scores: Scores) -> Section:
    probabilities, truth = evaluation.probabilities, evaluation.truth
    if scores.positive is not None:
        code = evaluation.labels.index(scores.positive)
        stated, happened = probabilities[:, code], truth == code
        grouping = f'the probability that the model gave to "{scores.positive}"'
    else:
        stated = probability_of(evaluation.predicted, probabilities)
        happened, grouping = evaluation.predicted == truth, "the model's confidence in its answer"
    return Section(
        "Calibration",
        f"Rows are grouped by {grouping}; a larger dot holds more rows. On the dashed line the "
        "probabilities can be taken at face value. Under it they are too high.",
        chart=charts.calibration_curve(*calibration(stated, happened)),
    )
