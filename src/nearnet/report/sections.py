"""The parts of the page, each with a sentence on how to read it."""

from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from nearnet.auto.assessment import Evaluation
from nearnet.evaluation import plots
from nearnet.evaluation.decisions import calibration
from nearnet.evaluation.scores import probability_of
from nearnet.report import listings
from nearnet.report.grid import Grid, confusion_grid
from nearnet.report.listings import Listing

if TYPE_CHECKING:
    from nearnet.auto.training import TrainingResult
    from nearnet.tables.schema.schema import Schema
    from nearnet.tabular.state import TableState

MOST_CLASSES_IN_ORDER = 26
MOST_CLASSES_MIXED_UP_AT_A_GLANCE = 6


class Section(NamedTuple):
    title: str
    note: str
    listing: Listing | None = None
    grid: Grid | None = None
    picture: str = ""


def class_sections(evaluation: Evaluation) -> Iterator[Section]:
    scores, target = evaluation.scores, evaluation.target
    many = len(scores.per_class) > MOST_CLASSES_IN_ORDER
    yield Section(
        "Each class",
        "Precision is how often a prediction of the class is right. Recall is how much of the "
        "class is found. F1 balances the two." + " The weakest classes come first." * many,
        listings.class_figures(scores.weakest_first() if many else scores.per_class, target),
    )
    grid = confusion_grid(scores)
    yield Section(
        "Confusion matrix",
        "The true class runs down and the predicted class across. Blue is right and orange is "
        "wrong; a darker cell holds more of its class."
        + " Point at a cell for its count."
        * (not grid.is_table),
        grid=grid,
    )
    mix_ups = listings.mix_ups(scores, target)
    if mix_ups.rows and len(scores.per_class) > MOST_CLASSES_MIXED_UP_AT_A_GLANCE:
        yield Section("Commonest confusions", "The largest of the orange cells.", mix_ups)


def calibration_section(evaluation: Evaluation, fitted: "TableState | None") -> Section:
    probabilities, truth = evaluation.probabilities, evaluation.truth
    if probabilities.shape[1] == 2:
        code = 1 if fitted is None or fitted.task.positive is None else fitted.task.positive
        chances, happened = probabilities[:, code], truth == code
        subject = f'the chance that the model gave to "{evaluation.labels[code]}"'
    else:
        chances = probability_of(evaluation.predicted, probabilities)
        happened, subject = evaluation.predicted == truth, "the model's confidence in its answer"
    is_weighted = fitted is not None and len(fitted.ensemble.blend.calibration.output_weights) > 0
    return Section(
        "Calibration",
        f"Rows are grouped by {subject}; a larger dot holds more rows. On the dashed line the "
        "chances can be taken at face value. Under it they are too high."
        + " Class weights tilt this model's chances on purpose."
        * is_weighted,
        picture=_embedded(plots.calibration_curve(*calibration(chances, happened))),
    )


def row_sections(
    evaluation: Evaluation, training: "TrainingResult | None", id_column: str | None
) -> Iterator[Section]:
    heading = id_column or "Row"
    numbering = "" if id_column else " Rows count from 1, without the header."
    mistakes = listings.confident_mistakes(evaluation, heading)
    yield Section(
        "Most confident mistakes",
        f"Scored rows that the model got wrong although it was sure.{numbering}"
        if mistakes.rows
        else "The model got every scored row right.",
        mistakes if mistakes.rows else None,
    )
    if training and training.suspects:
        yield Section(
            "Labels to check",
            "Training rows whose label is most at odds with what the other rows suggest. Some may "
            f"be mislabelled, and some only unusual.{numbering}",
            listings.suspect_labels(training.suspects, evaluation.target, heading),
        )


def column_sections(evaluation: Evaluation, schema: "Schema") -> Iterator[Section]:
    if evaluation.importance:
        yield Section(
            "What the model relies on",
            "How much worse it does when one column is shuffled, give or take a standard error. "
            "Columns that repeat each other can each look unimportant, and reliance is not cause.",
            listings.column_importance(evaluation.importance),
        )
    yield Section("Columns used", "As read in training.", listings.columns_used(schema))
    if schema.left_out:
        yield Section(
            "Columns left out",
            "The model learned nothing from these. Training with --keep uses one anyway.",
            listings.columns_left_out(schema),
        )


def tuning_sections(fitted: "TableState") -> Iterator[Section]:
    tuning, neighbours = fitted.tuning, fitted.neighbours
    if neighbours and len(tuning.k):
        accuracies = {"leave-one-out": tuning.k_score}
        yield Section(
            "Accuracy against k",
            "The neighbours alone, with each training row left out in turn. k is chosen for the "
            "quality of the probabilities, so it need not be at the peak.",
            picture=_embedded(
                plots.accuracy_against_k(tuning.k, accuracies, neighbours.k, mark="chosen k")
            ),
        )
    if len(tuning.epochs):
        losses = {"training": tuning.training_loss, "validation": tuning.validation_loss}
        accuracies = {"validation": tuning.validation_score}
        yield Section(
            "Learning curves",
            "The networks alone, as they trained. Each sets some rows aside for validation, and "
            "keeps the weights that did best on them, so a curve that worsens late does no harm. "
            "The training loss is against softened labels, and never nears 0.",
            picture=_embedded(plots.learning_curves(tuning.epochs, losses, accuracies)),
        )


def _embedded(figure: Figure) -> str:
    picture = BytesIO()
    # With no date and no random names, equal results give equal pages.
    with rc_context({"svg.hashsalt": "nearnet"}):
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(picture.getvalue()).decode()}"
