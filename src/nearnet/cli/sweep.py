"""`nearnet sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import BadParameter, Option

from nearnet.base.errors import notice
from nearnet.base.progress import show_progress
from nearnet.cli import options as shared
from nearnet.cli.files import check_outputs
from nearnet.cli.messages import show, show_json
from nearnet.report.wording import percent
from nearnet.tables.phrases import amount, counted, quoted

if TYPE_CHECKING:
    from nearnet.neighbors.sweep import Curve


def sweep(
    data: shared.Table,
    *,
    target: shared.Target = None,
    task: shared.Task = None,
    plot: Annotated[Path | None, Option(metavar="PNG", help="Also draw the curve.")] = None,
    test: Annotated[Path | None, Option(metavar="DATA", help="Also score on this file.")] = None,
    max_k: Annotated[int, Option(metavar="N", min=1, help="Try k from 1 up to this.")] = 50,
    metric: Annotated[
        str, Option(metavar="NAME", help="Such as manhattan or cosine.")
    ] = "euclidean",
    weights: Annotated[
        Literal["uniform", "distance"],
        Option(metavar="uniform|distance", help="Whether nearer rows count for more."),
    ] = "uniform",
    no_group: shared.NoGroup = False,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    scratch: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For the shards of a folder's rows; by default, here."),
    ] = None,
    columns: shared.ColumnOptions,
    reading: shared.FileOptions,
) -> None:
    """Show how the accuracy, or the error, of nearest neighbours depends on k.

    \b
    Examples:
      nearnet sweep iris.csv --target species --plot k.png
      nearnet sweep train.csv -t label --test test.csv --max-k 120 --json
    """
    check_outputs([(plot, "plot")], [data, test], overwrite)

    if scratch and scheduler is None and not data.is_dir():
        raise BadParameter("it serves only a folder, or --scheduler", param_hint="--scratch")

    from nearnet.auto.sources import open_labelled
    from nearnet.auto.sweeping import sweep_table

    with shared.connected(scheduler) as workers, show_progress():
        table = open_labelled(data, target, task, reading.options(), workers, jobs)
        target = table.target
        curve, rows = sweep_table(
            table,
            test=test,
            max_k=max_k,
            columns=columns.for_schema(table.frame, target, reading)
            | {"find_groups": not no_group},
            scratch=scratch or ".",
            workers=workers,
            metric=metric,
            weights=weights,
            n_jobs=jobs,
        )
    if json:
        figures = ("k", "train", "leave_one_out", "test", "best_k", "measure")
        show_json(
            {"rows": rows, "target": target, "task": table.task}
            | {one: getattr(curve, one) for one in figures}
        )
    else:
        show(f"Predicting {quoted(target)} in {counted(rows, 'row')}, on standardised columns", "")
        _show(curve)
    if plot:
        curve.plot(plot)
        notice(f"drew the curve in {plot}")


def _show(curve: "Curve") -> None:
    from nearnet.report.terminal import plain_table

    series = {"Training": curve.train, "Leave-one-out": curve.leave_one_out, "Test": curve.test}
    shown = {name: values for name, values in series.items() if values is not None}
    text, measure = (percent, "accuracy") if curve.measure == "accuracy" else (amount, "RMSE")
    step = max(1, len(curve.k) // 50) * 5
    rows = [
        [
            str(k),
            *(text(values[place]) for values in shown.values()),
            "best" * int(k == curve.best_k),
        ]
        for place, k in enumerate(curve.k)
        if k <= 10 or k % step == 0 or k in (curve.best_k, curve.k[-1])
    ]
    best = text(curve.leave_one_out[curve.k == curve.best_k][0])
    show(
        plain_table(["k", *shown, ""], rows, names=0),
        "",
        f"The best k is {curve.best_k}, with {measure} {best} when each row is left out in turn.",
    )
