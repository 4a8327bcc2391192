"""Builds the web application from the API, the console and the gate, and turns errors into responses."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from indexfeed.model.errors import IndexfeedError, describe, storable
from indexfeed.service.api import backups, documents, exposure, forgetting, operating, runs, settings
from indexfeed.service.api.answers import Error, answer, describe_api
from indexfeed.service.auth.gate import Gate, past_the_limit
from indexfeed.service.console import backups as backup_pages
from indexfeed.service.console import exposure as exposure_pages
from indexfeed.service.console import forgetting as forget_pages
from indexfeed.service.console import login, monitoring, searching, settings_pages, token_pages
from indexfeed.service.console.pages import page
from indexfeed.service.observe.metrics import Metrics
from indexfeed.service.refusals import status_of
from indexfeed.service.service import Service

API = (
    runs.router,
    documents.router,
    settings.router,
    operating.router,
    exposure.router,
    backups.router,
    forgetting.router,
)
CONSOLE = (
    login.router,
    monitoring.router,
    searching.router,
    settings_pages.router,
    token_pages.router,
    exposure_pages.router,
    backup_pages.router,
    forget_pages.router,
)


def make_app(service: Service) -> ASGIApp:
    app = FastAPI(
        title="indexfeed",
        version=version("indexfeed"),
        docs_url=None,  # those pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        strict_content_type=False,  # no request with a login's cookie can change anything through the API
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    for kind in (IndexfeedError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)
    app.state.service, app.state.metrics = service, Metrics(service)
    for router in (*API, *CONSOLE):
        app.include_router(router, include_in_schema=router in API)
    describe_api(app)
    return Gate(app, service, app.state.metrics)


def _refuse(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, IndexfeedError):
        status, message = status_of(error), describe(error)
    elif isinstance(error, RequestValidationError):
        status, message = 400, _mistake(error)
    elif isinstance(error, HTTPException) and error.status_code == 413:  # a body that stated no length
        status, message = 413, past_the_limit(request.state.body_limit_kb)
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status, message = 500, "unexpected error; see the service's log"
    if request.state.login and not request.scope["path"].startswith("/api/"):
        response = page(request, "error", status, message=message)
    else:
        response = answer(Error(message), status)
    response.headers.update(headers or ({"Retry-After": "10"} if status == 429 else {}))
    return response


def _mistake(error: RequestValidationError) -> str:
    """Describes an invalid request without repeating the value, which may be a secret."""
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return f"the body is not valid JSON: {first['ctx']['error']}"
    steps = first["loc"][1:] or first["loc"]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.80}" for step in steps).lstrip(".")
    return storable(f"{place}: {first['msg'].removeprefix('Value error, ')}")
