import threading
import time

import pytest

from indexfeed.embedders import background
from indexfeed.model.errors import EmbedderError, JobError
from tests.servers.embeddings import EmbeddingService, json_page, refusal
from tests.servers.site import Page, html

TEXTS = [f"text number{number}" for number in range(11)]
KEY = "sk-correct-horse-battery-staple"


@pytest.fixture
def service():
    with EmbeddingService(dimensions=8) as server:
        yield server


@pytest.fixture
def connect(build, service):
    return lambda **settings: build(**{"type": "openai", "url": service.url, "model": "small", **settings})


def items(*vectors, indexes=(0, 1)):
    return json_page({"data": [{"index": at, "embedding": one} for at, one in zip(indexes, vectors, strict=False)]})


def test_texts_go_in_batches_and_their_vectors_come_back_in_order(connect, service):
    service.fault = lambda texts: time.sleep(0.1 if TEXTS[0] in texts else 0)

    assert connect(batch_size=4).embed(TEXTS) == [service.vector(text) for text in TEXTS]
    assert sorted(len(request["input"]) for request in service.requests) == [3, 4, 4]


def test_requests_are_in_flight_together(connect, service):
    together = threading.Barrier(3, timeout=10)
    service.fault = lambda texts: together.wait() and None

    assert len(connect(batch_size=1, in_flight=3, retry_for="0s").embed(TEXTS[:6])) == 6


def test_vectors_are_ordered_by_their_index(connect, service):
    service.fault = lambda texts: items([2], [1], indexes=(1, 0))

    assert connect().embed(["a", "b"]) == [[1], [2]]


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/embeddings"])
def test_the_url_may_end_anywhere_before_or_at_the_route(connect, service, path):
    assert connect(url=service.site.url + path).embed(["a"]) == [service.vector("a")]


def test_a_url_with_another_path_is_taken_as_it_is(connect, service):
    service.site.pages = {"/v1beta/openai/embeddings": service.site.pages["/v1/embeddings"]}

    assert connect(url=f"{service.site.url}/v1beta/openai").embed(["a"]) == [service.vector("a")]


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://me:secret@127.0.0.1:1", "http://127.0.0.1:1/v1?key=secret"])
def test_a_wrong_url_is_refused_with_the_job_file(connect, url):
    with pytest.raises(JobError, match=r"embedding\.url: must") as caught:
        connect(url=url)
    assert "secret" not in str(caught.value)


def test_the_key_is_a_bearer_token_and_is_in_no_error(connect, service):
    service.api_key = KEY

    assert connect(api_key=KEY).embed(["a"]) == [service.vector("a")]
    with pytest.raises(EmbedderError, match="needs api_key"):
        connect().embed(["a"])
    with pytest.raises(EmbedderError, match=r"refuses the api_key \(401\).*Incorrect") as caught:
        connect(api_key="sk-wrong-key").embed(["a"])
    assert "sk-wrong-key" not in str(caught.value)


@pytest.mark.parametrize("key", [{"env": "INDEXFEED_NO_SUCH_KEY"}, "two\nlines"])
def test_an_unusable_key_fails_only_when_it_is_needed(connect, key):
    embedder = connect(api_key=key)

    assert embedder.model() == connect().model()
    with pytest.raises(EmbedderError, match=r"embedding\.api_key: "):
        embedder.embed(["a"])


def test_the_model_is_known_by_its_name_and_dimensions_alone(connect, service):
    assert connect().model() == connect(url=f"{service.url}/other", batch_size=1).model()
    assert len({connect().model(), connect(model="large").model(), connect(dimensions=4).model()}) == 3
    assert service.requests == []


def test_dimensions_are_asked_for_and_checked(connect, service):
    assert connect(dimensions=4).embed(["a"]) == [service.vector("a", 4)]

    service.fault = lambda texts: items([1, 2])
    with pytest.raises(EmbedderError, match="ignores dimensions, and gives 2"):
        connect(dimensions=4).embed(["a"])


def test_blank_and_broken_texts_get_vectors(connect, service):
    assert len(connect().embed(["", " \n", "a\0b", "a\ud800b"])) == 4
    assert service.texts == [".", ".", "a b", "a b"]
    assert connect().embed([]) == []


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (items([1]), "1 vectors for 2 texts"),
        (items([1], [2], indexes=(0, 0)), "not numbered from 0 to 1"),
        (items([1], [1, 2]), "differ in length"),
        (items([], []), "are empty"),
        (items([None], [1]), "without vectors"),
        (json_page({"error": "no model is loaded"}), "without vectors.*no model is loaded"),
        (html("Sign in"), "a web page; check url: Sign in"),
        (Page(b"OK\xff"), "not JSON"),
        (Page("404 page not found", 404), "is not an embeddings API; check url"),
        (refusal(404, 'model "small" not found, try pulling it first'), 'does not know the model "small".*pulling'),
        (refusal(400, "This model does not support specifying dimensions."), "refuses to embed.*does not support"),
        (refusal(413, "Too large"), r"refuses to embed.*\(413\)"),
    ],
)
def test_a_wrong_answer_is_explained(connect, service, page, message):
    service.fault = lambda texts: page

    with pytest.raises(EmbedderError, match=message):
        connect().embed(["a", "b"])
    assert len(service.requests) <= 2


@pytest.mark.parametrize(
    "page",
    [
        refusal(413, "batch size 11 > maximum allowed batch size 3"),
        refusal(400, "Requested 400000 tokens, max 300000 tokens per request"),
        refusal(429, "Request too large for small on tokens per min (TPM)"),
        refusal(422, "Höchstens drei Texte"),
    ],
)
def test_a_batch_that_is_too_large_is_halved(connect, service, page):
    service.fault = lambda texts: page if len(texts) > 3 else None

    assert connect().embed(TEXTS) == [service.vector(text) for text in TEXTS]


@pytest.mark.parametrize(
    "page",
    [
        refusal(400, "This model's maximum context length is 8192 tokens"),
        refusal(413, "`inputs` must have less than 512 tokens"),
        refusal(500, "input is too large to process. increase the physical batch size"),
        refusal(400, "Der Text ist zu lang"),
    ],
)
def test_only_the_text_that_is_too_long_is_cut(connect, service, page):
    service.fault = lambda texts: page if max(map(len, texts)) > 1000 else None
    long, fitting = "word " * 1600, "other " * 160

    vectors = connect().embed(["first", long, fitting])

    cut = next(text for text in service.texts if text.startswith("word"))
    assert 750 <= len(cut) <= 1000
    assert vectors == [service.vector("first"), service.vector(cut), service.vector(fitting)]


def test_a_busy_service_is_retried_with_the_same_texts(connect, service):
    pages = [refusal(429, "Rate limit reached on tokens per min"), refusal(500, "The server had an error")]
    service.fault = lambda texts: pages.pop() if pages else None

    assert len(connect().embed(TEXTS)) == len(TEXTS)
    assert [request["input"] for request in service.requests] == [TEXTS] * 3


def test_a_service_that_stays_down_is_given_up(connect, service):
    service.down = True

    with pytest.raises(EmbedderError, match="keeps answering 503"):
        connect(retry_for="50ms").embed(["a"])


def test_in_a_hurry_nothing_is_retried(connect, service):
    service.down = True

    with pytest.raises(EmbedderError, match="503"):
        connect().embed(["a"], hurry=True)
    assert len(service.requests) == 1


def test_in_a_hurry_all_requests_together_have_one_time_limit(connect, service, monkeypatch):
    monkeypatch.setattr(background, "HURRY_SECONDS", 0.5)
    service.fault = lambda texts: time.sleep(0.1) or refusal(413, "Too large")

    with pytest.raises(EmbedderError, match=r"did not answer within 0\.5 s"):
        connect().embed(["word " * 1600], hurry=True)
