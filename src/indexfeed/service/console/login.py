"""Logging in and out, and the assets, which need no login."""

import re
from pathlib import PurePosixPath

from fastapi import Request, Response

from indexfeed.service.auth.gate import address_of, cookie_name
from indexfeed.service.auth.logins import LOGIN_SECONDS
from indexfeed.service.auth.tokens import hashed
from indexfeed.service.console.pages import ASSETS, Posted, console_router, go_to, page
from indexfeed.service.inputs import Served
from indexfeed.service.refusals import NotFound

_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

router = console_router()


@router.get("/login")
def login_page(request: Request, next: str = "/") -> Response:
    return page(request, "login", next=next, error=None)


@router.post("/login")
async def log_in(request: Request, service: Served, sent: Posted) -> Response:
    throttle, address, back = service.logins.throttle, address_of(request), sent.get("next", "")
    if wait := throttle.wait(address):
        response = page(request, "login", 429, next=back, error=f"Too many wrong tokens. Try again in {wait} seconds.")
        response.headers["Retry-After"] = str(wait)
        return response
    token_hash = hashed(sent.get("token", "").strip())
    if (grant := service.tokens.grant(token_hash)) is None or grant.role != "operator":
        throttle.failed(address)
        return page(request, "login", 401, next=back, error="That is not an operator's token.")
    request.state.grant = grant
    response = go_to(request, back if _OWN_PAGE.fullmatch(back) else "/")
    service.logins.end(request.cookies.get(cookie_name(service), ""))  # its cookie is about to be replaced
    cookie, is_tls = service.logins.begin(token_hash, sent.get("once", "")), request.scope["scheme"] == "https"
    response.set_cookie(cookie_name(service), cookie, LOGIN_SECONDS, httponly=True, secure=is_tls, samesite="lax")
    return response


@router.post("/logout")
def log_out(request: Request, service: Served) -> Response:
    service.logins.end(request.cookies.get(cookie_name(service), ""))
    response = go_to(request, "/login")
    response.delete_cookie(cookie_name(service))
    return response


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in ASSETS:
        raise NotFound("there is no such file")
    headers = {"Cache-Control": "max-age=86400"}  # each version has an address of its own
    return Response(ASSETS[name], headers=headers, media_type=_MEDIA_TYPES[PurePosixPath(name).suffix])
