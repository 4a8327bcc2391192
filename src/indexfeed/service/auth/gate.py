"""Authorises every request before its body is read. A route that is not named here is for operators only."""

import logging
import re
import time
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indexfeed.model.digest import digest
from indexfeed.service.auth.throttle import Throttle
from indexfeed.service.auth.tokens import UNGUESSABLE, Grant, hashed
from indexfeed.service.observe.metrics import Metrics
from indexfeed.service.service import Service

_OPEN = re.compile(r"/healthz|/login|/static/[\w.]+")
_PUSH = re.compile(r"/api/v1/sources/([^/]+)/documents")
_REFRESH = re.compile(r"/api/v1/sources/([^/]+)/refresh")
_READABLE = {"search": ("/api/v1/search", "/api/v1/retrieve", "/api/v1/filter"), "metrics": ("/metrics",)}
_BODY_LIMITS_KB = (
    (_PUSH, 100 << 10),
    (re.compile(r"/api/v1/sources/[^/]+/(refresh|forget)"), 4 << 10),
    (re.compile(r"/api/v1/restore|/backup/restore"), 64 << 20),
    (re.compile(r"/api/v1/alias-tables/.*|/settings/aliases"), 65 << 10),
    (re.compile(r"(/api/v1)?/settings.*"), 4 << 10),
)
_USUAL_BODY_KB = 64
_BAD_TOKENS_A_MINUTE = 30
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


def cookie_name(service: Service) -> str:
    """Each job has its own cookie name, because cookies ignore ports and one machine may serve several jobs."""
    return f"indexfeed_{digest(service.name)[:8]}"


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


class Gate:
    def __init__(self, app: ASGIApp, service: Service, metrics: Metrics) -> None:
        self._app = app
        self._service = service
        self._metrics = metrics
        self._throttle = Throttle(_BAD_TOKENS_A_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, started, status = Request(scope), time.perf_counter(), 500
        request.state.grant = request.state.login = None

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        limit = next((kb for paths, kb in _BODY_LIMITS_KB if paths.fullmatch(scope["path"])), _USUAL_BODY_KB)
        request.state.body_limit_kb = limit
        try:
            refusal = self._admit(request) or _too_large(request, limit)
            await (refusal or RequestBodyLimitMiddleware(self._app, limit << 10))(scope, receive, answer)
        finally:
            self._record(request, status, time.perf_counter() - started)

    def _admit(self, request: Request) -> Response | None:
        path, is_reading = request.scope["path"], request.method in ("GET", "HEAD")
        if not self._service.job.file.settings.service.accepts(request.headers.get("host", "")):
            return _refusal(400, "the service does not answer to this host name (service.accepted_hosts)")
        if not is_reading and _is_cross_site(request):
            return _refusal(403, "the request came from another site")
        if _OPEN.fullmatch(path):
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._admit_token(request, token.strip())
        login = self._service.logins.find(request.cookies.get(cookie_name(self._service), ""))
        if login and (grant := self._service.tokens.grant(login.token_hash)):
            request.state.grant, request.state.login = grant, login
            is_forgeable = path.startswith("/api/") and not is_reading  # the console's forms check their own token
            return _refusal(403, "this needs Authorization: Bearer TOKEN, not a login") if is_forgeable else None
        if "text/html" in request.headers.get("accept", "") and not path.startswith("/api/"):
            query = request.scope["query_string"].decode("latin-1")
            back = quote(f"{path}?{query}" if query else path, safe="") if is_reading and path != "/" else ""
            return RedirectResponse(f"/login?next={back}" if back else "/login", 303)
        return _refusal(401, "log in, or send Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})

    def _admit_token(self, request: Request, token: str) -> Response | None:
        path, tokens, address = request.scope["path"], self._service.tokens, address_of(request)
        pushed = _PUSH.fullmatch(path) if request.method == "POST" else None
        grant = tokens.grant(hashed(token)) or (tokens.of_source(pushed[1], hashed(token)) if pushed else None)
        # A valid token that cannot be guessed still works. Otherwise one broken client behind a proxy would lock out
        # everybody.
        if (wait := self._throttle.wait(address)) and not (grant and len(token) >= UNGUESSABLE):
            return _refusal(429, f"too many wrong tokens; try again in {wait}s", {"Retry-After": str(wait)})
        if grant is None:
            self._throttle.failed(address)
            return _refusal(401, "the token is not known", {"WWW-Authenticate": 'Bearer error="invalid_token"'})
        request.state.grant = grant
        may_push = pushed and grant.role == "push" and grant.source == pushed[1]
        refreshed = _REFRESH.fullmatch(path) if request.method == "POST" else None
        may_refresh = refreshed and grant.role == "refresh" and grant.source == refreshed[1]
        may_read = request.method == "GET" and path in _READABLE.get(grant.role, ())
        if grant.role == "operator" or may_push or may_refresh or may_read:
            return None
        return _refusal(403, f"a {grant.role} token is not allowed to make this request")

    def _record(self, request: Request, status: int, seconds: float) -> None:
        """Logs and times a request. The query string is left out, because it holds what users search for."""
        grant: Grant | None = request.state.grant
        path = request.scope["path"][:200]
        self._metrics.requests.labels(getattr(request.scope.get("route"), "path", "other"), status).observe(seconds)
        fields = {"method": request.method, "path": path, "status": status, "seconds": round(seconds, 4)}
        fields |= {"address": address_of(request), "token": grant and grant.name}
        level = logging.DEBUG if request.method == "GET" and status < 400 else logging.INFO
        log.log(level, "%s %s: %d", request.method, path, status, extra={"fields": fields})


def _is_cross_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != request.headers.get("host", "").lower()


def _too_large(request: Request, limit_kb: int) -> Response | None:
    length = request.headers.get("content-length", "")
    if length.isdecimal() and int(length) > limit_kb << 10:
        return _refusal(413, past_the_limit(limit_kb))
    return None


def past_the_limit(limit_kb: int) -> str:
    limit = f"{limit_kb >> 10} MB" if limit_kb >> 10 else f"{limit_kb} KB"
    return f"the request is larger than the limit of {limit}"


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)
