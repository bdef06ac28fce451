"""`nearnet export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nearnet.base.errors import notice
from nearnet.cli import options as shared
from nearnet.cli.files import check_outputs


def export(
    model: shared.ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .onnx to write.")],
    include_rows: Annotated[
        bool, Option("--include-rows", metavar="", help="Permit a graph that holds training rows.")
    ] = False,
    coverage: Annotated[
        float,
        Option(metavar="P", help="For a model of numbers, the share that its intervals hold."),
    ] = 0.9,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a model as ONNX, to run without Python.

    \b
    Examples:
      nearnet export network.nearnet -o network.onnx
      nearnet export churn.nearnet -o churn.onnx --include-rows
    """
    check_outputs([(output, "graph")], [model], overwrite)

    from nearnet.onnx.export import export_onnx
    from nearnet.storage.model_file import load

    export_onnx(load(model), output, include_rows=include_rows, coverage=coverage)
    notice(f"wrote {output}")
