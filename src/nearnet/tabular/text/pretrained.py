"""Finding a pretrained sentence encoder, and running it with onnxruntime."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array

FOLDER_VARIABLE = "NEARNET_TEXT_MODEL"

# In order of preference. Quantised weights run three times as fast.
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MOST_TOKENS, _MOST_CHARACTERS = 256, 4000


@dataclass(frozen=True)
class TextModel:
    """Names an encoder: a Hugging Face `name` at a `revision`, or a folder and no revision.

    The `checksum` is the SHA-256 of its `graph` file followed by its tokenizer.
    """

    name: str
    revision: str
    graph: str
    checksum: str
    pools_first_token: bool

    @classmethod
    def find(cls, name: str | os.PathLike[str]) -> "TextModel":
        """Look in a folder, or else download. Nothing but the name leaves the machine."""
        _require_packages()
        if Path(name).is_dir():
            folder, revision = Path(name).resolve(), ""
        else:
            folder = _download(os.fspath(name))
            revision = folder.name
        graph = next((one for one in _GRAPHS if (folder / one).is_file()), None)
        if graph is None or not (folder / _TOKENIZER).is_file():
            raise NearnetError(
                f"the text model {name} needs the files {_TOKENIZER} and onnx/model.onnx, as "
                "Xenova/all-MiniLM-L6-v2 has"
            )
        pooling = folder / _POOLING
        settings = json.loads(pooling.read_bytes()) if pooling.is_file() else {}
        return cls(
            os.fspath(name if revision else folder),
            revision,
            graph,
            _checksum(folder, graph),
            bool(settings.get("pooling_mode_cls_token")),
        )

    def open(self) -> Callable[[str], Array]:
        """Return a function from a text to its unit vector. This never downloads."""
        return _open(self, os.environ.get(FOLDER_VARIABLE), os.getpid())

    def folder(self, elsewhere: str | None) -> Path:
        """Return the first folder that holds this very encoder, of `elsewhere` and its own."""
        from huggingface_hub import try_to_load_from_cache

        folders = [Path(elsewhere)] if elsewhere else []
        if not self.revision:
            folders.append(Path(self.name))
        elif isinstance(
            path := try_to_load_from_cache(self.name, _TOKENIZER, None, self.revision), str
        ):
            folders.append(Path(path).parent)
        folders = [one for one in folders if all((one / file).is_file() for file in self._files)]
        for folder in folders:
            if _checksum(folder, self.graph) == self.checksum:
                return folder
        download = (
            f"run `hf download {self.name} {' '.join(self._files)} --revision {self.revision}`"
        )
        raise NearnetError(
            f"this model was trained with the text model {self.name}, "
            + (f"and the one in {folders[0]} is different" if folders else "which is not here")
            + f"; {f'{download}, or ' if self.revision else ''}set {FOLDER_VARIABLE} to its folder"
        )

    @property
    def _files(self) -> tuple[str, str]:
        return self.graph, _TOKENIZER


def _require_packages() -> None:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise NearnetError("a text model needs more packages: pip install 'nearnet[text]'")


def _download(name: str) -> Path:
    """Return the folder in Hugging Face's cache, having fetched what it lacks."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    def fetch(file: str, revision: str) -> bool:
        try:
            return bool(hf_hub_download(name, file, revision=revision))
        except EntryNotFoundError:
            return False

    try:
        folder = Path(hf_hub_download(name, _TOKENIZER)).parent
        if any(fetch(graph, folder.name) for graph in _GRAPHS):
            fetch(_POOLING, folder.name)
    except (OSError, ValueError, EntryNotFoundError) as error:
        raise NearnetError(
            f"the text model {name} is no folder, and could not be had from Hugging Face: "
            + str(error).partition("\n")[0]
        ) from error
    return folder


def _checksum(folder: Path, graph: str) -> str:
    digest = sha256((folder / graph).read_bytes())
    digest.update((folder / _TOKENIZER).read_bytes())
    return digest.hexdigest()


@lru_cache(maxsize=2)
def _open(model: TextModel, elsewhere: str | None, process: int) -> Callable[[str], Array]:
    """The `process` is part of the key, so that a forked child opens a session of its own."""
    _require_packages()
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    folder, options = model.folder(elsewhere), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Threads share out the texts instead.
    onnxruntime.disable_telemetry_events()
    try:
        session = onnxruntime.InferenceSession(
            folder / model.graph, options, ["CPUExecutionProvider"]
        )
        settings = Tokenizer.from_file(folder / _TOKENIZER)
        longest = settings.truncation.max_length if settings.truncation else _MOST_TOKENS
        settings.padding, settings.truncation = None, Truncation(min(longest, _MOST_TOKENS))
        tokenizer = settings.compile()
    except Exception as error:  # onnxruntime's errors share no narrower class
        raise NearnetError(f"cannot open the text model in {folder}: {error}") from error
    names = {one.name for one in session.get_inputs()}
    outputs = {one.name: len(one.shape) for one in session.get_outputs()}
    output = "sentence_embedding" if "sentence_embedding" in outputs else next(iter(outputs))
    if "input_ids" not in names or names - {"input_ids", "attention_mask", "token_type_ids"}:
        raise NearnetError(f"{model.name} is not a sentence encoder: it takes {sorted(names)}")

    def embed(text: str) -> Array:
        # One text at a time: a quantised graph takes its scales from the whole batch.
        text = text[:_MOST_CHARACTERS].encode(errors="replace").decode()
        ids = np.array([tokenizer.encode(text).ids or [0]], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vector = session.run([output], {name: given[name] for name in names})[0][0]
        if vector.ndim == 2:
            vector = vector[0] if model.pools_first_token else vector.mean(axis=0)
        return np.asarray(vector / (np.linalg.norm(vector) or 1), np.float32)

    return embed
