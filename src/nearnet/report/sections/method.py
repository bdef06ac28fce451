"""How was the model made?"""

from collections.abc import Iterator

from nearnet.evaluation import plots
from nearnet.evaluation.scores import Scores
from nearnet.report import listings
from nearnet.report.sections.section import Section, Subject
from nearnet.tabular.state import TableState


def sections(subject: Subject) -> Iterator[Section]:
    schema = subject.model.schema
    yield Section("Columns used", "As read in training.", listings.columns_used(schema))
    if schema.left_out:
        yield Section(
            "Columns left out",
            "The model learned nothing from these. Training with --keep uses one anyway.",
            listings.columns_left_out(schema),
        )
    if state := subject.model.state:
        yield from _tuning(state, has_classes=isinstance(subject.evaluation.scores, Scores))


def _tuning(state: TableState, has_classes: bool) -> Iterator[Section]:
    tuning, measure = state.tuning, "accuracy" if has_classes else "R²"
    if state.neighbours and len(tuning.k):
        curves = {"leave-one-out": tuning.k_score}
        yield Section(
            f"{measure.capitalize()} against k",
            "The neighbours alone, with each training row left out in turn. k is chosen for the "
            "least squared error, so it need not be at the peak.",
            chart=plots.against_k(measure, tuning.k, curves, state.neighbours.k, mark="chosen k"),
        )
    if len(tuning.epochs):
        losses = {"training": tuning.training_loss, "validation": tuning.validation_loss}
        scores = {"validation": tuning.validation_score}
        yield Section(
            "Learning curves",
            "The networks alone, as they trained. Each sets some rows aside for validation, and "
            "keeps the weights that did best on them, so a curve that worsens late does no harm."
            + " The training loss is against smoothed labels, and never nears 0."
            * has_classes,
            chart=plots.learning_curves(tuning.epochs, losses, scores, score=measure),
        )
