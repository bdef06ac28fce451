"""A small neural network library, with each backward rule written under its forward rule.

Read `layers.py`, `activations.py`, `losses.py`, `optimizers.py` and then `model.py`.
"""

from nearnet.nn.activations import ReLU, Sigmoid, SiLU, Tanh
from nearnet.nn.checking import check_gradients
from nearnet.nn.engine.loss_kernels import softmax
from nearnet.nn.engine.trainer import DivergenceError, Trainer
from nearnet.nn.engine.updates import Optimizer
from nearnet.nn.history import History, accuracy
from nearnet.nn.layers import Dropout, Layer, Linear, Scale
from nearnet.nn.losses import (
    BinaryCrossEntropy,
    CrossEntropy,
    Loss,
    Poisson,
    Quantile,
    SquaredError,
)
from nearnet.nn.model import Model
from nearnet.nn.ops import replayable
from nearnet.nn.optimizers import SGD, Adam
from nearnet.nn.parameters import Parameter
from nearnet.nn.schedules import CosineDecay, InverseScaling

__all__ = [
    "SGD",
    "Adam",
    "BinaryCrossEntropy",
    "CosineDecay",
    "CrossEntropy",
    "DivergenceError",
    "Dropout",
    "History",
    "InverseScaling",
    "Layer",
    "Linear",
    "Loss",
    "Model",
    "Optimizer",
    "Parameter",
    "Poisson",
    "Quantile",
    "ReLU",
    "Scale",
    "SiLU",
    "Sigmoid",
    "SquaredError",
    "Tanh",
    "Trainer",
    "accuracy",
    "check_gradients",
    "replayable",
    "softmax",
]
