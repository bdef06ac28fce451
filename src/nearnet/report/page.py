"""The report: one HTML file, with no scripts and nothing to fetch."""

from collections.abc import Iterator
from os import PathLike
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nearnet import __version__
from nearnet.auto.adapter import adapt
from nearnet.auto.assessment import Evaluation
from nearnet.base.files import replacing
from nearnet.report import listings, sections
from nearnet.report.sections import Section
from nearnet.report.summary import cautions, overall_figures
from nearnet.report.wording import percent, visible
from nearnet.tables.phrases import counted

if TYPE_CHECKING:
    from nearnet.auto.training import TrainingResult

_TEMPLATES = Environment(
    loader=PackageLoader("nearnet.report", ""),
    autoescape=True,
    finalize=lambda value: value if isinstance(value, Markup) else visible(value),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    path: str | PathLike[str], result: "TrainingResult | Evaluation", source: str = ""
) -> None:
    """Write the page for what `train` or `evaluate` returned. `source` names the data.

    No cell of the data is shown but labels and the identifiers that were asked for.
    """
    evaluation, training = (
        (result, None) if isinstance(result, Evaluation) else (result.evaluation, result)
    )
    page = _TEMPLATES.get_template("page.html").render(
        target=evaluation.target,
        facts=_facts(evaluation, training, source),
        warnings=list(_warnings(evaluation)),
        figures=overall_figures(evaluation.scores),
        sections=list(_sections(evaluation, training)),
        version=__version__,
    )
    with replacing(path) as scratch:
        scratch.write_text(page.strip(), encoding="utf-8", errors="replace")


def _facts(
    evaluation: Evaluation, training: "TrainingResult | None", source: str
) -> dict[str, str]:
    model = training.model if training else evaluation.model
    rows = counted(training.rows if training else evaluation.scores.rows, "labelled row")
    columns = counted(len(adapt(model).schema.columns), "column")
    facts = {
        "Data": f"{source}{': ' * bool(source)}{rows}, {columns}, {len(model.classes_):,} classes",
        "Model": adapt(model).describe(),
    }
    if adapt(model).state and model.fitted_.task.threshold is not None:
        label, chance = (
            model.classes_[model.fitted_.task.positive],
            percent(model.fitted_.task.threshold),
        )
        facts["Threshold"] = f'answers "{label}" from a chance of {chance} up'
    if training:
        scored = counted(evaluation.scores.rows, "row")
        facts["Scored on"] = f"{scored} unseen in training: {training.method}"
    return facts


def _warnings(evaluation: Evaluation) -> Iterator[str]:
    scores = evaluation.scores
    if evaluation.seen:
        yield (
            f"The model has seen {evaluation.seen:,} of these {counted(scores.rows, 'row')} in "
            "training, which flatters the score."
        )
    yield from cautions(scores)


def _sections(evaluation: Evaluation, training: "TrainingResult | None") -> Iterator[Section]:
    model = training.model if training else evaluation.model
    fitted = adapt(model).state
    if training and training.other_scores:
        yield Section(
            "Other trials",
            "Where these differ from the figures above, go by the trial most like your real use.",
            listings.other_scores(training.other_scores),
        )
    yield from sections.class_sections(evaluation)
    yield sections.calibration_section(evaluation, fitted)
    id_column = fitted.id_column if training and fitted else evaluation.id_column
    yield from sections.row_sections(evaluation, training, id_column)
    yield from sections.column_sections(evaluation, adapt(model).schema)
    if fitted:
        yield from sections.tuning_sections(fitted)
