"""What a user can see, and who can see a document. Both come from the ledger, so they work for any target."""

from itertools import chain, islice

import msgspec
from msgspec.structs import replace

from indexfeed.job.components import Components
from indexfeed.job.identity.people import edges_below, people
from indexfeed.job.identity.reader import require_known_groups
from indexfeed.ledger.db.database import PAGE, chunks
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.access.edge import login_of
from indexfeed.model.access.gates import PUBLIC
from indexfeed.model.access.reader import Reader, graph_of, reader_in, shown
from indexfeed.query.access_path import AccessExplainer
from indexfeed.query.explain import Explanation, State, look_up


class Visible(msgspec.Struct):
    total: int
    """How many of the source's documents the user can see."""
    documents: int
    """How many documents the source has."""
    ids: list[str]


class UserAccess(msgspec.Struct):
    user: str | None
    names: list[str]
    """The user's other names."""
    groups: list[str]
    barred: list[str]
    """Groups and names that grant the user nothing, but whose denies still apply."""
    total: int
    sources: dict[str, Visible]


class Person(msgspec.Struct):
    user: str
    access: str
    """How the user reaches the ACL entry that decides."""


class DocumentAccess(msgspec.Struct):
    state: State
    reason: str
    public: bool = False
    """If true, everybody can see the document, except those in `excluded`."""
    total: int = 0
    """How many users can see it, among those that the ACL or a directory names."""
    users: list[Person] = msgspec.field(default_factory=list)
    total_excluded: int = 0
    """How many users cannot see it, among those that the ACL names directly or through a group."""
    excluded: list[Person] = msgspec.field(default_factory=list)
    is_in_doubt: bool = False
    """The above is what was sent, and the index may hold something else."""


def user_access(components: Components, reader: Reader, limit: int) -> UserAccess:
    sources = {name: _visible(ledger, reader, limit) for name, ledger in components.ledger.sources().items()}
    return UserAccess(
        user=reader.user,
        names=sorted(shown(reader.allowing, "user") - {reader.user}),
        groups=sorted(shown(reader.allowing, "group")),
        barred=sorted(shown(reader.barred, "user")) + sorted(shown(reader.barred, "group")),
        total=sum(one.total for one in sources.values()),
        sources=sources,
    )


def document_access(components: Components, source: str, id: str, limit: int) -> DocumentAccess:
    explanation, _, acl = look_up(components, source, id)
    result = DocumentAccess(explanation.state, explanation.reason)
    if acl is None:
        return result
    require_known_groups(components)
    memberships = components.ledger.memberships
    named = {principal for principal, _ in acl.entries()} - {PUBLIC}
    # Load only the part of the graph that leads to this ACL, so that each user's walk is short.
    graph = graph_of(edges_below(memberships, named))
    found: dict[bool, list[Reader]] = {True: [], False: []}
    for user, logins in people(memberships, chain(named, list(graph))):
        graph[login_of(user)] = logins
        reader = reader_in(graph, user)
        may_read = reader.may_read(acl)
        result.total += may_read
        result.total_excluded += not may_read
        found[may_read].append(reader)
        if len(found[may_read]) > 2 * limit + PAGE:
            found[may_read] = _first(found[may_read], limit)
    result.public = Reader().may_read(acl)
    explainer = AccessExplainer(memberships, acl)
    result.users, result.excluded = (
        [Person(reader.user or "", explainer.verdict(reader)) for reader in _first(found[side], limit)]
        for side in (True, False)
    )
    return result


def explained_access(
    components: Components, source: str, id: str, explanation: Explanation, limit: int
) -> DocumentAccess:
    """As `document_access`, with what `explain` has learnt from the target. Nobody sees a document that it has lost."""
    if explanation.finding == "lost":
        return DocumentAccess(explanation.state, explanation.reason)
    found = document_access(components, source, explanation.id or id, limit)
    return replace(found, state=explanation.state, reason=explanation.reason, is_in_doubt=explanation.is_in_doubt)


def _visible(ledger: SourceLedger, reader: Reader, limit: int) -> Visible:
    counts, readable = ledger.count_by_acl(sent=True), []
    for some in chunks(list(counts), PAGE):
        readable += [digest for digest, acl in ledger.acls.get(some).items() if reader.may_read(acl)]
    ids = [id for id, _ in islice(ledger.with_acls(sorted(readable), sent=True), limit)]
    return Visible(sum(counts[digest] for digest in readable), sum(counts.values()), sorted(ids))


def _first(readers: list[Reader], limit: int) -> list[Reader]:
    return sorted(readers, key=lambda reader: reader.user or "")[:limit]
