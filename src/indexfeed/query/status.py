"""The state of a job, from its ledger: counts and failures."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import msgspec

from indexfeed.job.components import Components
from indexfeed.job.identity.notices import repeat_advice
from indexfeed.job.identity.reader import staleness
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.query.explain import state_and_reason, when
from indexfeed.query.live import LiveStatus, live_statuses

log = logging.getLogger(__name__)


class SourceStatus(msgspec.Struct):
    documents: int = 0
    """Documents that the target has confirmed."""
    pending: int = 0
    failed: int = 0
    skipped: int = 0
    held: int = 0
    hidden: int = 0
    unmapped: int = 0
    """Documents whose ACL names somebody who could not be mapped. `failures` lists them."""
    last_good_run: str | None = None
    """When the source was last read completely."""
    in_job: bool = True
    held_ids: list[str] = msgspec.field(default_factory=list)
    no_text: dict[str, int] = msgspec.field(default_factory=dict)
    """Documents whose text is missing, by cause. `failures --no-text` lists them."""
    live: LiveStatus | None = None


class DirectoryStatus(msgspec.Struct):
    memberships: int = 0
    last_good_run: str | None = None
    stale: bool = False
    held: int = 0
    live: LiveStatus | None = None


class JobStatus(msgspec.Struct):
    sources: dict[str, SourceStatus]
    directories: dict[str, DirectoryStatus]
    without_vectors: int | None = None
    """How many documents are found by their words alone so far. None without an embedder, or if the target is down."""


class Failure(msgspec.Struct):
    source: str
    id: str | None
    """None for an item without an id, and for a scope that could not be listed."""
    reason: str
    scope: str = ""


class LinkFailure(msgspec.Struct):
    source: str
    id: str
    reason: str
    found_on: str | None


class Textless(msgspec.Struct):
    source: str
    id: str
    cause: str
    reason: str


def status(components: Components, names: Sequence[str], held_ids: int) -> JobStatus:
    sources = {name: _source_status(ledger, held_ids) for name, ledger in _ledgers(components, names).items()}
    for name, source in sources.items():
        source.in_job = name in components.file.sources
    try:
        for name, source in sources.items():
            source.pending += components.crawled.pending(name) if components.crawled else 0
    except IndexfeedError as error:
        log.warning("submissions that wait for a crawl are not counted: %s", describe(error))
    states = components.ledger.memberships.states()
    directories = {name: DirectoryStatus() for name in components.file.directories}
    for name, state in states.items():
        stale = name in components.file.directories and staleness(components.file.directories[name], state) is not None
        directories[name] = DirectoryStatus(state.count, when(state.synced), stale, state.held)
    live = live_statuses(components)
    for name, source in sources.items():
        source.live = live.get(f"sources.{name}")
    for name, directory in directories.items():
        directory.live = live.get(f"directories.{name}")
    found = JobStatus(sources, directories)
    if components.file.embedding:
        from indexfeed.job.embedding import Embedding  # it brings NumPy

        try:
            found.without_vectors = Embedding(components).count_unembedded()
        except IndexfeedError as error:
            log.warning("documents without vectors are not counted: %s", describe(error))
    return found


def failures(components: Components, names: Sequence[str]) -> Iterator[Failure]:
    for name, ledger in _ledgers(components, names).items():
        if ledger:
            yield from (Failure(name, None, problem.reason, problem.scope) for problem in ledger.state.problems)
            advice = repeat_advice(components.file.sources[name].type) if name in components.file.sources else ""
            for item in (item for page in ledger.pages("failed") for item in page):
                yield Failure(name, item.id, state_and_reason(item)[1] + (advice if item.repeats else ""), item.scope)
            acl_errors = ledger.acl_errors.all()
            yield from (
                Failure(name, id, acl_errors[acl]) for id, acl in ledger.with_acls(list(acl_errors), sent=False)
            )


def without_text(components: Components, names: Sequence[str], cause: str | None = None) -> Iterator[Textless]:
    for name, ledger in _ledgers(components, names).items():
        for item in chain.from_iterable(ledger.pages("no_text") if ledger else ()):
            if cause in (None, item.no_text):
                yield Textless(name, item.id, item.no_text or "", item.reason or "")


def dead_links(components: Components, names: Sequence[str]) -> Iterator[LinkFailure]:
    for name, ledger in _ledgers(components, names).items():
        if ledger and name in components.file.sources:
            for link in components.source(name).dead_links():
                yield LinkFailure(name, link.id, link.reason, link.found_on)


def _ledgers(components: Components, names: Sequence[str]) -> dict[str, SourceLedger | None]:
    source_ledgers: dict[str, SourceLedger | None] = {
        **dict.fromkeys(components.file.sources),
        **components.ledger.sources(),
    }
    components.file.require_sources(names, source_ledgers)
    return {name: ledger for name, ledger in source_ledgers.items() if name in names or not names}


def _source_status(ledger: SourceLedger | None, held_ids: int) -> SourceStatus:
    if ledger is None:
        return SourceStatus()
    census, state = ledger.census(), ledger.state
    confirmed, in_flight = ledger.count_confirmed()
    held = (item.id for page in (ledger.pages("held") if census.held else ()) for item in page)
    return SourceStatus(
        documents=confirmed,
        pending=census.pending + in_flight,
        failed=census.failed + len(state.problems),
        unmapped=sum(ledger.count_acl_errors().values()),
        skipped=census.skipped,
        held=census.held,
        hidden=census.hidden,
        last_good_run=when(state.last_good) if state.last_good else None,
        held_ids=list(islice(held, held_ids)),
        no_text=ledger.count_no_text(),
    )
