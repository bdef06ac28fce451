"""Real sentence embeddings: the texts of three tables, through quantised MiniLM.

Embedding takes about a minute, so the vectors are kept beside the compiled kernels.
"""

import numpy as np
import polars as pl

from benchmarks.data import Split, data_file
from nearnet.base.types import Array
from nearnet.kernels.runtime.cache import cache_folder

MODEL = "Xenova/all-MiniLM-L6-v2"
TABLES = ("banking77", "sms_spam", "trec")


def sentence_embeddings() -> tuple[Array, Array]:
    """Return the vectors, of length 1 and in random order, and their classes."""
    path = cache_folder().with_name("nearnet-benchmarks") / "minilm.npz"
    if not path.exists():
        tables = [pl.read_csv(data_file(f"{name}.csv.gz"), infer_schema=False) for name in TABLES]
        table = pl.concat(tables).drop_nulls().sample(fraction=1, shuffle=True, seed=0)
        classes = np.unique(table["target"].to_numpy(), return_inverse=True)[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, X=embed(table["text"].to_list()), y=classes)
    with np.load(path) as arrays:
        return arrays["X"], arrays["y"]


def split_embeddings() -> Split:
    X, y = sentence_embeddings()
    cut = len(X) - len(X) // 5
    return X[:cut], y[:cut], X[cut:], y[cut:]


def embed(texts: list[str]) -> Array:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    # Texts of like length need little padding.
    for part in np.array_split(np.argsort(list(map(len, texts))), len(texts) // 32):
        encoded = tokenizer.encode_batch([texts[number] for number in part])
        mask = np.array([one.attention_mask for one in encoded], np.int64)
        used = mask.any(axis=0)
        ids, mask = np.array([one.ids for one in encoded], np.int64)[:, used], mask[:, used]
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        vectors[part] = (session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
