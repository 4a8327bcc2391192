"""Routes for runs, plans and held deletes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from indexfeed.service.api.answers import answer, gives
from indexfeed.service.inputs import Body, RunId, Served, Text
from indexfeed.service.runs.planner import PlanView
from indexfeed.service.views import holds
from indexfeed.service.views.runs import RunView, latest_runs, one_run, steer
from indexfeed.sync.control.options import Options

router = APIRouter(tags=["runs"])


class PlanRequest(Body):
    sources: list[Text] = Field(default=[], max_length=1000)
    """Sources and directories. By default, all."""
    full: bool = False
    changes: bool = False
    delete: bool = True

    def options(self) -> Options:
        return Options(tuple(dict.fromkeys(self.sources)), **self.model_dump(exclude={"sources"}))


class RunRequest(PlanRequest):
    rebuild: bool = False


class Approval(Body):
    review: str
    """The `review` value of the hold that was reviewed."""


@router.get("/api/v1/runs", **gives(list[RunView]))
def list_runs(service: Served, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
    """Lists runs, newest first, including those started from the command line."""
    return answer(latest_runs(service, limit))


@router.post("/api/v1/runs", **gives(RunView, 202))
def start_run(service: Served, body: RunRequest | None = None) -> Response:
    """Queues a run. The options are those of `indexfeed sync`. A full queue answers 429."""
    run = one_run(service, service.dispatcher.submit((body or RunRequest()).options(), "request"))
    response = answer(run, 202)
    response.headers["Location"] = f"/api/v1/runs/{run.id}"
    return response


@router.get("/api/v1/runs/{id}", **gives(RunView))
def get_run(service: Served, id: RunId) -> Response:
    return answer(one_run(service, id))


@router.post("/api/v1/runs/{id}/{action}", **gives(RunView))
def steer_run(service: Served, id: RunId, action: Literal["pause", "resume", "stop"]) -> Response:
    """Pauses, resumes or stops a run. It first commits its started work, and is `halting` until then."""
    return answer(steer(service, id, action))


@router.post("/api/v1/plan", **gives(PlanView, 202))
def start_plan(service: Served, body: PlanRequest | None = None) -> Response:
    """Starts a plan, which shows what a run would do."""
    return answer(service.planner.start((body or PlanRequest()).options()), 202)


@router.get("/api/v1/plan", **gives(PlanView))
def get_plan(service: Served) -> Response:
    return answer(service.planner.view())


@router.delete("/api/v1/plan", **gives(PlanView))
def stop_plan(service: Served) -> Response:
    return answer(service.planner.stop())


@router.get("/api/v1/held", **gives(list[holds.Hold]))
def list_holds(service: Served) -> Response:
    return answer(holds.holds(service))


@router.get("/api/v1/held/{name}", **gives(holds.HoldPage))
def review_hold(
    service: Served, name: Text, after: Text = "", limit: Annotated[int, Query(ge=1, le=1000)] = 100, q: Text = ""
) -> Response:
    """`q` keeps only what has that text in its id or name, or would be found by it as a query."""
    return answer(holds.hold_page(service, name, after, limit, q.strip()))


@router.post("/api/v1/held/{name}/approve", **gives(RunView, 202))
def approve_hold(service: Served, name: Text, body: Approval) -> Response:
    """Queues a run that deletes what was reviewed and is still missing."""
    return answer(one_run(service, holds.approve(service, name, body.review)), 202)
