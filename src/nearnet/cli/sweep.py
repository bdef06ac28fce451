"""`nearnet sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from nearnet.base.errors import notice
from nearnet.base.progress import show_progress
from nearnet.cli import options as shared
from nearnet.cli.files import check_outputs
from nearnet.cli.messages import show, show_json
from nearnet.cli.scheduler import Scheduler, connected
from nearnet.report.wording import percent
from nearnet.tables.phrases import counted, quoted

if TYPE_CHECKING:
    from nearnet.neighbors.sweep import Curve


def sweep(
    data: shared.Table,
    *,
    target: shared.Target = None,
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
    json: shared.Json = False,
    seed: Annotated[int, Option(hidden=True)] = 0,
    jobs: shared.Jobs = None,
    scheduler: Scheduler = None,
    scratch: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For the shards of a folder's rows; by default, here."),
    ] = None,
    columns: shared.Columns,
    reading: shared.Reading,
) -> None:
    """Show how the accuracy of nearest neighbours depends on k.

    \b
    Examples:
      nearnet sweep iris.csv --target species --plot k.png
      nearnet sweep train.csv -t label --test test.csv --max-k 120 --json
    """
    check_outputs([plot], [data, test])

    is_sharded = scheduler is not None or data.is_dir()
    if scratch and not is_sharded:
        raise BadParameter("it serves only a folder, or --scheduler", param_hint="--scratch")
    settings: dict[str, Any] = {"max_k": max_k, "metric": metric, "weights": weights}

    with connected(scheduler) as client, show_progress():
        if is_sharded:
            from nearnet.cluster.jobs import open_table, sweep

            table = open_table(client, data, target, reading.options(), jobs)
            target, rows = table.target, int(table.sizes.sum())
            settings["columns"] = columns.for_schema(table.sample, target, reading)
            curve = sweep(client, table, test=test, scratch=scratch or ".", n_jobs=jobs, **settings)
        else:
            from nearnet.auto.sweeping import sweep_table
            from nearnet.tables.io.reading import read_cells
            from nearnet.tables.schema.targets import choose_target

            frame = read_cells(data, reading.options(expect=[target]))
            target = choose_target(frame, target)
            settings["columns"] = columns.for_schema(frame, target, reading)
            tested = read_cells(test, reading.options_like(frame)) if test else None
            curve, rows = sweep_table(frame, target, tested, n_jobs=jobs, **settings)
    if json:
        figures = ("k", "train", "leave_one_out", "test", "best_k")
        show_json({"rows": rows, "target": target} | {one: getattr(curve, one) for one in figures})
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
    step = max(1, len(curve.k) // 50) * 5
    rows = [
        [
            str(k),
            *(percent(values[place]) for values in shown.values()),
            "best" * int(k == curve.best_k),
        ]
        for place, k in enumerate(curve.k)
        if k <= 10 or k % step == 0 or k in (curve.best_k, curve.k[-1])
    ]
    best = percent(max(curve.leave_one_out))
    show(
        plain_table(["k", *shown, ""], rows, names=0),
        "",
        f"The best k is {curve.best_k}, with {best} accuracy when each row is left out in turn.",
    )
