"""The `openai` embedder, for any service that has OpenAI's `POST /embeddings`."""

import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import wait

import msgspec
from pydantic import Field, field_validator
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from indexfeed.clients.http.service import HttpClient, HttpSettings, Reply, Signer, excerpt, said
from indexfeed.clients.http.transport import TlsSettings
from indexfeed.embedders import background
from indexfeed.embedders.text import cleaned
from indexfeed.model.batches import batched
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.embedder import Embedder, EmbedderSettings
from indexfeed.model.digest import digest
from indexfeed.model.errors import EmbedderError, JobError
from indexfeed.model.fan_out import in_parallel
from indexfeed.model.secrecy import conceal
from indexfeed.model.settings.base import Duration, PositiveDuration, Secret, duration

Vectors = list[list[float]]

_PATH = "/embeddings"
_SHORT_TEXT = "a short text"
"""No service refuses this for its size, so no text is cut shorter."""
_TOO_LARGE = re.compile(
    rb"too (long|large|big)|context (length|size)|batch size|less than \d+ tokens|tokens per request", re.IGNORECASE
)


class OpenAiSettings(EmbedderSettings, TlsSettings):
    url: str
    """The base of the API, such as `https://api.openai.com/v1`. An address with no path gets `/v1`."""
    model: str = Field(min_length=1)
    """The model's name at that service. On Azure, the name of the deployment."""
    api_key: Secret | None = None
    """Sent as a bearer token."""
    dimensions: int | None = Field(None, ge=1)
    """Asks for vectors of this length, from a model that can shorten its own."""
    batch_size: int = Field(32, ge=1, le=2048)
    """How many texts go in one request."""
    in_flight: int = Field(4, ge=1, le=32)
    """How many requests are sent at the same time."""
    timeout: PositiveDuration = duration("2m")
    """How long to wait for an answer. A search waits 10 seconds at most."""
    retry_for: Duration = duration("2m")
    """How long to keep retrying a service that is busy, or that became unreachable. A search does not retry."""

    @field_validator("url")
    @classmethod
    def _base_of_the_api(cls, text: str) -> str:
        text = text.strip().rstrip("/")
        if "@" in text:
            raise ValueError("must not hold a user or a password; set api_key")
        try:
            url = parse_url(text)
        except LocationParseError:
            url = None
        if not url or url.scheme not in ("http", "https") or not url.host or "?" in text or "#" in text:
            raise ValueError("must be like https://HOST:PORT/v1, with nothing after its path")
        return text.removesuffix(_PATH) if url.path else f"{text}/v1"


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int | None = None


class _Answer(msgspec.Struct):
    data: list[_Item]


class OpenAiEmbedder(Embedder[OpenAiSettings]):
    settings_model = OpenAiSettings

    def __init__(self, settings: OpenAiSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.texts_at_once = settings.batch_size * settings.in_flight
        self._address = settings.url + _PATH
        self._clients: dict[bool, HttpClient] = {}
        """By whether they are for callers in a hurry."""
        self._lock = threading.Lock()

    def model(self) -> str:
        return digest(["openai", self.settings.model, self.settings.dimensions])

    def embed(self, texts: Sequence[str], *, hurry: bool = False) -> Vectors:
        client = self._client(hurry)
        if not hurry:
            return self._embed_all(client, texts)
        # A socket's timeout does not bound the whole: a name is looked up first, and an answer may trickle in.
        vectors = background.in_background(lambda: self._embed_all(client, texts))
        if not wait([vectors], background.HURRY_SECONDS).done:
            raise EmbedderError(f"{self._address} did not answer within {background.HURRY_SECONDS:g} s")
        return vectors.result()

    def close(self) -> None:
        with self._lock:
            for client in self._clients.values():
                client.close()

    def _embed_all(self, client: HttpClient, texts: Sequence[str]) -> Vectors:
        def embed_numbered(task: tuple[int, list[str]]) -> Iterator[tuple[int, Vectors]]:
            number, batch = task
            yield number, self._embed_batch(client, batch)

        batches = enumerate(batched(map(cleaned, texts), self.settings.batch_size))
        answers = sorted(in_parallel(embed_numbered, batches, self.settings.in_flight))
        vectors = [vector for _, batch in answers for vector in batch]
        self._check_lengths(vectors)
        return vectors

    def _embed_batch(self, client: HttpClient, texts: list[str]) -> Vectors:
        """A batch that is too large is halved, and a single text that is too long loses its last quarter."""
        reply = self._post(client, texts)
        if reply.status == 200:
            return self._vectors_in(reply.data, len(texts))
        if self._texts_are_at_fault(client, reply):
            if len(texts) > 1:
                middle = len(texts) // 2
                return self._embed_batch(client, texts[:middle]) + self._embed_batch(client, texts[middle:])
            if len(texts[0]) > len(_SHORT_TEXT):
                return self._embed_batch(client, [cleaned(texts[0][: len(texts[0]) * 3 // 4])])
        raise EmbedderError(f"{self._address} {self._problem(reply)} {said(reply.status, reply.data)}")

    def _texts_are_at_fault(self, client: HttpClient, reply: Reply) -> bool:
        """Each service has its own words for a limit. Where they are unknown, a short text shows what was wrong."""
        if _is_too_large(reply.status, reply.data):
            return True
        return reply.status in (400, 422) and self._post(client, [_SHORT_TEXT]).status == 200

    def _post(self, client: HttpClient, texts: list[str]) -> Reply:
        body: dict[str, object] = {"model": self.settings.model, "input": texts, "encoding_format": "float"}
        if self.settings.dimensions:
            body["dimensions"] = self.settings.dimensions

        def expected(status: int, data: bytes) -> bool:
            return status == 401 or _is_too_large(status, data)

        return client.request("POST", _PATH, msgspec.json.encode(body), expected=expected)

    def _problem(self, reply: Reply) -> str:
        if reply.status in (401, 403):
            return "refuses the api_key" if self.settings.api_key else "needs api_key"
        if reply.status == 404 and re.search(rb"model|deployment", reply.data, re.IGNORECASE):
            return f'does not know the model "{self.settings.model}"'
        if reply.status in (404, 405):
            return "is not an embeddings API; check url"
        return f'refuses to embed with the model "{self.settings.model}"'

    def _vectors_in(self, data: bytes, count: int) -> Vectors:
        try:
            items = msgspec.json.decode(data, type=_Answer).data
        except msgspec.ValidationError as error:
            raise EmbedderError(f"{self._address} answers without vectors ({error}): {excerpt(data):.200}") from None
        except ValueError:
            what = "a web page" if data.lstrip().startswith(b"<") else "something that is not JSON"
            raise EmbedderError(f"{self._address} answers with {what}; check url: {excerpt(data):.200}") from None
        if len(items) != count:
            raise EmbedderError(f"{self._address} answers with {len(items)} vectors for {count} texts")
        by_index = {place if item.index is None else item.index: item.embedding for place, item in enumerate(items)}
        if sorted(by_index) != list(range(count)):
            raise EmbedderError(f"{self._address} answers with vectors that are not numbered from 0 to {count - 1}")
        return [by_index[index] for index in range(count)]

    def _check_lengths(self, vectors: Vectors) -> None:
        lengths = {len(vector) for vector in vectors}
        if len(lengths) > 1 or 0 in lengths:
            raise EmbedderError(f"{self._address} answers with vectors that are empty or differ in length")
        if self.settings.dimensions and lengths - {self.settings.dimensions}:
            raise EmbedderError(f"{self._address} ignores dimensions, and gives {lengths.pop()}; remove that setting")

    def _client(self, hurry: bool) -> HttpClient:
        with self._lock:
            if hurry not in self._clients:
                try:
                    settings = _http_settings(self.settings, hurry)
                    self._clients[hurry] = HttpClient(settings, self.context, EmbedderError, self._signer())
                except JobError as error:  # a search that lacks the key can still go on by words
                    raise EmbedderError(str(error)) from None
            return self._clients[hurry]

    def _signer(self) -> Signer | None:
        if not self.settings.api_key:
            return None
        key = self.context.reveal("api_key", self.settings.api_key).strip()
        conceal(key)
        if not re.fullmatch(r"[!-~]+", key):
            raise self.context.error("api_key", "is empty, or holds a space or a character that is not ASCII")
        return lambda method, url, body: {"Authorization": f"Bearer {key}"}


def _http_settings(settings: OpenAiSettings, hurry: bool) -> HttpSettings:
    tls = {key: getattr(settings, key) for key in TlsSettings.model_fields}
    timeout, retry_for = settings.timeout, settings.retry_for
    if hurry:
        timeout, retry_for = min(timeout, background.HURRY_SECONDS), 0
    return HttpSettings.model_construct(url=[settings.url], timeout=timeout, retry_for=retry_for, **tls)


def _is_too_large(status: int, data: bytes) -> bool:
    """llama.cpp says so with 500. OpenAI uses 429 for a request that alone is over a minute's limit."""
    if status == 429:
        return b"request too large" in data.lower()
    return status == 413 or (status in (400, 422, 500) and bool(_TOO_LARGE.search(data)))
