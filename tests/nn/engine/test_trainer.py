import inspect

import numpy as np
import pytest
from scipy import sparse

from nearnet import nn
from nearnet.base.errors import NearnetError
from nearnet.nn.engine import inference
from nearnet.nn.ops import REPLAYABLE

RANDOM = np.random.default_rng(0)
X, y, WEIGHTS = RANDOM.normal(size=(701, 20)), RANDOM.integers(3, size=701), RANDOM.random(701)


def train(X, first, dropout=0.0, **options):
    layers = [*first, nn.ReLU(), nn.Dropout(dropout), nn.Linear(150, 130), nn.ReLU()]
    optimizer = nn.Adam(0.01, l2=0.1, weight_decay=0.1, schedule=nn.CosineDecay(20))
    model = nn.Model([*layers, nn.Linear(130, 3)], nn.CrossEntropy(0.1), optimizer, 0)
    losses = nn.Trainer(model, X, y, WEIGHTS, batch_size=300, **options).run(2)
    return model.weights, losses


CASES = {
    "float32": lambda: (X.astype(np.float32), [nn.Scale(20), nn.Linear(20, 150)]),
    "float64": lambda: (X, [nn.Tanh(), nn.Linear(20, 150)]),
    "sparse": lambda: (sparse.csr_array(X * (X > 1)), [nn.Linear(20, 150)]),
}


@pytest.mark.parametrize("case", CASES)
def test_any_number_of_threads_gives_the_same_bits(case, monkeypatch):
    alone = train(*CASES[case](), dropout=0.2)
    monkeypatch.setattr(inference, "_SKIPPING_WORK", 0)
    for threads in 1, 2, 3, 16:
        np.testing.assert_equal(train(*CASES[case](), dropout=0.2, threads=threads), alone)


@pytest.mark.parametrize("case", CASES)
def test_a_replay_does_what_model_step_does(case):
    replayed, stepped = train(*CASES[case]()), train(*CASES[case](), replay=False)
    for found, expected in zip(replayed, stepped, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 if case == "float32" else 1e-12)


def test_rows_outside_the_subset_are_never_used():
    spoiled = X.copy()
    spoiled[::2] = 9
    results = [train(data, [nn.Linear(20, 150)], rows=range(1, 701, 2)) for data in (X, spoiled)]
    np.testing.assert_equal(*results)


def test_dropout_draws_a_new_mask_at_each_replayed_step():
    model = nn.Model([nn.Dropout(), nn.Linear(20, 3)], optimizer=nn.SGD(0), random_state=0)
    assert len(set(nn.Trainer(model, X, y).run(10))) == 10


def built_in(base):
    """Every public class of a kind, so that a new one cannot go untested."""
    kinds = [getattr(nn, name) for name in nn.__all__]
    return [k for k in kinds if isinstance(k, type) and issubclass(k, base) and k is not base]


def make(kind):
    """Give a width of 20 to each argument that has no default."""
    arguments = inspect.signature(kind).parameters.values()
    return kind(*[20 for a in arguments if a.default is a.empty and a.kind != a.VAR_KEYWORD])


@pytest.mark.parametrize("kind", [*built_in(nn.Layer), *built_in(nn.Loss), *built_in(nn.Optimizer)])
def test_every_built_in_part_replays_as_it_steps(kind):
    def train(**options):
        part = make(kind)
        middle = [part] if isinstance(part, nn.Layer) else []
        loss = part if isinstance(part, nn.Loss) else nn.CrossEntropy()
        optimizer = part if isinstance(part, nn.Optimizer) else None
        model = nn.Model([nn.Linear(20, 20), *middle, nn.Linear(20, 3)], loss, optimizer, 0)
        targets = y if isinstance(loss, nn.CrossEntropy) else np.eye(3)[y]
        trainer = nn.Trainer(model, X / 9, targets, WEIGHTS, batch_size=40, rows=rows, **options)
        return np.concatenate([trainer.run(), model.weights])

    # After its first step, a replay draws other masks than the generator would.
    rows = range(40) if kind is nn.Dropout else None
    assert kind in REPLAYABLE
    np.testing.assert_allclose(train(threads=2), train(replay=False), atol=1e-12)


def test_a_plain_numpy_layer_is_never_replayed():
    class Clipped(nn.ReLU):
        def forward(self, x):
            return super().forward(np.minimum(x, 1))

    Clipped.__module__ = nn.ReLU.__module__
    np.testing.assert_equal(
        train(X, [nn.Linear(20, 150), Clipped()]),
        train(X, [nn.Linear(20, 150), Clipped()], replay=False),
    )


def test_rows_put_in_later_are_checked():
    trainer = nn.Trainer(nn.Model([nn.Linear(20, 3)]), X, y, rows=[0, 1])
    for rows in [0, 701], [-1, 0], [0]:
        with pytest.raises(NearnetError, match="rows must be"):
            trainer.rows = rows
