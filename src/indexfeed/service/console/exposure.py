"""The exposure page."""

from typing import Annotated

from fastapi import Query, Request, Response

from indexfeed.model.errors import JobError, describe
from indexfeed.query.exposure.results import KEPT_ROWS
from indexfeed.service.api.exposure import csv_file
from indexfeed.service.console.formats import address
from indexfeed.service.console.pages import Posted, console_router, go_to, page
from indexfeed.service.inputs import Served, Text

_SHOWN = 20

router = console_router()


@router.get("/exposure")
def exposure(
    request: Request,
    service: Served,
    q: Text = "",
    source: Text = "",
    limit: Annotated[int, Query(ge=1, le=KEPT_ROWS)] = _SHOWN,
) -> Response:
    view, error = None, None
    try:
        view = service.exposure.view(q, _only(source), limit)
    except JobError as mistake:
        error = describe(mistake)
    asked = {"q": q, "source": source, "limit": limit, "most": KEPT_ROWS, "names": list(service.job.file.sources)}
    return page(request, "exposure", 400 if error else 200, view=view, error=error, **asked)


@router.post("/exposure")
def make_again(request: Request, service: Served, form: Posted) -> Response:
    query, source = form.get("q", ""), form.get("source", "")
    service.exposure.view(query, _only(source), 0, again=True)
    return go_to(request, address("/exposure", q=query, source=source))


@router.get("/exposure.csv")
def download(service: Served, q: Text = "", source: Text = "") -> Response:
    return csv_file(service.exposure.view(q, _only(source), KEPT_ROWS))


def _only(source: str) -> list[str]:
    return [source] if source else []
