import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from indexfeed.model.errors import EmbedderError
from tests.conftest import need
from tests.embedders.default_model import need_default_model
from tests.embedders.tiny_model import write_model

POOLING = "1_Pooling/config.json"


@pytest.fixture(autouse=True)
def _extra():
    need(find_spec("onnxruntime"), "the embedding extra")


@pytest.fixture
def tiny(build, tmp_path):
    """A function that writes a model with the given properties, and builds an embedder for it."""

    def tiny(settings=None, **properties):
        write_model(tmp_path / "models/tiny", **properties)
        return build(model="models/tiny", **settings or {})

    return tiny


@pytest.fixture
def minilm(build):
    need_default_model()
    return build()


def test_the_default_model_knows_meanings(minilm):
    vectors = np.array(minilm.embed(["How do I fix my car?", "Automobile repair", "A recipe for pancakes"]))
    question, near, far = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    assert len(question) == 384
    assert question @ near > 0.5 > 0.2 > question @ far


def test_any_text_gets_the_same_vector_alone_and_in_a_batch(minilm):
    texts = ["", "\0", "a\ud800b", "wing " * 1600, "x" * 8000, "翼" * 8000, "lift and drag"]

    together = minilm.embed(texts)

    assert np.isfinite(together).all()
    assert together == [minilm.embed([text], hurry=True)[0] for text in texts]
    assert minilm.embed([]) == []


def test_the_default_model_reads_past_the_limit_in_its_tokenizer_file(minilm):
    within, other, beyond, same = minilm.embed(["a " * count + end for count in (500, 520) for end in ("cat", "dog")])

    assert within != other
    assert beyond == same


@pytest.mark.parametrize(("pooling", "vector"), [(None, [2, 1]), ("cls", [1, 0]), ("last", [0, 2]), ("max", [5, 2])])
def test_pooling_covers_the_texts_own_tokens(tiny, pooling, vector):
    assert tiny({"pooling": pooling} if pooling else {}).embed(["a c b"]) == [vector]


@pytest.mark.parametrize(
    "config", [{"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {"pooling_mode": "cls"}]
)
def test_the_models_files_choose_the_pooling(tiny, config):
    assert tiny(configs={POOLING: config}).embed(["a c b"]) == [[1, 0]]


def test_a_models_own_vector_is_used_unless_pooling_is_set(tiny):
    assert tiny(own_vector=True).embed(["a c b"]) == [[6, 3]]
    assert tiny({"pooling": "mean"}, own_vector=True).embed(["a c b"]) == [[2, 1]]


@pytest.mark.parametrize(
    ("settings", "configs", "tokens"),
    [
        ({}, {}, 512),
        ({}, {"tokenizer_config.json": {"model_max_length": 10**30}}, 512),
        ({}, {"config.json": {"max_position_embeddings": 100}}, 100),
        ({}, {"sentence_bert_config.json": {"max_seq_length": 256}}, 256),
        ({"max_tokens": 600}, {"config.json": {"max_position_embeddings": 8192}}, 600),
    ],
)
def test_a_long_text_is_cut(tiny, settings, configs, tokens):
    assert tiny(settings, own_vector=True, configs=configs).embed(["a " * 1000]) == [[tokens, 0]]


def test_the_quantized_file_comes_first_unless_file_is_set(tiny):
    tiny(graph="onnx/model_quantized.onnx", own_vector=True)

    assert tiny(graph="onnx/model.onnx").embed(["a a"]) == [[2, 0]]
    assert tiny({"file": "onnx/model.onnx"}).embed(["a a"]) == [[1, 0]]


def test_the_digest_follows_what_changes_vectors_and_nothing_else(tiny, build, tmp_path):
    usual = tiny().model()
    shutil.copytree(tmp_path / "models/tiny", tmp_path / "copy")

    assert build(model="copy", threads=1, pooling="mean", max_tokens=512).model() == usual
    others = [tiny({"pooling": "cls"}).model(), tiny({"max_tokens": 9}).model(), tiny(own_vector=True).model()]
    assert len({usual, *others}) == 4


def test_changed_weights_in_a_data_file_change_the_digest_and_the_vectors(tiny, build, tmp_path):
    embedder = tiny(graph="onnx/model.onnx", data_file="weights")
    before = embedder.model()
    assert embedder.embed(["a"]) == [[1, 0]]

    weights = tmp_path / "models/tiny/onnx/weights"
    weights.write_bytes(bytes(weights.stat().st_size))
    os.utime(weights, (1, 1))

    assert build(model="models/tiny").model() != before
    assert build(model="models/tiny").embed(["a"]) == [[0, 0]]


def test_a_model_is_loaded_once_in_a_process_and_not_for_its_digest(tiny, build, monkeypatch):
    from indexfeed.embedders import onnx_session

    loads, load = [], onnx_session._load_graph
    monkeypatch.setattr(onnx_session, "_load_graph", lambda files: loads.append(files) or load(files))

    tiny().model()
    assert loads == []
    for _ in range(3):
        build(model="models/tiny").embed(["a"])
    assert len(loads) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "models/tyni"}, r"embedding\.model: there is no folder .*tyni"),
        ({"model": "./modles/tiny"}, r"embedding\.model: there is no folder .*modles"),
        ({"model": "tiny"}, "there is no folder .*OWNER/NAME"),
        ({"model": "models/tiny/model.onnx"}, "is a file; name the model's folder"),
        ({"model": "models"}, r"has none of onnx/model_quantized\.onnx"),
        ({"file": "other.onnx"}, r"has no file other\.onnx"),
        ({"revision": "v2"}, r"embedding\.revision: is for a model on the hub"),
        ({"max_tokens": 101}, r"embedding\.max_tokens: the model takes at most 100"),
        ({"pooling": "sentence_embedding"}, r"has no output for pooling.*\(it has tokens\)"),
    ],
)
def test_a_wrong_setting_is_explained(tiny, build, settings, message):
    tiny(configs={"config.json": {"max_position_embeddings": 100}})

    with pytest.raises(EmbedderError, match=message):
        build(**{"model": "models/tiny", **settings}).embed(["a"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.onnx", "", "is empty"),
        ("model.onnx", "version https://git-lfs.github.com/spec/v1", r"model\.onnx cannot be loaded"),
        ("tokenizer.json", "{", r"tokenizer\.json cannot be loaded"),
        ("tokenizer.json", None, r"has no tokenizer\.json"),
        ("weights", None, "cannot read the model's file .*weights"),
        (POOLING, "{", "is not JSON"),
        (POOLING, '{"pooling_mode_weightedmean_tokens": true}', "pools by weightedmean_tokens.*set pooling"),
    ],
)
def test_a_damaged_model_is_explained(tiny, tmp_path, name, content, message):
    embedder = tiny(data_file="weights", configs={POOLING: {}})
    path = tmp_path / "models/tiny" / name
    path.unlink()
    if content is not None:
        path.write_text(content)

    with pytest.raises(EmbedderError, match=message):
        embedder.embed(["a"])


def test_a_missing_extra_gives_the_command_that_installs_it(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    with pytest.raises(EmbedderError, match=r"pip install '\.\[embedding\]'"):
        tiny().model()


def test_importing_the_embedder_loads_none_of_its_libraries():
    program = "import sys, indexfeed.embedders.onnx; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert not {"onnxruntime", "tokenizers", "huggingface_hub"}.intersection(modules)
