"""Runs an ONNX model on one text at a time. It needs the `embedding` extra."""

import os
import threading
from functools import lru_cache
from typing import Any

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from indexfeed.embedders.onnx_files import OWN_VECTOR, ModelFiles
from indexfeed.model.errors import EmbedderError, describe

_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")
_ONLY_FATAL_ERRORS = 4
_lock = threading.Lock()


class Session:
    """Thread-safe. A text is run alone and on one core.

    That is faster than batches, which need padding. And a quantized model scales its numbers by the whole batch, so
    in a batch a text's vector would depend on its neighbours.
    """

    def __init__(self, files: ModelFiles, pooling: str, max_tokens: int) -> None:
        self._path = files.graph.path
        self._pooling = pooling
        self._truncation = Truncation(max_tokens)
        self._tokenizer = _load_tokenizer(files)
        self._graph = _load_graph(files)
        self._input_types = {
            one.name: np.int32 if one.type == "tensor(int32)" else np.int64 for one in self._graph.get_inputs()
        }
        unknown = [name for name in self._input_types if name not in _INPUTS]
        if unknown:
            raise EmbedderError(f"{self._path} is not an embedding model for text: it needs the input {unknown[0]}")
        self._output = self._choose_output()

    def vector(self, text: str) -> list[float]:
        try:
            [output] = self._graph.run([self._output], self._inputs(text))
        except Exception as error:  # the errors of onnxruntime have no base class of their own
            raise EmbedderError(f"{self._path} cannot embed a text: {describe(error)}") from None
        vector: list[float] = _pooled(output[0], self._pooling).tolist()
        return vector

    def _inputs(self, text: str) -> dict[str, Any]:
        tokens = self._tokenizer.encode(text, padding=None, truncation=self._truncation)
        if not len(tokens):  # a tokenizer may drop every character, and add no token of its own
            tokens = self._tokenizer.encode(".", padding=None, truncation=self._truncation)
        values = dict(
            zip(_INPUTS, (tokens.ids, tokens.attention_mask, tokens.type_ids, range(len(tokens))), strict=True)
        )
        return {name: np.array([values[name]], kind) for name, kind in self._input_types.items()}

    def _choose_output(self) -> str:
        ranks = {one.name: len(one.shape) for one in self._graph.get_outputs()}
        if self._pooling == OWN_VECTOR:
            fitting = [name for name in ranks if name == OWN_VECTOR]
        else:
            fitting = [name for name in ranks if name in _TOKEN_OUTPUTS]
            fitting += [name for name in ranks if ranks[name] == 3]
        if not fitting:
            raise EmbedderError(
                f'{self._path} has no output for pooling = "{self._pooling}" (it has {", ".join(ranks)})'
            )
        return str(fitting[0])


def shared_session(files: ModelFiles, pooling: str, max_tokens: int) -> Session:
    """Loads a model once for the whole process, since embedders are built far more often than their files change."""
    with _lock:
        return _session(files, pooling, max_tokens)


_session = lru_cache(4)(Session)


def _load_tokenizer(files: ModelFiles) -> CompiledTokenizer:
    try:
        return Tokenizer.from_file(files.tokenizer.path).compile()
    except ValueError as error:
        raise EmbedderError(f"{files.tokenizer.path} cannot be loaded: {error}") from None


def _load_graph(files: ModelFiles) -> Any:
    # Unless this is set before it is imported, onnxruntime reports its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL_ERRORS  # the others are raised
    try:
        return onnxruntime.InferenceSession(str(files.graph.path), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise EmbedderError(f"{files.graph.path} cannot be loaded: {describe(error)}") from None


def _pooled(output: Any, pooling: str) -> Any:
    match pooling:
        case "mean":
            return output.mean(axis=0, dtype=np.float32)
        case "max":
            return output.max(axis=0)
        case "cls":
            return output[0]
        case "last":
            return output[-1]
    return output
