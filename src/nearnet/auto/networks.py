"""Training the bag of networks."""

from itertools import pairwise

import numpy as np

from nearnet import nn
from nearnet.auto.examples import Examples
from nearnet.auto.predictor import Network, squash
from nearnet.base.types import Array
from nearnet.kernels.threads import parallel_map

BATCH = 128


def new_model(examples: Examples, steps: int, seed: int) -> nn.Model:
    """Return an untrained network whose learning rate runs out after so many steps."""
    widths = examples.features.shape[1], 128, 128, 128
    layers: list[nn.Layer] = [nn.Scale(widths[0])]
    layers[0].parameters()[0].lr_factor = 20
    for pair in pairwise(widths):
        layers += [nn.Linear(*pair), nn.ReLU()]
    layers.append(nn.Linear(widths[-1], examples.classes, init="zeros"))
    optimizer = nn.Adam(0.006, 0.9, 0.95, schedule=nn.CosineDecay(steps))
    return nn.Model(layers, nn.CrossEntropy(0.1), optimizer, seed, np.float32)


def as_network(model: nn.Model) -> Network:
    """Copy a model's weights out, with the scale folded into the first layer."""
    scale, *values = (parameter.value.copy() for parameter in model.parameters)
    values[0] *= scale[:, np.newaxis]
    return Network(tuple(values[::2]), tuple(values[1::2]), "relu")


def train_networks(
    examples: Examples, random: np.random.Generator, threads: int
) -> tuple[tuple[Network, ...], Array]:
    """Train a network without each fold. Return them, and the out-of-fold probabilities."""
    squashed = squash(examples.features)
    held_out = np.empty((len(squashed), examples.classes))
    seeds = random.integers(2**32, size=examples.folds.max() + 1)

    def train(fold: int) -> Network:
        rows = np.flatnonzero(examples.folds != fold)
        epochs = int(np.clip(200_000 / len(rows), 4, 100))
        model = new_model(examples, epochs * -(-len(rows) // BATCH), seeds[fold])
        nn.Trainer(model, squashed, examples.codes, batch_size=BATCH, rows=rows).run(epochs)
        held_out[examples.folds == fold] = model.predict_proba(squashed[examples.folds == fold])
        return as_network(model)

    return tuple(parallel_map(train, range(len(seeds)), threads)), held_out
