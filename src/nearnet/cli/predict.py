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
            help="A .csv, .tsv, .jsonl, .parquet or .xlsx file; else CSV on standard output.",
        ),
    ] = None,
    proba: Annotated[
        bool, Option("--proba", metavar="", help="Add every class's probability.")
    ] = False,
    explain: Annotated[
        int | None, Option(metavar="N", min=1, help="Add the N nearest training rows.")
    ] = None,
    id: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column too; may be repeated.")
    ] = None,
    jobs: shared.Jobs = None,
    positive: shared.Positive = None,
    threshold: shared.Threshold = None,
    reading: shared.Reading,
) -> None:
    """Predict a class for each row of a file.

    \b
    Examples:
      nearnet predict churn.nearnet next_month.csv -o answers.xlsx
      nearnet predict churn.nearnet next_month.csv --proba --explain 3
    """
    output = None if str(output) == "-" else output
    check_outputs([output], [model, data], are_tables=True)

    from nearnet.auto.answers import predict_file

    classifier = load_model(model, jobs, positive, threshold)
    # A bar would be drawn through the answers if they reached the terminal, even by a pipe.
    with show_progress(bool(output) or sys.stdout.seekable()):
        rows = predict_file(
            classifier,
            data,
            output,
            reading.options(),
            proba=proba,
            explain=explain or 0,
            ids=id or (),
            date_order=reading.date_order,
        )
    if output:
        notice(f"wrote {counted(rows, 'prediction')} to {output}")
