"""The `web` source."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from indexfeed.clients.http.probe import is_address
from indexfeed.clients.http.urls import absolute, host_and_port
from indexfeed.model.content.document import Document
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.forgetting import StoresItems
from indexfeed.model.contracts.outcomes import (
    Entry,
    Failed,
    Fetched,
    FetchOutcome,
    Missing,
    Partition,
    Remark,
    ScanOutcome,
)
from indexfeed.model.contracts.source import Absence, DeadLink, Proposal, Source
from indexfeed.model.counting import counted
from indexfeed.model.errors import SourceError
from indexfeed.sources.web.answer import VisitFailure
from indexfeed.sources.web.bounds import Bounds
from indexfeed.sources.web.crawl import Crawl
from indexfeed.sources.web.dead_links import DeadLinkCollector, StoredDeadLinks
from indexfeed.sources.web.login_search import MAX_VISITS, LoginSearch
from indexfeed.sources.web.propose import propose_site
from indexfeed.sources.web.record import PageRecords, last_link
from indexfeed.sources.web.settings import WebSettings
from indexfeed.sources.web.spellings import spellings_of
from indexfeed.sources.web.visitor import Visitor


class WebSource(Source[WebSettings], StoresItems):
    """One document for each page or file that links lead to from the seeds.

    A crawl is one partition, or with `by_host` one for each host, since a page's depth and the cut at `max_pages` must
    not depend on which request ends first. Its cursor is a count: the stored links give the same order again.
    """

    settings_model = WebSettings
    takes_request_plugins = True

    def __init__(self, settings: WebSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._bounds = Bounds(settings)
        self._records = PageRecords(context.store, lambda: context.forgotten)

    def partitions(self) -> list[Partition]:
        return (
            [Partition(host, host) for host in sorted(self._bounds.hosts)] if self.settings.by_host else [Partition()]
        )

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        settings = self.settings
        if host := partition.key:
            starts = {"seeds": settings.seeds, "sitemaps": settings.sitemaps}
            own = {key: [url for url in urls if host_and_port(url) == host] for key, urls in starts.items()}
            settings = settings.model_copy(update=own)
        others = self._bounds.hosts - {host} if host else set()
        with closing(DeadLinkCollector()) as dead_links:
            crawl = Crawl(settings, Bounds(settings), self._visitor, self._records, others, dead_links)
            yield from crawl.run(replayed=int(cursor or 0))
            if cursor:  # a whole crawl follows a resumed one
                return
            if total := StoredDeadLinks(self.context.store, host).replace(self._without_forgotten(dead_links.all())):
                yield self._remark_on_dead_links(total, host)

    def dead_links(self) -> Iterator[DeadLink]:
        for partition in self.partitions():
            yield from StoredDeadLinks(self.context.store, partition.key).all()

    def erase_forgotten(self) -> None:
        self._records.erase_forgotten()
        for partition in self.partitions():
            stored = StoredDeadLinks(self.context.store, partition.key)
            stored.replace(self._without_forgotten(list(stored.all())))

    def field_names(self) -> list[str]:
        return self.settings.field_names()

    def fetch(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        for entry in entries:
            if isinstance(entry.payload, Document):
                yield Fetched(entry, [replace(entry.payload, fields=dict(entry.payload.fields))])
            else:
                yield entry.payload or self._download(entry)

    def inspect(self) -> Iterator[str]:
        """Raises if the password seems wrong."""
        if not self.settings.username:
            return
        trial = self._visitor.trial
        LoginSearch(self._bounds, self._visitor, self._records).run()
        if verdict := trial.verdict():
            raise SourceError(verdict)
        if not any(map(trial.is_proven, [*self._bounds.seeds, *self._bounds.sitemaps])):
            yield f"the password is untested, as no page asked for it; up to {MAX_VISITS} pages were tried"

    def why_left_out(self, id: str) -> str | None:
        url = absolute(id)
        if not url:
            return None
        own = self._bounds.id_of(url)
        if own != id:
            return f"that address has the id {own}"
        record = self._records.some([id]).get(id)
        if why := self._bounds.why_not(id) or self._bounds.why_not_indexed(id) or (record and record.left_out):
            return why
        return f"its canonical link names {record.canonical}" if record and record.canonical else None

    def ids_for(self, location: str) -> list[str]:
        starts = [*self._bounds.seeds, *self._bounds.sitemaps]
        return [self._bounds.id_of(url) for url in spellings_of(location, starts)]

    def why_missing(self, id: str) -> Absence:
        """The site is not asked, since a page that no link leads to is left out whether or not it exists."""
        if not absolute(id):
            return Absence("it is not a web address")
        return Absence(
            "the last crawl did not reach this address: it is new, no page or sitemap that was read links to it, "
            "or it is beyond the crawl's limits"
        )

    def close(self) -> None:
        if "_visitor" in vars(self):
            self._visitor.close()

    @classmethod
    def propose(cls, location: str, folder: Path) -> Sequence[Proposal] | None:
        return [propose_site(location)] if is_address(location) else None

    def _without_forgotten(self, links: Iterable[DeadLink]) -> Iterator[DeadLink]:
        forgotten = self.context.forgotten
        return (link for link in links if not forgotten.holds(link.id) and not forgotten.holds(link.found_on or ""))

    def _remark_on_dead_links(self, total: int, host: str) -> Remark:
        links = counted(total, "link")
        place = f" on {host}" if host else ""
        return Remark(f"{links}{place} gave no page (`indexfeed failures {self.context.name} --links`)")

    def _download(self, entry: Entry) -> FetchOutcome:
        last = self._records.some([entry.id]).get(entry.id)
        found = self._visitor.visit(last_link(entry.id, last), last, whole=True)
        if isinstance(found, VisitFailure):
            return Failed(entry.id, found.reason, denied=found.is_refusal)
        if found.record != last:
            self._records.put({entry.id: found.record})
        if found.document is None:
            return Missing(entry.id)
        return Fetched(replace(entry, version=found.record.version), [found.document])

    @cached_property
    def _visitor(self) -> Visitor:
        return Visitor(self.settings, self.context, self._bounds)
