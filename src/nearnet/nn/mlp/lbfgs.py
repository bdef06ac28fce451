"""SciPy's L-BFGS, on the gradient over all rows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.simd.vectors import Vector, fma
from nearnet.nn.engine.trainer import DivergenceError, Trainer
from nearnet.nn.engine.updates import Optimizer, update_rule
from nearnet.nn.mlp.dataset import Dataset
from nearnet.nn.mlp.fields import PerceptronFields
from nearnet.nn.model import Model
from nearnet.nn.ops import replayable

# The gradient is summed batch by batch, so that memory does not grow with rows times width.
_BATCH_ROWS = 384


@replayable
class GradientSum(Optimizer):
    """Leaves the weights alone, and adds up each batch's gradient times that batch's weight."""

    slots = 1

    def constants(self, steps: Array, batch_weights: Array) -> Sequence[Any]:
        return [batch_weights]

    @staticmethod
    @update_rule
    def update(
        grad: Vector,
        weight: Vector,
        total: Vector,
        l2: Vector,
        keep: Vector,
        rate: Vector,
        batch_weight: Vector,
    ) -> Vector:
        return fma(batch_weight, fma(l2, weight, grad), total)


def fit_lbfgs(mlp: PerceptronFields, model: Model, dataset: Dataset, threads: int) -> None:
    """Minimise the loss of a model whose optimizer is a `GradientSum`."""
    rows = None if dataset.weights is None else np.flatnonzero(dataset.weights)
    trainer = Trainer(
        model,
        dataset.X,
        dataset.targets,
        dataset.weights,
        batch_size=_BATCH_ROWS,
        rows=rows,
        shuffle=False,
        threads=threads,
        is_checked=True,
    )
    model.optimizer.l2 = mlp.alpha / trainer.steps_per_epoch
    gradient, accepted = model.optimizer.state[0], model.weights.astype(np.float64)

    def objective(weights: Array) -> tuple[float, Array]:
        model.weights[:], gradient[:] = weights, 0
        losses, batch_weights = trainer.run_steps(1)
        total = batch_weights.sum()
        loss = float((losses * batch_weights).sum() / total)
        return loss, np.divide(gradient, total, dtype=float)

    def record(intermediate_result: Any) -> None:
        accepted[:] = intermediate_result.x
        mlp.n_iter_, mlp.loss_ = mlp.n_iter_ + 1, float(intermediate_result.fun)
        mlp.loss_curve_.append(mlp.loss_)
        advance(1)
        if mlp.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {mlp.loss_:.8f}")

    mlp.n_iter_ = 0
    options = {"maxfun": mlp.max_fun, "maxiter": mlp.max_iter, "gtol": mlp.tol}
    try:
        with track("Training", mlp.max_iter) as advance:
            result = minimize(
                objective,
                accepted.copy(),
                method="L-BFGS-B",
                jac=True,
                callback=record,
                options=options,
            )
    except KeyboardInterrupt:
        model.weights[:] = accepted
        warnings.warn("Training interrupted by user.", stacklevel=2)
        return
    model.weights[:], mlp.loss_ = result.x, float(result.fun)
    if not np.isfinite(mlp.loss_):
        raise DivergenceError("Training diverged. Scale the columns of X, which hold large values.")
    if result.status != 0:
        warnings.warn(
            f"lbfgs failed to converge after {mlp.n_iter_} iteration(s): {result.message}. "
            "Raise max_iter or max_fun, or scale the columns of X.",
            ConvergenceWarning,
            stacklevel=2,
        )
