"""Routes for searching, explaining, pushing and refreshing documents."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator, Field
from starlette.concurrency import run_in_threadpool

from indexfeed.job.components import Components
from indexfeed.job.identity.reader import choose_reader, reader_or_everything
from indexfeed.model.access.reader import Reader
from indexfeed.model.contracts.search import Passages, Results
from indexfeed.model.errors import JobError, LedgerError, suggest
from indexfeed.operations.live.refresh import MAX_IDS, entry_ids, submit
from indexfeed.query.search import MAX_LIMIT, MAX_OFFSET, MAX_PASSAGES, Mode, filter_for, retrieve, search
from indexfeed.service.api.answers import answer, gives
from indexfeed.service.api.waiting import wait_for
from indexfeed.service.inputs import Body, Served, Text
from indexfeed.service.refusals import Forbidden, NotFound, TooMany
from indexfeed.service.runs import pushing
from indexfeed.service.runs.refreshing import Refreshed
from indexfeed.service.service import Service
from indexfeed.service.views.documents import DocumentView, document_view
from indexfeed.sources.push.pushed import Push

router = APIRouter(tags=["documents"])
User = Annotated[Text | None, Query(alias="as", description="A user's name after aliasing. By default, anonymous.")]
Everything = Annotated[bool, Query(description="Ignore permissions. For operators only.")]
_MOST_WAITING = 10_000


@router.get("/api/v1/search", name="search", **gives(Results))
def search_documents(
    request: Request,
    service: Served,
    q: Text = "*",
    user: User = None,
    everything: Everything = False,
    limit: Annotated[int, Query(ge=0, le=MAX_LIMIT)] = 10,
    offset: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0,
    sort: Text | None = None,
    facet: Annotated[list[Text] | None, Query()] = None,
    mode: Annotated[Mode, Query(description="`all` requires every word. `best` ranks for a question.")] = "all",
) -> Response:
    with service.job.components() as components:
        reader = _reader(request, components, user, everything)
        return answer(search(components, q, reader, limit, offset, sort, facet or (), mode=mode))


@router.get("/api/v1/retrieve", name="retrieve", **gives(Passages))
def retrieve_passages(
    request: Request,
    service: Served,
    q: Text,
    user: User = None,
    everything: Everything = False,
    limit: Annotated[int, Query(ge=1, le=MAX_PASSAGES)] = 10,
    per_document: Annotated[int | None, Query(ge=1, le=MAX_PASSAGES)] = None,
    filter: Annotated[Text | None, Query(description="A query that the passages' documents must match.")] = None,
) -> Response:
    """The passages that best answer a question, with their pages and headings."""
    with service.job.components() as components:
        return answer(
            retrieve(components, q, _reader(request, components, user, everything), limit, per_document, filter)
        )


@router.get("/api/v1/filter", name="filter", **gives(Any))
def user_filter(request: Request, service: Served, user: User = None) -> Response:
    """The filter to add to the engine's query: an object for OpenSearch and Elasticsearch, a string for Solr."""
    _require_one_user(request)
    with service.job.components() as components:
        reader = choose_reader(components, user, anonymous=user is None)
        assert reader
        return answer(filter_for(components, reader))


@router.get("/api/v1/document", **gives(DocumentView))
def get_document(
    service: Served, source: Text, id: Text, user: Annotated[Text | None, Query(alias="as")] = None
) -> Response:
    """Why a document is or is not in the index, who can see it, and why one user can or cannot.

    `id` may also be a path, an address or a file's name.
    """
    return answer(document_view(service, source, id, user))


@router.post("/api/v1/sources/{name}/documents", **gives(pushing.Receipt, 200, 202))
async def push(
    service: Served,
    name: Text,
    body: Push,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the index.")] = 30,
) -> Response:
    """Stores the whole push durably, or nothing. The status is 200 once the index has it too, and otherwise 202."""
    deadline = time.monotonic() + wait
    position = await run_in_threadpool(pushing.store, service.job.file, name, body)
    service.pushed_to(name)
    if receipt := await wait_for(service, lambda: _delivered(service, name, body, position), deadline):
        return answer(receipt)
    return answer(pushing.Receipt("stored", len(body.documents), len(body.deletes)), 202)


def _as_text(id: object) -> object:
    return str(id) if type(id) is int else id


class RefreshRequest(Body):
    ids: list[Annotated[Text, BeforeValidator(_as_text, json_schema_input_type=str | int)]] = Field(
        min_length=1, max_length=MAX_IDS
    )


@router.post("/api/v1/sources/{name}/refresh", **gives(Refreshed, 200, 202))
async def refresh(
    service: Served,
    name: Text,
    body: RefreshRequest,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the index.")] = 30,
) -> Response:
    """Reads these items from the source again. The status is 200 once the index has them, and otherwise 202."""
    deadline = time.monotonic() + wait
    request = await run_in_threadpool(_ask_for, service, name, body.ids)
    count = len(body.ids)
    refreshed = await wait_for(service, lambda: _refreshed(service, name, request, count), deadline)
    refreshed = refreshed or Refreshed("stored", count)
    return answer(refreshed, 200 if refreshed.status == "indexed" else 202)


def _ask_for(service: Service, name: str, ids: list[str]) -> str:
    with service.job.components() as components:
        if name not in components.file.sources:
            raise NotFound(f"the job has no source {name!a:.80}; {suggest(name, components.file.sources)}")
        if len(components.ledger.inbox(name).all_heads()) >= _MOST_WAITING:
            raise TooMany(f"{_MOST_WAITING:,} batches of changes are waiting already, which is the limit")
        request = submit(components, name, entry_ids(components, name, ids))
        service.refreshing.asked_for(components, name)
    service.dispatcher.wake.set()
    return request


def _refreshed(service: Service, name: str, request: str, count: int) -> Refreshed | None:
    """None while the request waits, and nothing has failed."""
    with service.job.components() as components:
        inbox = components.ledger.inbox(name)
        if not inbox.has(request):
            return Refreshed("indexed", count)
        error = inbox.error
    return Refreshed("stored", count, error) if error else None


def _delivered(service: Service, name: str, body: Push, position: str) -> pushing.Receipt | None:
    try:
        with service.job.components() as components:
            return pushing.delivered(components, name, body, position)
    except LedgerError:  # the push is stored anyway
        return None


def _reader(request: Request, components: Components, user: str | None, everything: bool) -> Reader | None:
    if everything and request.state.grant.role != "operator":
        raise Forbidden("a search token searches for one user, not everything")
    _require_one_user(request)
    return reader_or_everything(components, user, everything)


def _require_one_user(request: Request) -> None:
    """Refuses a repeated `as`.

    Otherwise an application that forgets to escape `q` would let users choose who they are.
    """
    if len(request.query_params.getlist("as")) > 1:
        raise JobError("as: is given more than once")
