"""Writes an ONNX model that only looks tokens up in a table, so that a test knows the vector of each."""

import json
import struct

VECTORS = {"[UNK]": (0, 0), "a": (1, 0), "b": (0, 2), "c": (5, 1), ".": (7, 7)}
FLOAT, INT64 = 1, 7


def write_model(folder, *, graph="model.onnx", data_file=None, own_vector=False, configs=None):
    """With `own_vector`, it also has the output `sentence_embedding`, which is the sum of the tokens' vectors."""
    files = {name: json.dumps(config).encode() for name, config in (configs or {}).items()}
    files["tokenizer.json"] = json.dumps(_tokenizer()).encode()
    weights = b"".join(struct.pack("<2f", *vector) for vector in VECTORS.values())
    files[graph] = _graph(weights, data_file, own_vector)
    if data_file:
        files[graph.rpartition("/")[0] + "/" + data_file if "/" in graph else data_file] = weights
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def _tokenizer():
    """It pads and truncates, as many published ones do."""
    padding = {"strategy": {"Fixed": 20}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    return {
        "version": "1.0",
        "padding": padding,
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "direction": "Right", "stride": 0},
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(VECTORS)}, "unk_token": "[UNK]"},
    }


def _graph(weights, data_file, own_vector):
    """The numbers are those of the fields in onnx.proto."""
    table = _field(1, len(VECTORS)) + _field(1, 2) + _field(2, FLOAT) + _field(8, "table")
    if data_file:
        table += _field(13, _field(1, "location") + _field(2, data_file)) + _field(14, 1)
    else:
        table += _field(9, weights)
    graph = _field(1, _field(1, "table") + _field(1, "input_ids") + _field(2, "tokens") + _field(4, "Gather"))
    graph += _field(2, "tiny") + _field(5, table)
    graph += _field(11, _value("input_ids", INT64, 2)) + _field(12, _value("tokens", FLOAT, 3))
    if own_vector:
        axes = _field(5, _field(1, "axes") + _field(8, 1) + _field(20, 7))
        keepdims = _field(5, _field(1, "keepdims") + _field(3, 0) + _field(20, 2))
        graph += _field(
            1, _field(1, "tokens") + _field(2, "sentence_embedding") + _field(4, "ReduceSum") + axes + keepdims
        )
        graph += _field(12, _value("sentence_embedding", FLOAT, 2))
    return _field(1, 7) + _field(7, graph) + _field(8, _field(2, 11))


def _value(name, kind, rank):
    return _field(1, name) + _field(2, _field(1, _field(1, kind) + _field(2, _field(1, b"") * rank)))


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
