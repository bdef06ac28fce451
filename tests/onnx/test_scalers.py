import json

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as scalers
from sklearn.pipeline import make_pipeline

from nearnet import KNeighborsClassifier, MLPRegressor, export_onnx
from nearnet.base.errors import NearnetError

X = np.random.default_rng(0).normal(1, 2, size=(80, 3)) * [1, 100, 0.01]
X[-1], X[-2] = 0, X[-2] * 9
CODES = np.arange(80) % 3
STEPS = [
    [scalers.StandardScaler()],
    [scalers.StandardScaler(with_mean=False), "passthrough"],
    [scalers.MinMaxScaler()],
    [scalers.MinMaxScaler((-1, 2), clip=True)],
    [scalers.MaxAbsScaler(clip=True)],
    [scalers.RobustScaler()],
    [scalers.RobustScaler(with_centering=False), scalers.Normalizer()],
    [scalers.Normalizer("l1")],
    [scalers.Normalizer("max")],
    [scalers.PowerTransformer()],
    [scalers.MinMaxScaler((1, 9), clip=True), scalers.PowerTransformer("box-cox")],
]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
@pytest.mark.parametrize("steps", STEPS, ids=str)
def test_a_graph_scales_as_its_pipeline_does(exported, steps, dtype, tolerance):
    rows = X.astype(dtype)
    model = make_pipeline(*steps, KNeighborsClassifier(weights="distance"))
    found = exported(model.fit(rows[:50], CODES[:50])).run(["probabilities"], {"X": rows})[0]
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=tolerance)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_of_numbers_has_the_columns_that_its_scaler_met(exported):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make_pipeline(scalers.PowerTransformer(), MLPRegressor(max_iter=2)).fit(frame, CODES)
    model[0].lambdas_[:] = 0, 2, 1e-9
    session = exported(model)
    np.testing.assert_allclose(session.run(None, {"X": X})[0], model.predict(frame), 1e-9)
    assert json.loads(session.get_modelmeta().custom_metadata_map["columns"]) == list("abc")


def test_other_steps_are_refused_by_name(tmp_path):
    model = make_pipeline(scalers.QuantileTransformer(n_quantiles=9), KNeighborsClassifier())
    with pytest.raises(NearnetError, match=r"step 'quantiletransformer' \(QuantileTransformer\)"):
        export_onnx(model.fit(X, CODES), tmp_path / "file", include_rows=True)
