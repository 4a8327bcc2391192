"""An HTTP proxy on loopback, in front of a real engine, whose every fault a test can order."""

import gzip
import json
import socket
import ssl
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.clients.certificates import certify

# The proxy writes these itself. Bodies are handed over unzipped.
FRAMING = {"connection", "content-encoding", "content-length", "transfer-encoding"}


class Cut(Exception):
    """Raised by a fault, it closes the connection with no answer."""


@dataclass
class Answer:
    """A `body` that is not bytes is sent as JSON. With `cut_at`, the connection ends after so many bytes of it."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None

    def json(self):
        return json.loads(self.body) if isinstance(self.body, bytes) else self.body


@dataclass
class Request:
    """`path` includes the query. `headers` are as they came, with their names in lower case."""

    method: str
    path: str
    headers: dict
    body: bytes = field(repr=False)
    engine_port: int = field(repr=False)

    def json(self):
        return json.loads(self.body)

    def lines(self):
        """The JSON values of a bulk request."""
        return [json.loads(line) for line in self.body.splitlines() if line]

    def forward(self, **changes):
        """Delivers it, with those attributes changed, and returns the engine's answer. It may be called at any time."""
        request = replace(self, **changes)
        headers = {key: value for key, value in request.headers.items() if key not in {*FRAMING, "accept-encoding"}}
        try:
            with closing(HTTPConnection("127.0.0.1", self.engine_port, timeout=120)) as connection:
                connection.request(request.method, request.path, request.body or None, headers)
                response = connection.getresponse()
                return Answer(response.status, response.read(), {k.lower(): v for k, v in response.getheaders()})
        except (OSError, HTTPException) as error:
            raise Cut(f"the engine did not answer: {error}") from error


class Proxy:
    """Calls `fault` with each Request, in its connection's thread. `fault` can be replaced at any time. It may

    - return None, and the request is forwarded;
    - return an Answer, its own or one that it got from `request.forward()` and perhaps changed;
    - raise Cut, before or after forwarding;
    - call `proxy.hold(request)` and then answer, cut or `proxy.stall()`; `proxy.deliver()` forwards it later.

    Any other exception in it is raised again when the proxy closes.

    Given a folder as `tls`, it serves TLS as localhost, and the file `ca` verifies it. With `demand_certificate`, it
    only talks to a client that shows the files `client_certificate` and `client_key`.
    """

    def __init__(self, engine_url, fault=None, *, tls=None, demand_certificate=False):
        self.fault = fault
        self.requests, self.held = [], []
        self._engine = urlsplit(engine_url)
        self._errors, self._connections = [], set()
        self._released, self._closing = threading.Event(), False
        self._tls = self._secure(tls, demand_certificate) if tls else None
        self._server = _Server(self)
        self.port = self._server.server_port
        self.url = f"{'https://localhost' if tls else 'http://127.0.0.1'}:{self.port}{self._engine.path}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._closing = True
        self._released.set()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def hold(self, request):
        self.held.append(request)

    def stall(self):
        """Gives no answer, so that the client times out. The connection is cut at the next `deliver`."""
        released = self._released
        if not self._closing:
            released.wait()
        raise Cut

    def deliver(self):
        """Forwards the held requests, oldest first, and returns the engine's answers."""
        held, self.held = self.held, []
        answers = [request.forward() for request in held]
        released, self._released = self._released, threading.Event()
        released.set()
        return answers

    def _secure(self, folder, demand_certificate):
        certify(folder, "proxy")
        self.ca = folder / "proxy.pem"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca, folder / "proxy.key")
        if demand_certificate:
            certify(folder, "client")
            self.client_certificate, self.client_key = folder / "client.pem", folder / "client.key"
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self.client_certificate)
        return context

    def _answer(self, method, path, headers, body):
        request = Request(method, path, headers, body, self._engine.port)
        self.requests.append(request)
        try:
            fault = self.fault
            return (fault and fault(request)) or request.forward()
        except Cut:
            raise
        except BaseException as error:
            self._errors.append(error)
            raise Cut from error


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, proxy):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.proxy = proxy

    def finish_request(self, connection, address):
        proxy = self.proxy
        with suppress(OSError, Cut):  # a client may hang up, or refuse our certificate
            if proxy._tls:
                connection = proxy._tls.wrap_socket(connection, server_side=True)
            proxy._connections.add(connection)
            try:
                super().finish_request(connection, address)
            finally:
                proxy._connections.discard(connection)
                connection.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        headers = {key.lower(): value for key, value in self.headers.items()}
        body = b"".join(self._chunks()) if "transfer-encoding" in headers else self._read(headers.get("content-length"))
        if body and headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        answer = self.server.proxy._answer(self.command, self.path, headers, body)
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response_only(answer.status)
        given = {key.lower(): value for key, value in answer.headers.items() if key.lower() not in FRAMING}
        for key, value in {"content-type": "application/json", **given, "content-length": len(data)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: answer.cut_at])
        if answer.cut_at is not None:
            raise Cut

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = relay

    def _read(self, length):
        data = self.rfile.read(int(length or 0))
        if len(data) < int(length or 0):
            raise Cut
        return data

    def _chunks(self):
        while size := int(self.rfile.readline().strip() or "0", 16):
            yield self._read(size)
            self.rfile.readline()
        self.rfile.readline()
