"""Exact k-nearest neighbours and a multilayer perceptron, for tables and embeddings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearnet import nn
    from nearnet.auto.answers import predict_file as predict
    from nearnet.auto.assessment import evaluate
    from nearnet.auto.sweeping import sweep_table as sweep
    from nearnet.auto.training import train
    from nearnet.base.errors import NearnetError, NearnetWarning
    from nearnet.neighbors.classifier import KNeighborsClassifier
    from nearnet.neighbors.regressor import KNeighborsRegressor
    from nearnet.neighbors.selection import KNeighborsClassifierCV
    from nearnet.neighbors.sweep import sweep_k
    from nearnet.neighbors.unsupervised import KNeighborsTransformer, NearestNeighbors
    from nearnet.nn.mlp.classifier import MLPClassifier
    from nearnet.nn.mlp.regressor import MLPRegressor
    from nearnet.onnx.export import export_onnx
    from nearnet.storage.model_file import load, save
    from nearnet.tables.io.reading import read_table
    from nearnet.tabular.classifier import TableClassifier
    from nearnet.tabular.regressor import TableRegressor

__version__ = "0.1.0"

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "MLPClassifier",
    "MLPRegressor",
    "NearestNeighbors",
    "NearnetError",
    "NearnetWarning",
    "TableClassifier",
    "TableRegressor",
    "evaluate",
    "export_onnx",
    "load",
    "nn",
    "predict",
    "read_table",
    "save",
    "sweep",
    "sweep_k",
    "train",
]

# Names load on first use, so that `nearnet --help` imports nothing heavy.
_HOMES = {
    "KNeighborsClassifier": "neighbors.classifier",
    "KNeighborsClassifierCV": "neighbors.selection",
    "KNeighborsRegressor": "neighbors.regressor",
    "KNeighborsTransformer": "neighbors.unsupervised",
    "MLPClassifier": "nn.mlp.classifier",
    "MLPRegressor": "nn.mlp.regressor",
    "NearestNeighbors": "neighbors.unsupervised",
    "NearnetError": "base.errors",
    "NearnetWarning": "base.errors",
    "TableClassifier": "tabular.classifier",
    "TableRegressor": "tabular.regressor",
    "evaluate": "auto.assessment",
    "export_onnx": "onnx.export",
    "load": "storage.model_file",
    "predict": "auto.answers:predict_file",
    "read_table": "tables.io.reading",
    "save": "storage.model_file",
    "sweep": "auto.sweeping:sweep_table",
    "sweep_k": "neighbors.sweep",
    "train": "auto.training",
}


def __getattr__(name: str) -> Any:
    if name in ("cluster", "nn"):
        return import_module(f"nearnet.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearnet' has no attribute {name!r}")
    module, _, own_name = _HOMES[name].partition(":")
    globals()[name] = getattr(import_module(f"nearnet.{module}"), own_name or name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
