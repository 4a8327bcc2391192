"""The files of an ONNX model: which ones it needs, and what they say. Nothing here loads the model."""

import json
import mmap
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_128

from indexfeed.model.errors import EmbedderError

USUAL_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
CONFIGS = ("config.json", "tokenizer_config.json", "sentence_bert_config.json", "1_Pooling/config.json")
OWN_VECTOR = "sentence_embedding"
"""The output of a model that does its own pooling."""

_USUAL_MOST_TOKENS = 512
_POOLINGS = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
    "max": "max",
    "max_tokens": "max",
    "lasttoken": "last",
}
"""By the names that sentence-transformers has for them."""

# A graph is a protocol buffer, where a string is a tag, a length and the bytes. So these can be found without parsing.
_DATA_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")
_OWN_VECTOR_OUTPUT = b"\x0a\x12sentence_embedding\x12"


class Stamp(NamedTuple):
    """A file as it is now. What is cached under it is read again once the file has changed."""

    path: Path
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns)


class GraphFacts(NamedTuple):
    data_files: tuple[str, ...]
    """The files that hold its weights, relative to its folder. A small model has none."""
    has_own_vector: bool


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    tokenizer: Stamp
    graph: Stamp
    data: tuple[Stamp, ...]

    @classmethod
    def in_folder(cls, folder: Path, graph_name: str) -> "ModelFiles":
        graph = Stamp.of(folder / graph_name)
        data = tuple(Stamp.of(graph.path.parent / name) for name in graph_facts(graph).data_files)
        return cls(folder, Stamp.of(folder / TOKENIZER), graph, data)

    def digests(self) -> list[str]:
        return [_digest(file) for file in (self.tokenizer, self.graph, *self.data)]

    def usual_pooling(self) -> str:
        if graph_facts(self.graph).has_own_vector:
            return OWN_VECTOR
        config = self._config("1_Pooling/config.json")
        modes = [key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_") and config[key]]
        mode = config.get("pooling_mode") or " and ".join(modes) or "mean"
        if str(mode) not in _POOLINGS:
            raise EmbedderError(f"the model in {self.folder} pools by {mode}, which is not supported; set pooling")
        return _POOLINGS[str(mode)]

    def most_tokens(self) -> int | None:
        """The most that the model can take, if it says."""
        limits = [
            self._config("config.json").get("max_position_embeddings"),
            self._config("tokenizer_config.json").get("model_max_length"),
        ]
        return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)

    def usual_tokens(self) -> int:
        limits = [self._config("sentence_bert_config.json").get("max_seq_length"), self.most_tokens()]
        return min([_USUAL_MOST_TOKENS, *(limit for limit in limits if isinstance(limit, int) and limit > 0)])

    def _config(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        return _read_config(Stamp.of(path)) if path.exists() else {}


def choose_graph(model: object, file: str | None, exists: Callable[[str], bool]) -> str:
    """The name of the ONNX file to run. Raises if `model`, a name or a folder, lacks that or its tokenizer."""
    graph = next(filter(exists, [file] if file else USUAL_GRAPHS), None)
    if file and not graph:
        raise EmbedderError(f"the model {model} has no file {file}")
    if not graph:
        raise EmbedderError(
            f"the model {model} has none of {', '.join(USUAL_GRAPHS)}; set file, or name a model in the ONNX format"
        )
    if not exists(TOKENIZER):
        raise EmbedderError(f"the model {model} has no {TOKENIZER}")
    return graph


@lru_cache(32)
def graph_facts(graph: Stamp) -> GraphFacts:
    if not graph.size:
        raise EmbedderError(f"{graph.path} is empty")
    with graph.path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        names = {data[found.end() : found.end() + found[1][0]] for found in _DATA_FILE.finditer(data)}
        has_own_vector = data.find(_OWN_VECTOR_OUTPUT, 0) >= 0
    return GraphFacts(tuple(sorted(name.decode(errors="replace") for name in names)), has_own_vector)


@lru_cache(1024)
def _digest(file: Stamp) -> str:
    state = xxh3_128()
    with file.path.open("rb") as stream:
        while block := stream.read(2**20):
            state.update(block)
    return state.hexdigest()


@lru_cache(32)
def _read_config(file: Stamp) -> dict[str, Any]:
    try:
        config = json.loads(file.path.read_bytes())
    except ValueError as error:
        raise EmbedderError(f"{file.path} is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise EmbedderError(f"{file.path} is not a JSON object")
    return config
