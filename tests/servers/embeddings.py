"""A stand-in for a service with OpenAI's embeddings API. Texts that share words get vectors that point the same way."""

import json
import re
from hashlib import shake_128

from tests.servers.site import Page, Site


def json_page(value, status=200, **headers):
    return Page(json.dumps(value), status, {"Content-Type": "application/json", **headers})


def refusal(status, message, **headers):
    return json_page({"error": {"message": message, "type": "invalid_request_error"}}, status, **headers)


class EmbeddingService:
    def __init__(self, dimensions=64):
        self.texts = []
        """Every text that it embedded, in order. Those of a request that it refused are not here."""
        self.requests = []
        """The body of every request, refused or not."""
        self.down = False
        """Whether it answers 503."""
        self.salt = ""
        """Changing it changes all vectors, as a swapped model would."""
        self.dimensions = dimensions
        self.meanings = {}
        """For a word in lower case, the word whose direction it takes."""
        self.api_key = None
        """If set, the only key that it accepts."""
        self.models = None
        """If set, the only models that it knows."""
        self.fault = lambda texts: None
        """May return a Page to send in place of the vectors of these texts."""
        self.site = Site()
        self.site.pages["/v1/embeddings"] = self._answer
        self.url = f"{self.site.url}/v1"

    def __enter__(self):
        self.site.__enter__()
        return self

    def __exit__(self, *_):
        self.site.stop()

    def vector(self, text, dimensions=None):
        """The sum of the directions of the text's words, with a length of 1."""
        words = re.findall(r"\w+", text.lower()) or [""]
        directions = [self._direction(word, dimensions or self.dimensions) for word in words]
        total = [sum(column) for column in zip(*directions, strict=True)]
        length = sum(value * value for value in total) ** 0.5
        return [value / length for value in total]

    def _direction(self, word, dimensions):
        seed = f"{self.salt}/{self.meanings.get(word, word)}"
        return [byte - 127.5 for byte in shake_128(seed.encode()).digest(dimensions)]

    def _answer(self, request):
        body = json.loads(request.body)
        self.requests.append(body)
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if page := self._refusal(request.headers["Authorization"], body["model"], texts):
            return page
        self.texts.extend(texts)
        data = [
            {"object": "embedding", "index": index, "embedding": self.vector(text, body.get("dimensions"))}
            for index, text in enumerate(texts)
        ]
        return json_page({"object": "list", "data": data, "model": body["model"]})

    def _refusal(self, authorization, model, texts):
        if self.down:
            return refusal(503, "The server is overloaded or not ready yet.")
        if self.api_key and authorization != f"Bearer {self.api_key}":
            return refusal(401, f"Incorrect API key provided: {str(authorization).removeprefix('Bearer ')}.")
        if self.models and model not in self.models:
            return refusal(404, f"The model `{model}` does not exist or you do not have access to it.")
        if not texts or "" in texts:
            return refusal(400, "'$.input' is invalid.")
        return self.fault(texts)
