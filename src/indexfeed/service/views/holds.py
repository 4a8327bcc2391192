"""Held deletes and their approval. An approval covers only the deletes that were held when they were reviewed."""

from typing import Literal

from msgspec import Struct

from indexfeed.job.components import Components
from indexfeed.ledger.identity.memberships import Memberships
from indexfeed.ledger.items.item import Item
from indexfeed.model.access.ids import BY_ID
from indexfeed.model.contracts.search import Exactly, Search, all_of
from indexfeed.model.contracts.target import Searchable
from indexfeed.model.errors import JobError, escaped
from indexfeed.query.explain import when
from indexfeed.query.parser import parse
from indexfeed.service.refusals import Conflict, NotFound
from indexfeed.service.service import Service
from indexfeed.service.views.documents import indexed
from indexfeed.sync.control.options import Options, Review

_MEMBERSHIPS_SHOWN = 1000
_SEARCHED_AT_ONCE = 1000


class Hold(Struct):
    name: str
    of: Literal["source", "directory"]
    count: int
    total: int
    """How many documents or memberships the source or directory has."""
    review: str
    """Send this with the approval."""


class HeldDocument(Struct):
    id: str
    title: str | None
    since: str
    readable: bool


class HeldMembership(Struct):
    member: str
    group: str


class HoldPage(Struct):
    hold: Hold
    documents: list[HeldDocument]
    after: str | None
    """Send this for the next page, if there is one."""
    memberships: list[HeldMembership] = []
    """For a directory: the first held memberships, sorted by group."""


def holds(service: Service) -> list[Hold]:
    with service.job.components() as components:
        return [hold for hold, _ in _holds(components)]


def hold_page(service: Service, name: str, after: str, limit: int, text: str = "") -> HoldPage:
    """With `text`, only what has that in its id or name, or would be found by it as a query."""
    with service.job.components() as components:
        hold, _ = _find(components, name)
        if hold.of == "directory":
            return HoldPage(hold, [], None, _lost(components.ledger.memberships, hold, text))
        if text:
            items = _matching(components, name, escaped(after), limit + 1, text)
        else:
            items = components.ledger.source(name).held_after(escaped(after), limit + 1)
        titles = {id: hit.title for id, hit in indexed(components, name, [item.id for item in items[:limit]]).items()}
    documents = [HeldDocument(one.id, titles.get(one.id), when(one.held or 0), not one.hidden) for one in items[:limit]]
    return HoldPage(hold, documents, documents[-1].id if len(items) > limit else None)


def reviewed_hold(service: Service, name: str, review: str) -> Hold:
    with service.job.components() as components:
        return _find_reviewed(components, name, review)[0]


def approve(service: Service, name: str, review: str) -> int:
    """Queues a run that deletes the reviewed items that are still missing. Returns its number."""
    with service.job.components() as components:
        _, reviewed = _find_reviewed(components, name, review)
    return service.dispatcher.submit(
        Options((name,), approve_deletes=True, reviewed=reviewed), "request", or_queued=True
    )


def _matching(components: Components, name: str, after: str, limit: int, text: str) -> list[Item]:
    ledger, wanted, found = components.ledger.source(name), text.casefold(), list[Item]()
    while len(found) < limit and (items := ledger.held_after(after, _SEARCHED_AT_ONCE)):
        hits = _hits_among(components, name, [item.id for item in items], text)
        found += [item for item in items if item.id in hits or wanted in item.id.casefold()]
        after = items[-1].id
    return found[:limit]


def _hits_among(components: Components, name: str, ids: list[str], text: str) -> set[str]:
    """An outage of the target is raised, since no match must not pass for an answer."""
    if not isinstance(components.target, Searchable) or not any(map(str.isalnum, text)):
        return set()
    try:
        results = components.target.search(Search(all_of([Exactly(name, tuple(ids)), parse(text)]), len(ids)), None)
    except JobError:  # it is no query, but may be part of an id
        return set()
    return {hit.id for hit in results.hits}


def _lost(memberships: Memberships, hold: Hold, text: str) -> list[HeldMembership]:
    edges = memberships.lost(hold.name, hold.count if text else _MEMBERSHIPS_SHOWN)
    labels = memberships.labels(list({end for edge in edges for end in edge[:2] if end.startswith(BY_ID)}))
    lost = [HeldMembership(labels.get(edge.member, edge.member), labels.get(edge.group, edge.group)) for edge in edges]
    wanted = text.casefold()
    return [one for one in lost if wanted in one.member.casefold() or wanted in one.group.casefold()][
        :_MEMBERSHIPS_SHOWN
    ]


def _find_reviewed(components: Components, name: str, review: str) -> tuple[Hold, Review]:
    hold, reviewed = _find(components, name)
    if review != hold.review:
        raise Conflict(f'what "{name}" holds has changed since that review; look at it again')
    return hold, reviewed


def _find(components: Components, name: str) -> tuple[Hold, Review]:
    for hold, reviewed in _holds(components):
        if hold.name == name:
            return hold, reviewed
    raise NotFound(f"no deletes of {name!a:.80} are held")


def _holds(components: Components) -> list[tuple[Hold, Review]]:
    found = []
    for name, ledger in components.ledger.sources().items():
        if (summary := ledger.state.summary).held:
            hold = Hold(name, "source", summary.held, summary.documents, f"{summary.held}-{summary.newest_hold}")
            found.append((hold, Review(summary.held, summary.newest_hold)))
    for name, state in components.ledger.memberships.states().items():
        if state.held:
            hold = Hold(name, "directory", state.held, state.count + state.held, f"{state.held}-{state.digest}")
            found.append((hold, Review(state.held, answer=state.digest)))
    return found
