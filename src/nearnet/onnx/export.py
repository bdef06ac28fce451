"""Export to ONNX. docs/onnx.md gives each graph's inputs and outputs."""

from importlib.util import find_spec
from os import PathLike
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing


def export_onnx(
    model: Any, path: str | PathLike[str], include_rows: bool = False, coverage: float = 0.9
) -> None:
    """Write a fitted model, alone or after scalers in a `Pipeline`, as an ONNX graph.

    It takes `X` in the training data's float type or, for a table, one input for each column. It
    gives `label` and `probabilities`, or `prediction`. A `TableRegressor` also gives `low` and
    `high`, which hold the true value for the share `coverage` of rows. A graph of neighbours holds
    the training rows, so it is written only with `include_rows`.
    """
    if find_spec("onnx") is None:
        raise NearnetError("ONNX export needs the onnx package: pip install onnx")
    from nearnet.onnx.models import ExportOptions, serialised

    content = serialised(model, ExportOptions(include_rows, float(coverage)))
    with replacing(path) as scratch:
        scratch.write_bytes(content)
