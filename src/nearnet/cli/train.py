"""`nearnet train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from nearnet.base.errors import notice
from nearnet.base.progress import show_progress
from nearnet.cli import options as shared
from nearnet.cli.files import check_outputs, unused_model_path
from nearnet.cli.info import model_facts
from nearnet.cli.messages import show, show_json
from nearnet.tables.phrases import counted, listed, quoted

if TYPE_CHECKING:
    from nearnet.auto.training import TrainingResult


_MOST_COLUMNS_LISTED = 40


def train(
    data: shared.Table,
    *,
    target: shared.Target = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="MODEL", help="Where to save; by default a new file here."
        ),
    ] = None,
    task: shared.Task = None,
    report: shared.Report = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a held-out answer for every row.")
    ] = None,
    overwrite: shared.Overwrite = False,
    model: Annotated[
        Literal["auto", "knn", "mlp"],
        Option(metavar="auto|knn|mlp", help="Both models blended, the neighbours, or the network."),
    ] = "auto",
    k: Annotated[
        int | None, Option("--k", "-k", metavar="N", min=1, help="Neighbours; else tuned.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Train less, to end in this time.")
    ] = None,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    test: Annotated[Path | None, shared.scoring("DATA", "Score on this file.")] = None,
    group: Annotated[
        str | None, shared.scoring("COLUMN", "Keep a person's or site's rows together.")
    ] = None,
    time: Annotated[str | None, shared.scoring("COLUMN", "Score on the latest rows.")] = None,
    no_group: shared.NoGroup = False,
    weight: shared.Weight = None,
    class_weight: Annotated[
        str | None, shared.rare_class("WEIGHTS", "balanced, or such as yes=5,no=1.")
    ] = None,
    positive: shared.Positive = None,
    threshold: shared.Threshold = None,
    id: Annotated[
        str | None, shared.column_option("COLUMN", "Names the rows in the report and --explain.")
    ] = None,
    text: Annotated[
        list[str] | None, shared.column_option("A,B", "Take these as free text.")
    ] = None,
    text_model: Annotated[
        str | None,
        shared.column_option("NAME", "A pretrained encoder for the text, or its folder."),
    ] = None,
    columns: shared.ColumnOptions,
    reading: shared.FileOptions,
) -> None:
    """Learn to predict a column, say how well that works, and save the model.

    \b
    Examples:
      nearnet train customers.xlsx --target Churn -o churn.nearnet
      nearnet train tickets.csv -t team --text-model Xenova/all-MiniLM-L6-v2
      nearnet train houses.csv -t price --predictions held-out.xlsx
      nearnet train visits.csv -t outcome --group patient --report visits.html
      nearnet train payments.parquet -t fraud --class-weight balanced --time date
      nearnet train /shared/events/ -t kind -o /shared/kind.nearnet --scheduler tcp://head:8786
    """
    output = output or unused_model_path(data)
    check_outputs(
        [(output, "model"), (report, "report"), (predictions, "answers")], [data, test], overwrite
    )
    if group is not None and no_group:
        raise BadParameter("give it or --group, not both", param_hint="--no-group")
    task = task or ("classification" if columns.has_category(target) else None)
    roles: dict[str, Any] = {"group": group, "time": time, "id": id, "weight": weight}
    settings: dict[str, Any] = {"model": model, "k": k, "time_limit": time_limit}
    settings["text_model"] = text_model
    settings |= {"class_weight": _parse_weights(class_weight), "find_groups": not no_group}
    settings |= {"positive": positive, "threshold": threshold, "random_state": seed, "n_jobs": jobs}

    import polars as pl

    from nearnet.auto import training

    with shared.connected(scheduler) as workers, show_progress():
        table = training.open_training_table(
            data, target, task, reading.options(), workers, jobs, output, predictions, **roles
        )
        if columns.has_category(table.target) and table.frame[table.target].dtype == pl.String:
            # Then a label such as NA is a class, and not a mark of a missing one.
            table = table._replace(frame=table.frame.cast({table.target: pl.Categorical}))
        settings |= columns.for_schema(table.frame, table.target, reading)
        settings["text"] = shared.find_columns(table.frame, text, table.target)
        result = training.train(
            table,
            model=training.estimator_for(table.task, **settings),
            test=test,
            study=bool(report),
            output=output,
            predictions=predictions,
            workers=workers,
            **roles,
        )
    if predictions:
        notice(f"wrote a held-out answer for every row to {predictions}")
    # Files come first, since the reader of a pipe may close it early.
    if report:
        from nearnet.report.page import write_report
        from nearnet.tables.io.reading import source_name

        write_report(report, result, source=Path(source_name(data)).name)
        notice(f"wrote the report to {report}")
    if json:
        show_json(_as_dict(result) | {"model_file": output and str(output)})
    else:
        _show(result)
    _mention_model(result, output, table.folder is not None)


def _parse_weights(text: str | None) -> dict[str, float] | str | None:
    if text is None or text.lower() == "balanced":
        return text and "balanced"
    try:
        pairs = (pair.rsplit("=", 1) for pair in text.split(","))
        return {label.strip(): float(weight) for label, weight in pairs}
    except ValueError:
        raise BadParameter(
            "give balanced, or pairs such as yes=5,no=1", param_hint="--class-weight"
        ) from None


def _as_dict(result: "TrainingResult") -> dict[str, Any]:
    from nearnet.auto.adapter import adapt

    others = {name: one.as_dict() for name, one in result.other_scores.items()}
    accuracies = {name: one["accuracy"] for name, one in others.items() if "accuracy" in one}
    return {
        "rows": result.rows,
        **model_facts(adapt(result.model)),
        "method": result.method,
        **result.evaluation.scores.as_dict(),
        "leaks": result.leaks,
        "other_scores": others,
        "other_accuracies": accuracies,
    }


def _show(result: "TrainingResult") -> None:
    from nearnet.auto.adapter import adapt
    from nearnet.report.summary import headline
    from nearnet.report.terminal import scores_view

    model, scores = adapt(result.model), result.evaluation.scores
    kind = "a number" if model.classes is None else f"{len(model.classes):,} classes"
    used, unused = model.schema.features, len(model.schema.left_out)
    show(
        f"Predicting {quoted(model.target)} ({kind}) from {counted(len(used), 'column')} of "
        f"{counted(result.rows, 'row')}"
        + (f", with {counted(unused, 'column')} left out" if unused else ""),
        f"Columns used: {listed(used, _MOST_COLUMNS_LISTED)}",
        f"Model: {model.describe()}",
        *(f"Decision: {rule}" for rule in filter(None, [model.describe_decision()])),
        f"Scored on {counted(scores.rows, 'row')} unseen in training: {result.method}",
        *(
            f"For comparison, {'' if name.startswith('without') else 'on '}{name}: {headline(one)}"
            for name, one in result.other_scores.items()
        ),
        "",
        scores_view(scores, result.evaluation.target),
    )


def _mention_model(result: "TrainingResult", output: Path | None, is_sharded: bool) -> None:
    if output is None:
        notice("the model was not saved, since this folder is read-only; give -o")
    elif not result.model.fitted_.holds_rows:
        notice(f"saved the model as {output}")
    else:
        has_texts = result.model.fitted_.texts is not None
        beside = f"the folder {output}.shards, which must stay beside it,"
        holder = beside if is_sharded and not has_texts else "it"
        held = "training texts" if has_texts else "encoded training rows"
        notice(
            f"saved the model as {output}; {holder} holds the {held}, so share it only as you "
            "would the data (--model mlp holds none)"
        )
