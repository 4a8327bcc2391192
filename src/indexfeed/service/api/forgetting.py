"""The route that erases documents and keeps them out."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from indexfeed.operations.forget import MAX_IDS
from indexfeed.service.api.answers import answer, gives
from indexfeed.service.api.waiting import wait_for
from indexfeed.service.inputs import Body, Served, Text
from indexfeed.service.runs.forgetting import ForgetView

router = APIRouter(tags=["operating"])


class ForgetRequest(Body):
    ids: list[Text] = Field(min_length=1, max_length=MAX_IDS)
    anyway: bool = False
    """Also keep out ids that the ledger does not know."""


@router.post("/api/v1/sources/{name}/forget", **gives(ForgetView, 200, 202))
async def forget(
    service: Served,
    name: Text,
    body: ForgetRequest,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the erasing.")] = 30,
) -> Response:
    """Keeps these documents out for good. The status is 200 once they are erased too, and otherwise 202."""
    deadline = time.monotonic() + wait
    await run_in_threadpool(service.forgetting.ask, name, body.ids, body.anyway)
    service.dispatcher.wake.set()

    def ended() -> ForgetView | None:
        view = service.forgetting.view()
        return view if view.status == "erased" or view.error else None

    view = await wait_for(service, ended, deadline) or await run_in_threadpool(service.forgetting.view)
    return answer(view, 200 if view.status == "erased" else 202)


@router.get("/api/v1/forget", **gives(ForgetView))
def get_forgetting(service: Served) -> Response:
    """Whether all that was forgotten has been erased."""
    return answer(service.forgetting.view())
