"""Networks that predict numbers, through the model file and then ONNX."""

import numpy as np
import pytest

from nearnet import MLPRegressor, load, nn, save

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(40, 4))
Y = np.exp(X[:, :2])


def layers(loss, outputs, y):
    model = nn.Model([nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, outputs)], loss, random_state=0)
    model.fit(X, y, epochs=2)
    return model


MODELS = {
    "one output": lambda: MLPRegressor(max_iter=2).fit(X, Y[:, 0]),
    "poisson": lambda: MLPRegressor("poisson", max_iter=2).fit(X, Y),
    "squared error": lambda: layers(nn.SquaredError(), 2, Y),
    "quantiles": lambda: layers(nn.Quantile([0.1, 0.5, 0.9]), 3, Y[:, 0]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_and_an_exported_model_answer_as_the_live_one(name, exported, tmp_path):
    model = MODELS[name]()
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    (found,) = exported(loaded).run(["prediction"], {"X": X})
    np.testing.assert_allclose(found, model.predict(X), strict=True)
