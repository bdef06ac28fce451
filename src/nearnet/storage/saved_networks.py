"""Records that stand in for the networks, with all that is needed to carry on training."""

from dataclasses import dataclass
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np

from nearnet import nn
from nearnet.base.state import snapshot
from nearnet.base.types import Array
from nearnet.nn.mlp.base import BasePerceptron
from nearnet.nn.mlp.classifier import MLPClassifier
from nearnet.nn.mlp.regressor import MLPRegressor
from nearnet.storage.building import construct
from nearnet.storage.checks import check_fitted, check_floats, check_names, require
from nearnet.storage.description import refusal

Memories = dict[nn.Parameter, list[Array]]


@dataclass(frozen=True)
class SavedPerceptron:
    """`fitted` has scikit-learn's fitted attributes, and `solver` the optimizer's memory."""

    parameters: dict[str, Any]
    fitted: dict[str, Any]
    solver: dict[str, Any]

    kind: ClassVar[type[BasePerceptron]]

    @classmethod
    def of(cls, model: BasePerceptron) -> Self:
        model = snapshot(model)
        check_fitted(model, "coefs_")
        fitted = {name: value for name, value in vars(model).items() if _is_fitted_name(name)}
        return cls(model.get_params(deep=False), fitted, dict(getattr(model, "_solver_state", {})))

    def restore(self) -> Any:
        require(all(map(_is_fitted_name, self.fitted)), "an attribute has a private name")
        model = construct(self.kind, self.parameters)
        vars(model).update(self.fitted, _solver_state=self.solver)
        width = int(self.fitted["n_features_in_"])
        check_names(self.fitted.get("feature_names_in_"), width)
        for weight, bias in zip(model.coefs_, model.intercepts_, strict=True):
            check_floats(weight, "coefs_", width, None)
            check_floats(bias, "intercepts_", width := weight.shape[1])
        require(
            model.coefs_ and width == model.n_outputs_, "the last layer does not fit the outputs"
        )
        return model


class SavedMLPClassifier(SavedPerceptron):
    kind = MLPClassifier

    def restore(self) -> Any:
        model = super().restore()
        width, classes = model.n_outputs_, len(model.classes_)
        fits = {
            "softmax": width == classes,
            "logistic": width == classes or width == 1 >= classes - 1,
        }
        is_sound = model.classes_.ndim == 1 and fits[model.out_activation_]
        require(is_sound, "the last layer does not fit the classes")
        return model


class SavedMLPRegressor(SavedPerceptron):
    kind = MLPRegressor

    def restore(self) -> Any:
        model = super().restore()
        require(model.out_activation_ in ("identity", "exp"), "the output's activation is unknown")
        return model


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


@dataclass(frozen=True)
class Weights:
    """A parameter, and what the optimizer remembers of it: a matrix for each of its slots."""

    value: Array
    memory: Array
    lr_factor: float
    decay_factor: float


@dataclass(frozen=True)
class Part:
    """A built-in layer, loss, optimizer or schedule: its name in `nn`, arguments and weights."""

    name: str
    arguments: dict[str, Any]
    weights: dict[str, Weights]

    @classmethod
    def of(cls, part: Any, role: str, memories: Memories) -> Self:
        kind = type(part)
        if getattr(nn, kind.__name__, None) is not kind:
            raise refusal(role, part)
        names = [*signature(kind).parameters]
        if isinstance(part, nn.Optimizer):
            names += ["l2", "weight_decay"]
        arguments = {name: vars(part)[name] for name in names if name in vars(part)}
        if isinstance(part, nn.Linear):
            arguments["bias"] = part.bias is not None
        weights = {
            name: Weights(one.value, np.array(memories[one]), one.lr_factor, one.decay_factor)
            for name, one in _parameters(part).items()
        }
        return cls(kind.__name__, arguments, weights)

    def build(self, base: Any) -> Any:
        kind = getattr(nn, self.name)
        require(issubclass(kind, base), f"{self.name} is out of place")
        part = kind(**self.arguments)
        require(_parameters(part).keys() == self.weights.keys(), f"{self.name} has other weights")
        for name, parameter in _parameters(part).items():
            saved = self.weights[name]
            check_floats(saved.value, f"{self.name}.{name}", *parameter.value.shape)
            parameter.value = saved.value
            parameter.lr_factor, parameter.decay_factor = saved.lr_factor, saved.decay_factor
        return part


@dataclass(frozen=True)
class SavedModel:
    """`dtype` is None until the model has met data."""

    layers: list[Part]
    loss: Part
    optimizer: Part
    schedule: Part | None
    steps: int
    random: np.random.Generator
    dtype: str | None

    @classmethod
    def of(cls, model: nn.Model) -> Self:
        model._attach_optimizer()
        optimizer, memories = model.optimizer, _memories(model)
        return cls(
            [Part.of(layer, f"layers.{n}", memories) for n, layer in enumerate(model.layers)],
            Part.of(model.loss, "loss", {}),
            Part.of(optimizer, "optimizer", {}),
            optimizer.schedule and Part.of(optimizer.schedule, "optimizer.schedule", {}),
            optimizer.steps,
            model.random,
            model.weights.dtype.name if model._is_typed else None,
        )

    def restore(self) -> nn.Model:
        layers = [layer.build(nn.Layer) for layer in self.layers]
        optimizer = self.optimizer.build(nn.Optimizer)
        if self.schedule:
            optimizer.schedule = self.schedule.build((nn.CosineDecay, nn.InverseScaling))
        model = nn.Model(layers, self.loss.build(nn.Loss), optimizer, self.random, self.dtype)
        require(self.steps >= 0, "the count of steps is negative")
        optimizer.steps, memories = self.steps, _memories(model)
        for layer, saved in zip(layers, self.layers, strict=True):
            for name, weights in saved.weights.items():
                for slot, values in zip(memories[vars(layer)[name]], weights.memory, strict=True):
                    slot[...] = values
        return model


def _parameters(part: Any) -> dict[str, nn.Parameter]:
    return {name: one for name, one in vars(part).items() if isinstance(one, nn.Parameter)}


def _memories(model: nn.Model) -> Memories:
    return {parameter: memory for parameter, (_, _, *memory) in model.optimizer.parts}
