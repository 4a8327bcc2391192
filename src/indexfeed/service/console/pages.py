"""What all pages share: the layout, the CSRF token of their forms, and the redirect after a form."""

import operator
import secrets
from collections.abc import Callable, Coroutine
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from indexfeed.model.errors import escaped
from indexfeed.service.auth.logins import Login
from indexfeed.service.console import formats
from indexfeed.service.refusals import Forbidden

ASSETS = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
_LONGEST_FIELD = 4 << 20

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False
)
_templates.filters.update(formats.FILTERS)
_templates.tests.update(linkable=formats.is_linkable, holding=operator.contains)
_templates.globals["address"] = formats.address
_templates.globals["asset"] = lambda name: f"/static/{name}?v={xxh3_64_hexdigest(ASSETS[name])}"


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    login, notices = request.state.login, []
    while login and login.notices:
        notices.append(login.notices.pop(0))
    frame = {"service": request.app.state.service, "csrf": login.csrf if login else "", "notices": notices}
    frame |= {"path": request.scope["path"], "once": secrets.token_urlsafe(12)}
    text = _templates.get_template(f"{template}.html").render(frame | values)
    return HTMLResponse(text.encode(errors="replace"), status)


def go_to(request: Request, address: str, done: str = "", warnings: list[str] | None = None) -> Response:
    """Redirects after a form.

    The console's script submits forms itself, so that a refused form keeps what was typed. It gets the address in a
    header instead.
    """
    took_effect(request)
    if login := request.state.login:
        if done:
            login.notices.append(("ok", done))
        login.notices.extend(("partial", text) for text in warnings or ())
    if "x-stay" in request.headers:
        return Response(status_code=204, headers={"X-Go-To": address})
    return RedirectResponse(address, 303)


def took_effect(request: Request) -> None:
    """If the same form of the same page is sent again, it now gets the same answer and does nothing."""
    request.state.took_effect = True


def require_csrf(request: Request, sent: bytes) -> None:
    login = request.state.login
    if login and not secrets.compare_digest(sent, login.csrf.encode()):
        raise Forbidden("this form is from an earlier login or another site; load its page again")


async def _posted(request: Request) -> dict[str, str]:
    if request.method != "POST":
        return {}
    form = await request.form(max_files=1, max_part_size=_LONGEST_FIELD)
    sent = {name: escaped(value) for name, value in form.items() if isinstance(value, str)}
    require_csrf(request, sent.get("csrf", "").encode())
    return sent


Posted = Annotated[dict[str, str], Depends(_posted)]


class _OnceOnly(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_once(request: Request) -> Response:
            login: Login | None = request.state.login
            sent = await _posted(request) if login else {}
            if not login or not sent.get("once"):
                return await handle(request)
            request.state.took_effect = False
            form = await request.form()
            files = [(one.filename, one.size) for _, one in form.multi_items() if not isinstance(one, str)]
            key = xxh3_128_hexdigest(ascii([str(request.url), "x-stay" in request.headers, sent, files]).encode())
            return await login.forms.once(key, lambda: handle(request), lambda: request.state.took_effect)

        return handle_once


def console_router() -> APIRouter:
    """A router that checks the CSRF token for every route, and lets each form take effect once."""
    return APIRouter(dependencies=[Depends(_posted)], route_class=_OnceOnly)
