"""`nearnet evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nearnet.base.errors import notice
from nearnet.base.progress import show_progress
from nearnet.cli import options as shared
from nearnet.cli.files import check_outputs, load_model
from nearnet.cli.messages import say, show, show_json
from nearnet.tables.phrases import counted, quoted


def evaluate(
    model: shared.ModelFile,
    data: shared.Table,
    *,
    target: shared.Target = None,
    report: shared.Report = None,
    overwrite: shared.Overwrite = False,
    weight: Annotated[
        str | None, Option(metavar="COLUMN", help="How much each row counts.")
    ] = None,
    coverage: Annotated[
        float | None, Option(metavar="P", help="Check the intervals made for this share (0.9).")
    ] = None,
    rename: shared.Rename = None,
    json: shared.Json = False,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    positive: shared.Positive = None,
    threshold: shared.Threshold = None,
    reading: shared.FileOptions,
) -> None:
    """Score a saved model on a file whose target is known.

    \b
    Examples:
      nearnet evaluate churn.nearnet last_month.csv --report last_month.html
      nearnet evaluate fraud.nearnet audited.csv --threshold 0.2 --json
    """
    check_outputs([(report, "report")], [model, data], overwrite)

    from nearnet.auto import assessment
    from nearnet.report.terminal import scores_view
    from nearnet.tables.io.reading import source_name

    loaded = load_model(model, jobs, positive, threshold)
    with shared.connected(scheduler) as workers, show_progress():
        result = assessment.evaluate(
            loaded,
            data,
            target,
            study=bool(report),
            weight=weight,
            coverage=coverage,
            rename=shared.renamings(rename),
            options=reading.options(),
            date_order=reading.date_order,
            workers=workers,
        )
    rows = result.scores.rows
    if result.seen:
        say(
            "warning",
            f"the model has seen {result.seen:,} of these {counted(rows, 'row')} in training, "
            "and only new rows give a score to rely on",
        )
    # Files come first, since the reader of a pipe may close it early.
    if report:
        from nearnet.report.page import write_report

        write_report(report, result, source=Path(source_name(data)).name)
        notice(f"wrote the report to {report}")
    if json:
        task = "classification" if result.labels else "regression"
        about = {"rows": rows, "task": task, "target": result.target, "seen": result.seen}
        show_json(about | {"classes": getattr(loaded, "classes_", None)} | result.scores.as_dict())
    else:
        heading = f"Predicting {quoted(result.target)} in {counted(rows, 'row')}"
        show(heading, "", scores_view(result.scores, result.target))
