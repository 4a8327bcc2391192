"""The overview, runs, failures, held deletes and the plan."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from msgspec.structs import asdict

from indexfeed.model.content.no_text import Cause
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError
from indexfeed.service.console.formats import segment
from indexfeed.service.console.pages import Posted, console_router, go_to, page
from indexfeed.service.inputs import RunId, Served, Text
from indexfeed.service.views import holds
from indexfeed.service.views.failures import causes, failed_documents
from indexfeed.service.views.health import job_view
from indexfeed.service.views.runs import latest_runs, one_run, steer
from indexfeed.sync.control.options import Options

_CHARTED = 40
_LISTED = 100
_REVIEWED = 50
_AT_ONE_CLICK = 100
_KINDS = ("complete", "changes", "full", "rebuild")

router = console_router()


@router.get("/")
def overview(request: Request, service: Served) -> Response:
    view, runs = job_view(service), latest_runs(service, _CHARTED)
    failed = sum(cause.count for cause in causes(service, view))
    return page(request, "overview", **asdict(view), failures=failed, runs=runs, charted=runs[:_CHARTED])


@router.get("/runs")
def runs_page(request: Request, service: Served) -> Response:
    return page(request, "runs", runs=latest_runs(service, _LISTED))


@router.post("/runs")
def start_run(request: Request, service: Served, sent: Posted) -> Response:
    return go_to(request, f"/runs/{service.dispatcher.submit(_options(sent), 'request', or_queued=True)}")


@router.get("/runs/{id}")
def run_page(request: Request, service: Served, id: RunId) -> Response:
    return page(request, "run", run=one_run(service, id))


@router.post("/runs/{id}/{action}")
def steer_run(request: Request, service: Served, id: RunId, action: Literal["pause", "resume", "stop"]) -> Response:
    steer(service, id, action)
    return go_to(request, f"/runs/{id}")


@router.get("/failures")
def failures_page(request: Request, service: Served) -> Response:
    return page(request, "failures", causes=causes(service))


@router.get("/failures/{name}")
def failed_documents_page(
    request: Request,
    service: Served,
    name: Text,
    cause: Cause | None = None,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """With a `cause`, it lists the documents without text."""
    rows = failed_documents(service, name, cause, offset, _LISTED + 1)
    paging = {"offset": offset, "size": _LISTED, "has_more": len(rows) > _LISTED}
    return page(request, "failed_documents", name=name, cause=cause, rows=rows[:_LISTED], **paging)


@router.get("/held")
def holds_page(request: Request, service: Served) -> Response:
    return page(request, "holds", holds=holds.holds(service))


@router.get("/held/{name}")
def hold_page(request: Request, service: Served, name: Text, after: Text = "", q: Text = "") -> Response:
    view = holds.hold_page(service, name, after, _REVIEWED, q.strip())
    return page(request, "hold", view=view, after=after, q=q.strip(), must_type=view.hold.count > _AT_ONE_CLICK)


@router.post("/held/{name}/approve")
def approve_hold(request: Request, service: Served, name: Text, sent: Posted) -> Response:
    review = sent.get("review", "")
    count = holds.reviewed_hold(service, name, review).count
    if count > _AT_ONE_CLICK and "".join(filter(str.isalnum, sent.get("count", ""))) != str(count):
        refusal = f"Nothing was approved. To approve {counted(count, 'delete')}, type that number."
        return go_to(request, f"/held/{segment(name)}", warnings=[refusal])
    return go_to(request, f"/runs/{holds.approve(service, name, review)}")


@router.get("/plan")
def plan_page(request: Request, service: Served) -> Response:
    return page(request, "plan", view=service.planner.view(), names=list(service.job.file.sources))


@router.post("/plan")
def start_plan(request: Request, service: Served, sent: Posted) -> Response:
    service.planner.start(_options({"source": sent.get("source", "")}))
    return go_to(request, "/plan")


@router.post("/plan/stop")
def stop_plan(request: Request, service: Served) -> Response:
    service.planner.stop()
    return go_to(request, "/plan")


def _options(sent: dict[str, str]) -> Options:
    if (kind := sent.get("kind", "complete")) not in _KINDS:
        raise JobError(f"kind: choose from {', '.join(_KINDS)}")
    names = tuple(filter(None, [sent.get("source")]))
    return Options(names, full=kind == "full", changes=kind == "changes", rebuild=kind == "rebuild")
