"""Making and revoking tokens."""

from fastapi import Request, Response

from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.service.auth.tokens import NewToken
from indexfeed.service.console.pages import Posted, console_router, go_to, page, took_effect
from indexfeed.service.inputs import Served
from indexfeed.service.refusals import status_of
from indexfeed.service.runs.pushing import push_sources
from indexfeed.service.service import Service
from indexfeed.sync.live.looking_up import refreshable_sources

router = console_router()


@router.get("/tokens")
def tokens_page(request: Request, service: Served) -> Response:
    return _page(request, service)


@router.post("/tokens")
def create_token(request: Request, service: Served, sent: Posted) -> Response:
    role, _, source = sent.get("role", "").partition(":")
    try:
        made = service.tokens.create(sent.get("name", "").strip(), role, source or None)
    except IndexfeedError as error:
        return _page(request, service, error=error)
    took_effect(request)
    return _page(request, service, made=made)


@router.post("/tokens/revoke")
def revoke_token(request: Request, service: Served, sent: Posted) -> Response:
    service.tokens.revoke(sent.get("name", ""))
    return go_to(request, "/tokens", f"The token {sent['name']} no longer works.")


def _page(
    request: Request, service: Service, made: NewToken | None = None, error: IndexfeedError | None = None
) -> Response:
    values = {"tokens": service.tokens.listed(), "pushed": push_sources(service.job.file), "made": made}
    values |= {"refreshed": refreshable_sources(service.job.file)}
    return page(request, "tokens", status_of(error) if error else 200, error=error and describe(error), **values)
