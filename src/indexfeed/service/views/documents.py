"""One document: why it is or is not in the index, what the index has of it, and who can see it."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from indexfeed.job.components import Components
from indexfeed.job.identity.reader import choose_reader
from indexfeed.model.contracts.outcomes import id_fault
from indexfeed.model.contracts.search import Exactly, Hit, Search
from indexfeed.model.contracts.target import Searchable
from indexfeed.model.errors import IndexfeedError, LedgerError, describe
from indexfeed.query.access import DocumentAccess, explained_access
from indexfeed.query.explain import Explanation, explain
from indexfeed.service.service import Service

_PEOPLE = 100


class DocumentView(Struct):
    source: str
    id: str
    """As the source spells it."""
    explanation: Explanation
    hit: Hit | None
    """None if the target does not have it, or cannot be asked."""
    access: DocumentAccess | None = None
    """It names nobody unless the target holds the document as it was sent."""
    access_error: str | None = None
    """Why `access` could not be worked out."""
    is_recorded: bool = False
    """The ledger has an item for it."""


def document_view(service: Service, source: str, id: str, user: str | None) -> DocumentView:
    with service.job.components() as components:
        explanation = explain(components, source, id, choose_reader(components, user, anonymous=False))
        view = DocumentView(source, explanation.id or id, explanation, hit=None)
        ledger = components.ledger.sources().get(source)
        view.is_recorded = bool(ledger and not id_fault(view.id) and ledger.get([view.id]))
        access = DocumentAccess(explanation.state, explanation.reason, is_in_doubt=explanation.is_in_doubt)
        if explanation.finding in ("altered", "extra") or (explanation.allow is not None and not explanation.finding):
            view.hit = indexed(components, source, [view.id]).get(view.id)
        try:
            if explanation.allow is not None and not explanation.finding:
                access = explained_access(components, source, id, explanation, _PEOPLE)
            view.access = access
        except LedgerError as error:
            view.access_error = describe(error)
    return view


def indexed(components: Components, source: str, ids: Sequence[str]) -> dict[str, Hit]:
    """The target's hits for these ids. Empty if the target cannot be searched."""
    with suppress(IndexfeedError):
        if ids and isinstance(components.target, Searchable):
            return {
                hit.id: hit
                for hit in components.target.search(Search(Exactly(source, tuple(ids)), len(ids)), None).hits
            }
    return {}
