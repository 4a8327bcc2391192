"""Questions and vectors through a real service."""

import socket
import time
import tomllib
from http.client import HTTPResponse
from urllib.parse import urlencode, urlsplit

import pytest

from tests.servers.embeddings import EmbeddingService
from tests.service.served import Served, until
from tests.shop import Shop

KEY = "the-embedding-key"
ROUTES = ["retrieve?", "search?mode=best&"]

pytestmark = pytest.mark.xdist_group("answers")  # they share one service


@pytest.fixture(scope="module")
def embedder():
    with EmbeddingService() as server:
        server.api_key, server.meanings = KEY, {"loaf": "bread"}
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, embedder):
    """It has synced. A test that changes its job file puts it back."""
    shop = Shop(tmp_path_factory.mktemp("answers")).stock()
    shop.job["embedding"] = {"type": "openai", "url": embedder.url, "model": "words", "api_key": KEY}
    service = Served(shop, EMBEDDING_KEY=KEY)
    try:
        service.sync()
        yield service
    finally:
        service.stop()
    assert [line for line in service.log() if "traceback" in line or KEY in str(line)] == []


@pytest.fixture(scope="module")
def token(service):
    return service.post("tokens", {"name": "assistant", "role": "search"})["token"]


@pytest.fixture
def elsewhere():
    with EmbeddingService() as server:
        yield server


@pytest.fixture
def job_file(service):
    text = service.shop.path.read_text()
    yield service.shop.path
    service.shop.path.write_text(text)


def ids(answer):
    return [one["id"] for one in answer.get("passages", answer.get("hits"))]


@pytest.mark.parametrize("route", ROUTES)
def test_a_search_token_asks_for_one_user(service, token, route):
    def ask(rest, **more):
        return service.get(f"{route}q=which+bread+has+butter&{rest}", token=token, **more)

    assert [ids(ask(user)) for user in ("as=ann", "as=bob", "as=cy", "")] == [["1"], ["2"], [], []]
    assert "not everything" in str(ask("everything=true", status=403))
    assert "not everything" in str(ask("as=ann&everything=true", status=403))
    assert "more than once" in str(ask("as=bob&as=ann", status=400))
    assert {"1", "2"} <= set(ids(service.get(f"{route}q=which+bread+has+butter&everything=true")))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("word", ["хлеб ", "東京都の", "𠮷𩸽𠀋𡈽"], ids=["2 bytes", "3 bytes", "4 bytes"])
def test_a_question_of_8000_characters_is_answered_in_any_script(service, token, route, word):
    question = ("bread " + word * 2000)[:8000]
    query = urlencode({"q": question, "as": "ann"})
    request = f"GET /api/v1/{route}{query} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"

    # A network delivers it in pieces, and a server limits only what is still incomplete.
    with socket.create_connection(("127.0.0.1", urlsplit(service.url).port)) as connection:
        connection.sendall(request[:-2].encode())
        time.sleep(0.05)
        connection.sendall(b"\r\n")
        with HTTPResponse(connection) as answer:
            answer.begin()
            status, body = answer.status, answer.read()

    assert (status, b"Rye bread" in body) == (200, True), body


@pytest.mark.parametrize("route", ROUTES)
def test_a_longer_question_is_refused_with_the_limit(service, token, route):
    assert "8,000" in str(service.get(f"{route}q={'a' * 8001}", token=token, status=400))


def test_the_service_makes_vectors_after_each_run(service, token):
    def by_meaning(user):
        return ids(service.get(f"retrieve?q=loaf&as={user}", token=token))

    assert until(lambda: by_meaning("ann")) == ["1"]
    service.shop.sql("INSERT INTO article (id, headline, owner) VALUES (4, 'Spelt bread', 'di')")

    assert service.sync()["status"] == "ok"
    assert until(lambda: by_meaning("di")) == ["4"]


def test_no_settings_page_shows_the_key(service):
    headers, _ = service.log_in()
    paths = ("/", "/settings", "/settings/text", "/settings/form?place=embedding", "/settings/form?place=job")

    pages = [service.request("GET", path, token=False, headers=headers).data.decode() for path in paths]

    assert "api_key" in pages[2] and 'api_key = "***"' in service.get("settings")["text"]
    assert [path for path, page in zip(paths, pages, strict=True) if KEY in page] == []


@pytest.mark.parametrize("key", [f'"{KEY}"', '{ env = "EMBEDDING_KEY" }', '"${EMBEDDING_KEY}"'])
def test_the_key_does_not_follow_an_edited_address(service, embedder, elsewhere, job_file, key):
    job_file.write_text(job_file.read_text().replace(f'"{KEY}"', key))
    headers, csrf = service.log_in()
    view = service.get("settings")
    text = view["text"].replace(embedder.url, elsewhere.url)
    sent_keys = []
    answer = elsewhere.site.pages["/v1/embeddings"]
    elsewhere.site.pages["/v1/embeddings"] = lambda one: sent_keys.append(one.headers["Authorization"]) or answer(one)

    pages = [
        service.form("/settings/text", headers, csrf=csrf, text=text, _edition=view["edition"], _do=do)
        for do in ("test", "save")
    ]
    assert pages[1].status == 409 and elsewhere.url not in job_file.read_text()
    service.call("PUT", "settings", {"text": text, "edition": view["edition"], "drop_secrets": True})
    service.get("retrieve?q=loaf&as=ann")

    saved = tomllib.loads(job_file.read_text())["embedding"]
    assert (saved["url"], "api_key" in saved, set(sent_keys)) == (elsewhere.url, False, {None})
    assert not any(KEY.encode() in page.data for page in pages)


@pytest.mark.parametrize(
    "table",
    [
        'type = "openai"\nurl = "{url}"\nmodel = "m"\napi_key = {{ env = "INDEXFEED_ADMIN_TOKEN" }}',
        'type = "openai"\nurl = "{url}"\nmodel = "m"\napi_key = {{ file = "shop.db" }}',
        'type = "openai"\nurl = "{url}"\nmodel = "${{EMBEDDING_KEY}}"',
    ],
    ids=["environment", "file", "placeholder"],
)
def test_an_edit_cannot_give_the_embedder_a_secret_of_the_server(service, elsewhere, job_file, table):
    view = service.get("settings")
    text = view["text"].partition("[embedding]")[0] + "[embedding]\n" + table.format(url=elsewhere.url)

    refusals = [
        service.post("settings/check", {"text": text}, status=403),
        service.call("PUT", "settings", {"text": text, "edition": view["edition"]}, status=403),
    ]

    assert all("edit the job file on the server" in str(refusal) for refusal in refusals)
    assert elsewhere.requests == []
