"""Export to ONNX. docs/onnx.md gives each graph's inputs and outputs."""

from importlib.util import find_spec
from os import PathLike
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing


def export_onnx(model: Any, path: str | PathLike[str], include_rows: bool = False) -> None:
    """Write a fitted model as an ONNX graph, which gives `label` and `probabilities`.

    It takes `X` in the training data's float type or, for a table, one input for each column. A
    graph of neighbours holds the training rows, so it is written only with `include_rows`.
    """
    if find_spec("onnx") is None:
        raise NearnetError("ONNX export needs the onnx package: pip install onnx")
    from nearnet.onnx.models import serialised

    content = serialised(model, include_rows)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
