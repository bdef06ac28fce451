import json
import shutil

import numpy as np
import pytest

from nearnet import TableClassifier, load, save, train
from nearnet.base.errors import NearnetError
from nearnet.tabular.text import pretrained
from nearnet.tabular.text.pretrained import FOLDER_VARIABLE, TextModel

onnx = pytest.importorskip("onnx")
pytest.importorskip("tokenizers")

REAL = "Xenova/all-MiniLM-L6-v2"
# The made-up encoder knows that the last of each line, which no training text has, is a synonym.
MEANINGS = [
    "invoice refund charged payment receipt dosh",
    "password locked account reset username pin",
    "parcel courier delivery tracking late box",
]


@pytest.fixture
def folder(tmp_path):
    words = ["[UNK]", *" ".join(MEANINGS).split()]
    vectors = np.eye(4, dtype=np.float32).repeat([1, 6, 6, 6], axis=0)
    ids = onnx.helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, [1, "n"])
    out = onnx.helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, [1, "n", 4])
    node = onnx.helper.make_node("Gather", ["vectors", "input_ids"], ["states"])
    table = onnx.numpy_helper.from_array(vectors, "vectors")
    graph = onnx.helper.make_graph([node], "encoder", [ids], [out], [table])
    opsets = [onnx.helper.make_opsetid("", 18)]
    (folder := tmp_path / "encoder").mkdir()
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=opsets), folder / "model.onnx"
    )
    vocabulary = {word: place for place, word in enumerate(words)}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def test_vectors_join_the_ngrams_and_a_missing_or_changed_encoder_is_an_error(
    folder, tickets, tmp_path, monkeypatch
):
    save(TableClassifier(text_model=folder).fit(*tickets(150)), tmp_path / "model.nearnet")
    model = load(tmp_path / "model.nearnet")
    texts = [f"please help with my {word} and the {word}" for word in ("dosh", "pin", "box")]
    assert model.predict([*texts, None]).tolist()[:3] == ["billing", "login", "shipping"]
    moved = shutil.move(folder, tmp_path / "moved")
    pretrained._open.cache_clear()
    with pytest.raises(NearnetError, match=f"not here; set {FOLDER_VARIABLE}"):
        model.predict(["a new text"])
    monkeypatch.setenv(FOLDER_VARIABLE, str(moved))
    assert model.predict(texts[:1]).tolist() == ["billing"]
    with (moved / "tokenizer.json").open("a") as file:
        file.write("\n")
    pretrained._open.cache_clear()
    with pytest.raises(NearnetError, match="is different"):
        model.predict(["a new text"])


def test_a_whole_train_embeds_each_distinct_text_once(folder, tickets, monkeypatch):
    embed, seen = TextModel.find(folder).open(), []
    monkeypatch.setattr(
        TextModel, "open", lambda _: lambda text: (seen.append(text), embed(text))[1]
    )
    texts, teams = tickets(40)
    train(
        {"body": texts * 2, "team": [*teams] * 2}, "team", TableClassifier("knn", text_model=folder)
    )
    assert sorted(filter(None, seen)) == sorted(texts)


def test_a_text_model_needs_text_and_its_files(folder, tickets):
    with pytest.raises(NearnetError, match="needs a column of free text"):
        TableClassifier(text_model=folder).fit([[1.5], [2.5]], [0, 1])
    (folder / "model.onnx").unlink()
    with pytest.raises(NearnetError, match="needs the files"):
        TableClassifier(text_model=folder).fit(*tickets(20))


def test_the_real_encoder_where_it_can_be_had():
    try:
        embed = TextModel.find(REAL).open()
    except NearnetError as error:
        pytest.skip(str(error))
    asked, alike, other = map(embed, ["I want my money back", "please refund me", "a tall tree"])
    assert asked.shape == (384,)
    assert asked @ alike > 0.5 > 0.2 > asked @ other
