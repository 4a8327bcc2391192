"""Makes an exposure report. The permissions come from the ledger, and a query's hits and the titles from the target."""

from collections.abc import Iterable, Iterator, Sequence

from indexfeed.job.components import Components
from indexfeed.job.identity.reader import require_known_groups, staleness
from indexfeed.ledger.db.database import chunks
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.items.source_state import SourceState
from indexfeed.model.access.acl import Acl
from indexfeed.model.contracts.search import Exactly, Search
from indexfeed.model.contracts.target import Searchable
from indexfeed.model.contracts.translation import Translates
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError, TargetError, describe
from indexfeed.query.exposure.folders import span_for
from indexfeed.query.exposure.hits import Hits
from indexfeed.query.exposure.population import Population
from indexfeed.query.exposure.ranking import Ranking
from indexfeed.query.exposure.ranks import Ranks
from indexfeed.query.exposure.reasons import Reasons
from indexfeed.query.exposure.request import check_request
from indexfeed.query.exposure.results import ExposedDocument, ExposedFolder, Exposure
from indexfeed.query.exposure.unknown_members import UnknownMembers

MAX_LIMIT = 1_000_000
_TITLES_AT_ONCE = 200
_ASKED_AT_MOST = 5


def exposure(components: Components, query: str = "", sources: Sequence[str] = (), limit: int = 20) -> Exposure:
    """The `limit` most exposed documents and folders. With a query, of all its hits."""
    if not 0 <= limit <= MAX_LIMIT:
        raise JobError(f"the limit must be between 0 and {MAX_LIMIT:,}")
    query, sources = query.strip(), list(dict.fromkeys(sources))
    check_request(components, query, sources)
    require_known_groups(components)
    ledgers = {name: one for name, one in components.ledger.sources().items() if name in sources or not sources}
    mismatch = _mismatch(components, sources)
    if mismatch and query:
        raise TargetError(f"{mismatch}, so its hits would say nothing of what is exposed; sync first")
    hits = Hits(components, query) if query else None
    population = Population(components.ledger)
    unknown = UnknownMembers(components, population)
    ranks = Ranks(population, unknown)
    ranking = Ranking(ranks, hits, limit)
    for name, ledger in ledgers.items():
        ranking.add_source(ledger, span_for(components.file.sources.get(name)))

    documents, folders = ranking.documents.values(), ranking.folders.values()
    acls = _acls(ledgers, [*((one.source, one.acl) for one in documents), *((name, one.acl) for name, one in folders)])
    readers = Reasons(components.ledger.memberships, population, unknown).readers
    report = Exposure(
        query=query or None,
        total=ranking.total,
        public=ranking.public,
        closed=ranking.closed,
        people=population.active,
        documents=[ExposedDocument(one.source, one.id, readers(acls[one.acl])) for one in documents if one.acl in acls],
        total_documents=ranking.documents.offered,
        folders=[
            ExposedFolder(name, one.prefix, readers(acls[one.acl]), one.example, one.exposed, one.total)
            for name, one in folders
            if one.acl in acls
        ],
        total_folders=ranking.folders.offered,
    )
    unlisted = sum(map(hits.count, sources or hits.sources())) - ranking.total if hits else 0
    report.notes = [
        *([f"{mismatch}; until a sync, searches may show more or less than this report"] if mismatch else []),
        *_notes_on_documents(ranking, ranks, unlisted),
        *_notes_on_people(components),
        *_add_titles(components, report.documents),
    ]
    return report


def _mismatch(components: Components, sources: Sequence[str]) -> str | None:
    """Whether the index or the ledger was lost or replaced. A commit meanwhile looks alike, so it asks again."""
    if not issubclass(components.file.target.extension, Searchable):
        return None
    names = set(sources)
    for _ in range(_ASKED_AT_MOST):
        try:
            markers = components.target.markers()
        except TargetError:  # the hits or the titles report that
            return None
        states = {name: ledger.state for name, ledger in components.ledger.sources().items()}
        names = {name for name in names or {*states, *markers} if not _agree(states.get(name), markers.get(name))}
        if not names:
            return None
    return f"the index does not match the ledger for {', '.join(sorted(names))}, as one of them was lost or restored"


def _agree(state: SourceState | None, marker: str | None) -> bool:
    if state is None:
        return marker is None
    return marker == state.marker or (marker is not None and marker == state.attempted)


def _acls(ledgers: dict[str, SourceLedger], wanted: Iterable[tuple[str, str]]) -> dict[str, Acl]:
    """By digest. One is missing if a sync has meanwhile changed all the documents that had it."""
    digests: dict[str, set[str]] = {}
    for source, digest in wanted:
        digests.setdefault(source, set()).add(digest)
    return {digest: acl for source, some in digests.items() for digest, acl in ledgers[source].acls.get(some).items()}


def _notes_on_documents(ranking: Ranking, ranks: Ranks, unlisted: int) -> Iterator[str]:
    if ranking.undercounted:
        yield (
            f"{counted(ranking.undercounted, 'document allows', 'documents allow')} a group whose members are not all "
            f"known to a directory, such as {ranks.unknown_group}; only the known readers are counted"
        )
    if ranking.in_flight:
        yield (
            f"the target has not confirmed the last write of {counted(ranking.in_flight, 'document')}; "
            "the permissions of that write are counted, and the index may still have earlier ones"
        )
    if ranking.unranked:
        yield (
            f"the permissions that the index has for {counted(ranking.unranked, 'document')} are not known, "
            "and are left out until the next sync"
        )
    if unlisted > 0:
        yield (
            f"{counted(unlisted, 'hit is', 'hits are')} in the index but not in the ledger, and left out; "
            "a sync may be under way"
        )


def _notes_on_people(components: Components) -> Iterator[str]:
    file, states = components.file, components.ledger.memberships.states()
    for name, section in file.directories.items():
        if stale := staleness(section, states[name]):
            yield f"directory {name}: {stale}"
    if file.settings.application_groups:
        yield "your application gives each user's groups, and the members that only it knows are not counted"
    if issubclass(file.target.extension, Translates):
        yield "the target has accounts and groups of its own; the counts are of the people whom the directories know"


def _add_titles(components: Components, documents: Sequence[ExposedDocument]) -> list[str]:
    """Returns notes."""
    if not documents or not issubclass(components.file.target.extension, Searchable):
        return []
    untitled = {(one.source, one.id): one for one in documents}
    try:
        target = components.target
        assert isinstance(target, Searchable)
        for source in {one.source for one in documents}:
            for ids in chunks([one.id for one in documents if one.source == source], _TITLES_AT_ONCE):
                for hit in target.search(Search(Exactly(source, tuple(ids)), len(ids)), None).hits:
                    if document := untitled.pop((hit.source, hit.id), None):
                        document.title, document.url = hit.title, hit.url
    except TargetError as error:
        return [f"titles are missing, because the target cannot be asked: {describe(error)}"]
    if untitled:
        return [f"the index lacks {len(untitled):,} of the listed documents for now; the next sync sends what it lacks"]
    return []
