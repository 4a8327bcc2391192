"""The page that erases a document and keeps it out."""

import threading

from fastapi import Request, Response

from indexfeed.model.contracts.outcomes import id_fault
from indexfeed.operations.forget import allow_again
from indexfeed.service.console.formats import address
from indexfeed.service.console.pages import Posted, console_router, go_to, page
from indexfeed.service.inputs import Served, Text
from indexfeed.service.refusals import Conflict
from indexfeed.service.views.documents import indexed
from indexfeed.sync.control.options import Control, Interrupted

_PATIENCE_SECONDS = 5

router = console_router()


@router.get("/forget")
def forget_page(request: Request, service: Served, source: Text = "", id: Text = "") -> Response:
    with service.job.components() as components:
        ledgers = components.ledger.sources()
        names, ids, title, is_forgotten = list(dict.fromkeys([*components.file.sources, *ledgers])), [], None, False
        if source and not id_fault(id):
            components.file.require_sources([source], names)
            ledger = ledgers.get(source)
            if id.strip() and not (ledger and ledger.get([id])):  # it was pasted with a space
                id = id.strip()
            ids = ledger.ids_within(id) if ledger else []
            hit = indexed(components, source, [id]).get(id)
            title, is_forgotten = hit and hit.title, components.forgotten(source).holds(id)
    found = {"source": source, "id": id, "title": title, "records": len(ids), "is_forgotten": is_forgotten}
    return page(request, "forget", names=names, view=service.forgetting.view(), **found)


@router.post("/forget")
def forget_document(request: Request, service: Served, sent: Posted) -> Response:
    service.forgetting.ask(sent.get("source", ""), [sent.get("id", "")], anyway="anyway" in sent)
    service.dispatcher.wake.set()
    return go_to(request, "/forget", "The document is forgotten. Later syncs keep it out.")


@router.post("/forget/undo")
def allow_document(request: Request, service: Served, sent: Posted) -> Response:
    source, id, control = sent.get("source", ""), sent.get("id", ""), Control()
    timer = threading.Timer(_PATIENCE_SECONDS, control.stop.set)
    timer.start()
    try:
        allow_again(service.job.file, source, [id], control)
    except Interrupted:
        raise Conflict(f'"{source}" is being synced, or something is being erased; try again after that') from None
    finally:
        timer.cancel()
    done = "It is no longer kept out. The next complete run indexes it, if the source still has it."
    return go_to(request, address("/forget", source=source, id=id), done)
