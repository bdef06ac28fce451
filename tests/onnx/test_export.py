import json

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier as Theirs

from nearnet import KNeighborsClassifier, MLPClassifier, export_onnx, nn
from nearnet.base.errors import NearnetError
from nearnet.onnx import export as onnx_export
from nearnet.onnx import graph as onnx_graph

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 4))
CODES = np.arange(60) % 3
TARGETS = {
    "text": np.array(["é", "<b>", "c"])[CODES],
    "objects": np.array([7, -1, 3], object)[CODES].astype(str).astype(object),
    "two": CODES == 0,
    "floats": CODES.astype(np.float32),
    "bytes": CODES.astype(np.uint8),
    "one": CODES * 0,
    "multilabel": (X[:, :3] > 0).astype(int),
}


@pytest.mark.parametrize(
    ("target", "activation", "dtype"),
    [
        ("text", "relu", np.float32),
        ("objects", "tanh", np.float64),
        ("two", "logistic", np.float32),
        ("floats", "identity", np.float64),
        ("bytes", "tanh", np.float32),
        ("one", "relu", np.float64),
        ("multilabel", "logistic", np.float64),
    ],
)
def test_perceptrons(exported, target, activation, dtype):
    rows = X.astype(dtype)
    model = MLPClassifier((8, 5), activation, max_iter=5, dropout=0.1, random_state=0)
    labels, probabilities = exported(model.fit(rows, TARGETS[target])).run(None, {"X": rows})
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-6, strict=True)
    assert labels.tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_built_in_layer(exported, dtype):
    layers = [nn.Scale(4), nn.Linear(4, 6), nn.SiLU(), nn.ReLU()]
    layers += [nn.Dropout(), nn.Tanh(), nn.Sigmoid(), nn.Linear(6, 3, bias=False)]
    assert {type(layer) for layer in layers} == {
        kind
        for kind in vars(nn).values()
        if isinstance(kind, type) and issubclass(kind, nn.Layer) and kind is not nn.Layer
    }
    model, rows = nn.Model(layers, random_state=0), X.astype(dtype)
    model.fit(rows, CODES, 5)
    labels, probabilities = exported(model).run(None, {"X": rows})
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-5, strict=True)
    assert labels.tolist() == model.forward(rows).argmax(axis=1).tolist()


def test_a_yes_or_no_for_each_logit(exported):
    model = nn.Model([nn.Linear(4, 2)], nn.BinaryCrossEntropy(), random_state=0)
    labels, probabilities = exported(model).run(None, {"X": X})
    np.testing.assert_allclose(probabilities, model.predict_proba(X))
    np.testing.assert_array_equal(labels, probabilities > 0.5)


def test_the_file_names_its_versions_classes_and_columns(tmp_path):
    model = MLPClassifier(max_iter=1).fit(pd.DataFrame(X, columns=list("abcd")), TARGETS["text"])
    export_onnx(model, tmp_path / "file")
    file = onnx.load(tmp_path / "file")
    assert (file.ir_version, [one.version for one in file.opset_import]) == (8, [18])
    assert [one.name for one in file.graph.output] == ["label", "probabilities"]
    metadata = {one.key: json.loads(one.value) for one in file.metadata_props}
    assert metadata == {"classes": ["<b>", "c", "é"], "columns": list("abcd")}


class Double(nn.ReLU):
    def forward(self, x):
        return 2 * x


def halves(distances):
    return distances / 2


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: KNeighborsClassifier(metric="canberra").fit(X, CODES), "canberra"),
        (lambda: KNeighborsClassifier(metric=np.dot).fit(X, CODES), "dot"),
        (lambda: KNeighborsClassifier(weights=halves).fit(X, CODES), "halves"),
        (lambda: KNeighborsClassifier().fit(X, TARGETS["multilabel"]), "several outputs"),
        (lambda: KNeighborsClassifier(61).fit(X, CODES), "61"),
        (lambda: nn.Model([nn.Linear(4, 3), Double()]), "Double"),
        (lambda: Theirs().fit(X, CODES), "only nearnet's own"),
        (MLPClassifier, "not fitted"),
    ],
)
def test_what_has_no_graph_is_refused_by_name(tmp_path, make, name):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(NearnetError, match=name):
        export_onnx(make(), path, include_rows=True)
    assert path.read_text() == "old"


def test_training_rows_need_permission(tmp_path):
    with pytest.raises(NearnetError, match=r"training rows.*include_rows"):
        export_onnx(KNeighborsClassifier().fit(X, CODES), tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_a_graph_too_large_for_the_format(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_graph, "MOST_BYTES", 100)
    with pytest.raises(NearnetError, match="2 GiB"):
        export_onnx(nn.Model([nn.Linear(40, 3)]), tmp_path / "file")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "find_spec", lambda name: None)
    with pytest.raises(NearnetError, match="pip install onnx"):
        export_onnx(nn.Model([nn.Linear(4, 3)]), tmp_path / "file")
