"""The same training in PyTorch and JAX, each written the fast way.

Each function prepares a job and returns another, which trains from scikit-learn's initial weights
and gives the last epoch's mean loss.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearnet.base.types import Array
from nearnet.nn.mlp.weights import draw_weights


@dataclass
class Job:
    """`y` holds class codes, or numbers to be fitted by squared error."""

    X: Array
    y: Array
    widths: tuple[int, ...]
    batch: int
    epochs: int
    threads: int
    precision: str = "float32"

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"

    def initial_layers(self) -> list[tuple[Array, Array]]:
        weights = draw_weights(self.widths, "relu", np.random.RandomState(0), np.float32)
        return list(zip(*weights, strict=True))


def torch_training(job: Job) -> Callable[[], float]:
    """Fused Adam, and neither modules nor a DataLoader."""
    import torch

    torch.set_num_threads(job.threads)
    X, y, initial = torch.from_numpy(job.X), torch.from_numpy(job.y), job.initial_layers()
    precision, mean_loss = nullcontext, torch.nn.functional.cross_entropy
    if job.precision == "bfloat16":
        precision = partial(torch.autocast, "cpu", torch.bfloat16)
    if job.is_regression:
        y, mean_loss = y[:, None], torch.nn.functional.mse_loss

    def train() -> float:
        torch.manual_seed(0)
        layers = [[torch.tensor(part, requires_grad=True) for part in pair] for pair in initial]
        optimizer = torch.optim.Adam([part for pair in layers for part in pair], fused=True)
        for _ in range(job.epochs):
            losses = []
            for rows in torch.randperm(len(X)).split(job.batch):
                with precision():
                    x = X.index_select(0, rows)
                    for weight, bias in layers[:-1]:
                        x = torch.addmm(bias, x, weight).relu_()
                    outputs = torch.addmm(layers[-1][1], x, layers[-1][0])
                    loss = mean_loss(outputs, y.index_select(0, rows))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.detach())
        # The others halve the squared error. Adam's steps do not depend on such a factor.
        return float(torch.stack(losses).mean()) / (2 if job.is_regression else 1)

    return train


def jax_training(job: Job) -> Callable[[], float]:
    """One `lax.scan` over every step, compiled beforehand. NumPy shuffles faster than JAX."""
    import jax
    import jax.numpy as jnp

    def mean_loss(layers, x, targets):
        for weight, bias in layers[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        outputs = x @ layers[-1][0] + layers[-1][1]
        if job.is_regression:
            return ((outputs[:, 0] - targets) ** 2).mean() / 2
        return -jnp.take_along_axis(jax.nn.log_softmax(outputs), targets[:, None], axis=1).mean()

    def all_steps(layers, X, y, batches):
        def step(state, rows):
            layers, means, squares, count = state
            loss, grads = jax.value_and_grad(mean_loss)(layers, X[rows], y[rows])
            means = jax.tree.map(lambda old, grad: 0.9 * old + 0.1 * grad, means, grads)
            squares = jax.tree.map(lambda old, grad: 0.999 * old + 0.001 * grad**2, squares, grads)
            rate = 0.001 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
            layers = jax.tree.map(
                lambda weight, mean, square: weight - rate * mean / (jnp.sqrt(square) + 1e-8),
                *(layers, means, squares),
            )
            return (layers, means, squares, count + 1), loss

        zeros = jax.tree.map(jnp.zeros_like, layers)
        return jax.lax.scan(step, (layers, zeros, zeros, jnp.float32(1)), batches)

    def shuffled_batches() -> Array:
        random = np.random.default_rng(0)
        orders = [random.permutation(len(job.X)) for _ in range(job.epochs)]
        return np.array(orders, np.int32).reshape(-1, job.batch)

    inputs = jax.device_put((job.initial_layers(), job.X, job.y))
    compiled = jax.jit(all_steps).lower(*inputs, shuffled_batches()).compile()

    def train() -> float:
        _, losses = compiled(*inputs, shuffled_batches())
        return float(np.asarray(losses).reshape(job.epochs, -1)[-1].mean())

    return train
