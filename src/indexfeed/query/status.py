"""The state of a job: health, counts and failures."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import msgspec

from indexfeed.job.components import Components, open_components
from indexfeed.job.identity.notices import repeat_advice
from indexfeed.job.identity.reader import staleness
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.query.explain import state_and_reason, when
from indexfeed.query.health import Concern, Health, job_health, last_complete
from indexfeed.query.live import LiveStatus, live_statuses
from indexfeed.query.target_probe import TargetProbe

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
    """When the source, or its change feed, was last read to its end."""
    last_complete_run: str | None = None
    """When a run last read all of it, and so found its deletes."""
    health: Health = "new"
    concerns: list[Concern] = msgspec.field(default_factory=list)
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
    health: Health = "new"
    concerns: list[Concern] = msgspec.field(default_factory=list)


class TargetStatus(msgspec.Struct):
    health: Health
    concerns: list[Concern]


class JobStatus(msgspec.Struct):
    sources: dict[str, SourceStatus]
    directories: dict[str, DirectoryStatus]
    target: TargetStatus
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
    live = live_statuses(components)
    health = job_health(components, live, TargetProbe(lambda: open_components(components.file)).fault())
    sources = {}
    for name, ledger in _ledgers(components, names).items():
        if condition := health.sources.get(name):
            source = sources[name] = _source_status(ledger, held_ids)
            section = components.file.sources.get(name)
            completed = last_complete(health.source_states[name], section)
            source.in_job, source.last_complete_run = section is not None, when(completed) if completed else None
            source.health, source.concerns = condition.health, condition.concerns
            source.live = live.get(f"sources.{name}")
    try:
        for name, source in sources.items():
            source.pending += components.crawled.pending(name) if components.crawled else 0
    except IndexfeedError as error:
        log.warning("submissions that wait for a crawl are not counted: %s", describe(error))
    directories = {}
    for name, condition in health.directories.items():
        directory = directories[name] = DirectoryStatus()
        if state := health.directory_states.get(name):
            section = components.file.directories.get(name)
            directory.memberships, directory.last_good_run, directory.held = state.count, when(state.synced), state.held
            directory.stale = bool(section and staleness(section, state))
        directory.health, directory.concerns = condition.health, condition.concerns
        directory.live = live.get(f"directories.{name}")
    found = JobStatus(sources, directories, TargetStatus(health.target.health, health.target.concerns))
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
            problems = ledger.state.all_problems if name in components.file.sources else ()
            yield from (Failure(name, None, problem.reason, problem.scope) for problem in problems)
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
        failed=census.failed + len(state.all_problems),
        unmapped=sum(ledger.count_acl_errors().values()),
        skipped=census.skipped,
        held=census.held,
        hidden=census.hidden,
        last_good_run=when(state.last_good) if state.last_good else None,
        held_ids=list(islice(held, held_ids)),
        no_text=ledger.count_no_text(),
    )
