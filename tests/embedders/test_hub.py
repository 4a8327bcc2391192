"""Downloads, by the hub's real client from a stand-in for the hub."""

import threading
from hashlib import sha1
from importlib.util import find_spec
from urllib.parse import urlsplit

import pytest

from indexfeed.embedders import background
from indexfeed.model.errors import EmbedderError
from tests.conftest import need
from tests.embedders.tiny_model import write_model
from tests.servers import site as sites
from tests.servers.embeddings import json_page
from tests.servers.site import Page

NAME, COMMIT = "acme/tiny", "c" * 40


class Hub:
    def __init__(self, site, folder):
        self.site = site
        self.files = {
            one.relative_to(folder).as_posix(): one.read_bytes() for one in folder.rglob("*") if one.is_file()
        }
        self.is_open = threading.Event()
        """While it is not set, requests wait."""
        self.is_open.set()
        site.otherwise = self._answer

    def _answer(self, request):
        self.is_open.wait(10)
        path = urlsplit(request.path).path
        if NAME not in path:
            return Page(status=404, headers={"X-Error-Code": "RepoNotFound"})
        if "/tree/" in path:
            listed = [
                {"type": "file", "path": name, "size": len(data), "oid": sha1(data).hexdigest()}
                for name, data in self.files.items()
            ]
            return json_page(listed)
        if "/resolve/" in path:
            data = self.files[path.split("/", 5)[5]]
            headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{sha1(data).hexdigest()}"', "Content-Length": len(data)}
            return Page(b"" if request.command == "HEAD" else data, headers=headers | {"Connection": "close"})
        if "/revision/" in path and not path.endswith("/main"):
            return Page(status=404, headers={"X-Error-Code": "RevisionNotFound"})
        return json_page({"id": NAME, "sha": COMMIT})


@pytest.fixture
def hub(site, tmp_path, monkeypatch):
    need(find_spec("onnxruntime"), "the embedding extra")
    from huggingface_hub import constants

    monkeypatch.setattr(sites._Handler, "do_HEAD", sites._Handler.do_GET, raising=False)
    monkeypatch.setattr(constants, "ENDPOINT", site.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", site.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("indexfeed.embedders.hub._downloads", {})
    configs = {"1_Pooling/config.json": {"pooling_mode_cls_token": True}, "onnx/model.onnx": "not wanted"}
    folder = write_model(
        tmp_path / "published", graph="onnx/model_quantized.onnx", data_file="weights", configs=configs
    )
    return Hub(site, folder)


def test_only_what_is_needed_is_downloaded_once_and_quietly(hub, build, capfd):
    assert build(model=NAME).embed(["c a"]) == [[5, 1]]
    assert not any(path.endswith("/model.onnx") for path in hub.site.asked())
    assert capfd.readouterr() == ("", "")
    hub.site.log.clear()

    assert build(model=NAME).model() == build(model="published").model()
    assert build(model=NAME, revision=COMMIT).embed(["b a"], hurry=True) == [[0, 2]]
    assert hub.site.log == []


@pytest.mark.parametrize("lost", ["1_Pooling/config.json", "onnx/weights", "onnx/model_quantized.onnx"])
def test_an_interrupted_download_is_completed(hub, build, tmp_path, lost):
    whole = build(model=NAME).model()
    (tmp_path / "cache/models--acme--tiny/snapshots" / COMMIT / lost).unlink()

    assert build(model=NAME).model() == whole


def test_offline_the_files_that_another_program_cached_are_used(hub, build, monkeypatch):
    import huggingface_hub

    for name in hub.files:
        huggingface_hub.hf_hub_download(NAME, name)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    assert build(model=NAME).embed(["c a"]) == [[5, 1]]


def test_in_a_hurry_a_slow_download_is_left_running(hub, build, monkeypatch):
    monkeypatch.setattr(background, "HURRY_SECONDS", 0.05)
    hub.is_open.clear()

    for _ in range(2):
        with pytest.raises(EmbedderError, match="has not been downloaded yet"):
            build(model=NAME).embed(["a"], hurry=True)
    hub.is_open.set()

    assert build(model=NAME).embed(["a"]) == [[1, 0]]
    assert sum("/tree/" in path for path in hub.site.asked()) == 1


def test_after_a_failed_download_only_a_sync_asks_again_at_once(hub, build):
    asked = []
    for hurry in (True, True, False):
        with pytest.raises(EmbedderError, match="acme/other is neither a folder nor a model on the hub"):
            build(model="acme/other").embed(["a"], hurry=hurry)
        asked.append(len(hub.site.log))

    assert asked[0] == asked[1] < asked[2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"revision": "v2"}, "has no revision v2"),
        ({"file": "x.onnx"}, r"has no file x\.onnx"),
        ({"model": "acme/two--hyphens"}, "there is no folder"),
    ],
)
def test_what_the_hub_lacks_is_named(hub, build, settings, message):
    with pytest.raises(EmbedderError, match=message):
        build(**{"model": NAME, **settings}).model()


def test_a_hub_that_cannot_be_reached_is_named(hub, build):
    hub.site.stop()

    with pytest.raises(EmbedderError, match="acme/tiny is not a folder, and cannot be downloaded from the hub"):
        build(model=NAME).model()
