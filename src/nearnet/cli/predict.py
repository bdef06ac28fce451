"""`nearnet predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from nearnet.base.errors import notice
from nearnet.base.progress import show_progress
from nearnet.cli import options as shared
from nearnet.cli.files import check_outputs, load_model
from nearnet.tables.phrases import counted


def predict(
    model: shared.ModelFile,
    data: shared.Table,
    *,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .jsonl, .parquet or .xlsx file, or a folder if DATA is one; else "
            "CSV on standard output.",
        ),
    ] = None,
    proba: Annotated[
        bool, Option("--proba", metavar="", help="Add every class's probability.")
    ] = False,
    explain: Annotated[
        int | None, Option(metavar="N", min=1, help="Add the N nearest training rows.")
    ] = None,
    reasons: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Add the N columns that moved each answer most."),
    ] = None,
    coverage: Annotated[
        float | None,
        Option(metavar="P", help="The share of intervals (0.9), or sets of classes, to be right."),
    ] = None,
    id: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column too; may be repeated.")
    ] = None,
    copy_columns: Annotated[
        bool, Option("--copy-columns", metavar="", help="Keep all of the input beside the answers.")
    ] = False,
    rename: shared.Rename = None,
    overwrite: shared.Overwrite = False,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    positive: shared.Positive = None,
    threshold: shared.Threshold = None,
    reading: shared.FileOptions,
) -> None:
    """Predict a class or a number for each row of a file.

    \b
    Examples:
      nearnet predict churn.nearnet next_month.csv -o answers.xlsx
      nearnet predict churn.nearnet next_month.csv --reasons 3 --copy-columns
      nearnet predict price.nearnet for_sale.csv --coverage 0.8 --explain 3
      nearnet predict kind.nearnet /shared/new/ -o /shared/answers/ --scheduler tcp://head:8786
    """
    output = None if str(output) == "-" else output
    from nearnet.tables.io.writing import names_a_file

    # A folder of answers has checks of its own.
    if not (output and data.is_dir()) or names_a_file(output):
        check_outputs([(output, "answers")], [model, data], overwrite)

    loaded = load_model(model, jobs, positive, threshold)
    # A bar would be drawn through the answers if they reached the terminal, even by a pipe.
    with (
        shared.connected(scheduler) as workers,
        show_progress(bool(output) or sys.stdout.seekable()),
    ):
        from nearnet.auto.answers import predict_file

        rows = predict_file(
            loaded,
            data,
            output,
            reading.options(),
            proba=proba,
            explain=explain or 0,
            reasons=reasons or 0,
            coverage=coverage,
            ids=id or (),
            copy_columns=copy_columns,
            rename=shared.renamings(rename),
            date_order=reading.date_order,
            workers=workers,
        )
    if output:
        notice(f"wrote {counted(rows, 'prediction')} to {output}")
