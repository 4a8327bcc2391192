"""Routes for health, failures, metrics and tokens."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from indexfeed.query.status import TargetStatus
from indexfeed.service.api.answers import answer, gives
from indexfeed.service.auth.tokens import Grant, NewToken, Role
from indexfeed.service.inputs import Body, Served, Text
from indexfeed.service.views.failures import CauseView, causes
from indexfeed.service.views.health import DirectoryView, SourceView, job_view

router = APIRouter(tags=["operating"])


class TokenRequest(Body):
    name: Text
    role: Role = "search"
    source: Text | None = None
    """The one source of a push token or a refresh token."""


@router.get("/healthz", openapi_extra={"security": []}, **gives(dict[str, str]))
async def health() -> Response:
    """Whether the service answers. It says nothing of sources or the ledger."""
    return answer({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/api/v1/sources", **gives(list[SourceView]))
def list_sources(service: Served) -> Response:
    return answer(job_view(service).sources)


@router.get("/api/v1/directories", **gives(list[DirectoryView]))
def list_directories(service: Served) -> Response:
    return answer(job_view(service).directories)


@router.get("/api/v1/target", **gives(TargetStatus))
def get_target(service: Served) -> Response:
    return answer(job_view(service).target)


@router.get("/api/v1/failures", **gives(list[CauseView]))
def list_failures(service: Served) -> Response:
    """Grouped by cause. Any run of a source tries its failures again."""
    return answer(causes(service))


@router.get("/api/v1/tokens", **gives(list[Grant]))
def list_tokens(service: Served) -> Response:
    return answer(service.tokens.listed())


@router.post("/api/v1/tokens", **gives(NewToken, 201))
def create_token(service: Served, body: TokenRequest) -> Response:
    return answer(service.tokens.create(body.name, body.role, body.source), 201)


@router.delete("/api/v1/tokens/{name}", **gives(list[Grant]))
def revoke_token(service: Served, name: Text) -> Response:
    """Revokes a token, and returns the remaining ones."""
    service.tokens.revoke(name)
    return answer(service.tokens.listed())
