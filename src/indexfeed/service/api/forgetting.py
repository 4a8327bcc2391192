"""The route that erases documents and keeps them out."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from indexfeed.operations.forget import MAX_IDS
from indexfeed.service.api.answers import answer, gives
from indexfeed.service.inputs import Body, Served, Text
from indexfeed.service.runs.forgetting import ForgetView

_LOOK_SECONDS = 0.2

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
    while (view := await run_in_threadpool(service.forgetting.view)).status != "erased":
        if view.error or time.monotonic() >= deadline or service.closing.is_set():
            return answer(view, 202)
        await asyncio.sleep(_LOOK_SECONDS)
    return answer(view)


@router.get("/api/v1/forget", **gives(ForgetView))
def get_forgetting(service: Served) -> Response:
    """Whether all that was forgotten has been erased."""
    return answer(service.forgetting.view())
