"""The `nn.Model` in which an estimator's weights are trained, out of sight of other threads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.nn.engine.updates import Optimizer
from nearnet.nn.losses import Loss
from nearnet.nn.mlp.fields import PerceptronFields, SolverState
from nearnet.nn.mlp.weights import Stack, float_type
from nearnet.nn.model import Model
from nearnet.nn.optimizers import SGD, Adam


@dataclass
class WorkingCopy:
    """`partial_fit` keeps one, since making it takes longer than a short epoch.

    It is used again only under equal `settings`. Between calls, `memory` is the estimator's own
    copy of the optimizer's state, which need not be loaded again unless it has been replaced.
    """

    model: Model
    settings: tuple[Any, ...]
    memory: Array | None = None

    @classmethod
    def of(
        cls, mlp: PerceptronFields, loss: Loss, kept: "WorkingCopy | None", incremental: bool
    ) -> "WorkingCopy":
        """Carry on from the draft's weights and solver state, which then live in the model."""
        arrays = [
            array for pair in zip(mlp.coefs_, mlp.intercepts_, strict=False) for array in pair
        ]
        rule, dtype = _rule(mlp), float_type(mlp.coefs_)
        shapes = len(mlp.coefs_), len(mlp.intercepts_), *map(np.shape, arrays)
        settings = rule, mlp.alpha, type(loss), mlp.activation, mlp.dropout, dtype, shapes
        if incremental and kept and kept.settings == settings:
            work = kept
            for parameter, array in zip(work.model.parameters, arrays, strict=True):
                parameter.value = array
        else:
            stack = Stack(mlp.coefs_, mlp.intercepts_, mlp.activation, mlp.dropout)
            optimizer: Optimizer = rule[0](mlp.learning_rate_init, *rule[1:], l2=mlp.alpha)
            work = cls(Model(stack.layers, loss, optimizer, 0, stack.dtype), settings)
        values = [parameter.value for parameter in work.model.parameters]
        mlp.coefs_, mlp.intercepts_ = values[::2], values[1::2]
        work._resume(mlp, incremental)
        return work

    def _resume(self, mlp: PerceptronFields, incremental: bool) -> None:
        optimizer = self.model.optimizer
        state = mlp._solver_state.copy() if hasattr(mlp, "_solver_state") else SolverState()
        if state.get("solver") != mlp.solver:
            state = {"seed": state.get("seed", 0), "solver": mlp.solver, "steps": 0}
        mlp._solver_state = state
        if not incremental or "stale_epochs" not in state:
            state["stale_epochs"], state["rate_factor"] = 0, 1.0
        if mlp.solver == "lbfgs":
            return
        memory = state.get("memory")
        # Someone may have put in weights of another shape.
        if memory is None or np.shape(memory) != optimizer.state.shape:
            optimizer.state[:], state["steps"] = 0, 0
        elif memory is not self.memory:
            optimizer.state[:] = memory
        self.memory, state["memory"], optimizer.steps = None, optimizer.state, state["steps"]

    def keep(self, mlp: PerceptronFields) -> "WorkingCopy":
        """Give the draft arrays of its own, which a later call will not change."""
        mlp.coefs_ = [array.copy() for array in mlp.coefs_]
        mlp.intercepts_ = [array.copy() for array in mlp.intercepts_]
        self.memory = mlp._solver_state["memory"] = self.model.optimizer.state.copy()
        return self


def _rule(mlp: PerceptronFields) -> tuple[Any, ...]:
    """The optimizer's class, and its arguments after the learning rate."""
    if mlp.solver == "lbfgs":
        from nearnet.nn.mlp.lbfgs import GradientSum

        return (GradientSum,)
    if mlp.solver == "sgd":
        return SGD, mlp.momentum, mlp.nesterovs_momentum
    return Adam, mlp.beta_1, mlp.beta_2, mlp.epsilon
