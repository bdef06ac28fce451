import numpy as np
import pytest
from scipy import sparse

from nearnet import nn
from nearnet.nn.engine.micro_batches import count_micro_batches

RANDOM = np.random.default_rng(0)
X, y, WEIGHTS = RANDOM.normal(size=(3100, 9)), RANDOM.integers(3, size=3100), RANDOM.random(3100)


def new_model():
    layers = [nn.Linear(9, 100), nn.Scale(100), nn.ReLU(), nn.Linear(100, 3)]
    return nn.Model(layers, optimizer=nn.Adam(l2=0.1), random_state=0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("batch", "count"), [(201, 2), (1001, 4), (3100, 16)])
def test_micro_batches_add_up_to_the_batch_on_any_number_of_threads(form, batch, count):
    def train(**options):
        model = new_model()
        losses = nn.Trainer(model, form(X), y, WEIGHTS, batch_size=batch, **options).run(2)
        return np.concatenate([model.weights, losses])

    model = new_model()
    assert count_micro_batches(model.parameters, model.weights.size, batch) == count
    alone = train()
    np.testing.assert_allclose(alone, train(replay=False), atol=1e-12)
    for threads in 2, 3:
        np.testing.assert_array_equal(train(threads=threads), alone)


def test_a_model_still_learns_after_refusing_labels():
    model = new_model()
    with pytest.raises(ValueError, match="labels"):
        model.fit(X, y + 1)
    assert model.step(X, y) > model.step(X, y)
