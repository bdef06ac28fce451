"""The report: one HTML file, with no scripts and nothing to fetch."""

from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from os import PathLike
from typing import TYPE_CHECKING
from warnings import catch_warnings, filterwarnings

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from nearnet import __version__
from nearnet.auto.assessment import Evaluation
from nearnet.base.files import replacing
from nearnet.evaluation.scores import Scores
from nearnet.report.sections import decisions, method, mistakes, quality, reliance
from nearnet.report.sections.section import Section, Subject
from nearnet.report.summary import cautions, overall_figures
from nearnet.report.wording import percent, visible
from nearnet.tables.phrases import counted

if TYPE_CHECKING:
    from nearnet.auto.training import TrainingResult

QUESTIONS = {
    "Is it any good?": quality.sections,
    "What does it rely on?": reliance.sections,
    "Where to cut?": decisions.sections,
    "What went wrong?": mistakes.sections,
    "How was it made?": method.sections,
}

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
    """Write the page for what `train` or `evaluate` returned. `source` names the data."""
    if isinstance(result, Evaluation):
        subject = Subject(result, None)
    else:
        subject = Subject(result.evaluation, result)
    parts = {question: list(sections(subject)) for question, sections in QUESTIONS.items()}
    page = _TEMPLATES.get_template("page.html").render(
        target=subject.evaluation.target,
        facts=_facts(subject, source, [section for part in parts.values() for section in part]),
        warnings=list(_warnings(subject.evaluation)),
        figures=overall_figures(subject.evaluation.scores),
        parts={question: part for question, part in parts.items() if part},
        embedded=_embedded,
        version=__version__,
    )
    with replacing(path) as scratch:
        scratch.write_text(page.strip(), encoding="utf-8", errors="replace")


def _facts(subject: Subject, source: str, sections: list[Section]) -> dict[str, str]:
    model, training, scores = subject.model, subject.training, subject.evaluation.scores
    sizes = [
        counted(training.rows if training else scores.rows, "labelled row"),
        counted(len(model.schema.columns), "column"),
    ]
    facts = {"Data": "", "Model": model.describe()}
    if isinstance(scores, Scores) and model.classes is not None:
        sizes.append(f"{len(model.classes):,} classes")
        if scores.threshold not in (None, 0.5):
            least = percent(scores.threshold)
            facts["Threshold"] = f'answers "{scores.positive}" from a probability of {least} up'
    facts["Data"] = f"{source}{': ' * bool(source)}{', '.join(sizes)}"
    if training:
        facts["Scored on"] = f"{counted(scores.rows, 'row')} unseen in training: {training.method}"
    listings = [one.listing for one in sections if one.listing]
    if rows := sum(len(one.rows) for one in listings if mistakes.REASONS_HEADING in one.headings):
        facts["This page"] = (
            f"holds cells of {counted(rows, 'row')}, so share it only as you would the data"
        )
    return facts


def _warnings(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.seen:
        rows = counted(evaluation.scores.rows, "row")
        yield f"The model has seen {evaluation.seen:,} of these {rows} in training."
    yield from cautions(evaluation.scores)


def _embedded(figure: Figure) -> str:
    picture = BytesIO()
    # With no date and no random names, equal results give equal pages. Text is left to the
    # browser, which has letters that matplotlib's font lacks.
    with rc_context({"svg.hashsalt": "nearnet", "svg.fonttype": "none"}), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(picture.getvalue()).decode()}"
