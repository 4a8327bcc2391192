"""Turns a crawl's answers into entries, deletes and failures. An error never leaves a page unlisted."""

import pickle
import time
from collections.abc import Iterator
from typing import Any

from indexfeed.clients.http.urls import host_and_port
from indexfeed.clients.scratch import scratch_database
from indexfeed.model.contracts.outcomes import Cursor, Entry, Failed, Gone, Remark, ScanOutcome, ScopeFailed
from indexfeed.model.errors import SourceError
from indexfeed.sources.web.answer import Answer, VisitFailure
from indexfeed.sources.web.bounds import Bounds
from indexfeed.sources.web.frontier import Frontier
from indexfeed.sources.web.record import SITEMAP, PageRecord, PageRecords
from indexfeed.sources.web.settings import WebSettings

_BATCH_BYTES = 4 * 2**20
_BATCH_SECONDS = 0.5


class Findings:
    """Collects the results of one crawl. Each host is a scope. Not thread-safe."""

    def __init__(self, settings: WebSettings, bounds: Bounds, records: PageRecords, frontier: Frontier) -> None:
        self.has_gaps = False
        """Whether a page failed whose links are not known."""
        self._settings = settings
        self._bounds = bounds
        self._records = records
        self._frontier = frontier
        self._entries: list[Entry] = []
        self._changed: dict[str, PageRecord] = {}
        self._bytes = self._visits = 0
        self._flushed = time.monotonic()
        self._later = scratch_database("later (kind TEXT, url TEXT, value BLOB)")
        """The addresses that can be judged only when the crawl has ended."""
        self._readable: set[str] = set()
        """The hosts that gave a page. A sitemap can outlast its site."""
        self._down: dict[str, str] = {}
        self._dead_ends: dict[str, str] = {}
        """By host: where its first seed led, if that was not to a page."""
        self._barred_seeds: list[str] = []

    def add(
        self, url: str, last: PageRecord | None, found: Answer | VisitFailure, is_linked: bool = True
    ) -> Iterator[ScanOutcome]:
        if is_linked:
            self._visits += 1
        if isinstance(found, Answer):
            self._answer(url, last, found, is_linked)
        else:
            self._failure(url, last, found)
        if self._is_full() or time.monotonic() - self._flushed > _BATCH_SECONDS:
            yield from self._flush()
            yield Cursor(str(self._visits))

    def finish(self) -> Iterator[ScanOutcome]:
        """Raises if no host could be read."""
        for url, record in self._deferred("duplicate"):
            if not self._frontier.listed_in_place_of(url):  # its canonical link leads nowhere
                self._list(url, record.version)
                if self._is_full():
                    yield from self._flush()
        for url, (version, failure) in self._deferred("refused"):
            is_outage = failure.may_be_outage and host_and_port(url) not in self._readable
            self._list(url, version, Failed(url, failure.reason, denied=not is_outage))
            if self._is_full():
                yield from self._flush()
        yield from self._flush()
        # Every address of a site whose files have gone missing answers 404.
        yield from (Gone(url) for url, _ in self._deferred("gone") if host_and_port(url) in self._readable)
        yield from (Gone(url) for url, _ in self._deferred("dropped"))
        yield from map(Remark, self._barred_seeds)
        failed = {host: why for host, why in self._dead_ends.items() if host not in self._readable} | self._down
        if failed and not self._readable:
            raise SourceError(next(iter(failed.values())))
        yield from (ScopeFailed(host, reason) for host, reason in failed.items())

    def close(self) -> None:
        self._later.close()

    def _answer(self, url: str, last: PageRecord | None, found: Answer, is_linked: bool) -> None:
        record, is_start = found.record, url in self._bounds.seeds or url in self._bounds.sitemaps
        if record != last:
            self._changed[url] = record
        if record.was_read:
            if record.left_out != SITEMAP:
                self._readable.add(host_and_port(url))
        elif found.barred_by:
            if is_start:
                self._barred_seeds.append(f"{url} is not read, as {record.left_out}")
        elif is_start and not (record.moved_to and host_and_port(record.moved_to) != host_and_port(url)):
            self._dead_ends.setdefault(host_and_port(url), f"no page could be read from {url}: {record.left_out}")
        if record.is_gone and is_linked:
            self._defer("gone", url, None)
        elif found.barred_by == "plug-in":  # never held, since it may be there to keep a secret out
            self._defer("dropped", url, None)
        elif record.left_out or self._bounds.why_not_indexed(url):
            return
        elif self._settings.canonical_links and record.canonical and not self._bounds.why_not(record.canonical):
            self._defer("duplicate", url, PageRecord(version=record.version))
        else:
            self._list(url, record.version, found.document)
            self._bytes += len(found.document.data or b"") if found.document else 0

    def _failure(self, url: str, last: PageRecord | None, failure: VisitFailure) -> None:
        host, was_read = host_and_port(url), bool(last and last.was_read)
        is_start = url in self._bounds.seeds or url in self._bounds.sitemaps
        if failure.record:
            self._changed[url] = failure.record
        if is_start:
            reason = failure.reason if failure.server_is_down else f"no page could be read from {url}: {failure.reason}"
            self._dead_ends.setdefault(host, reason)
        self.has_gaps = self.has_gaps or (not was_read and (failure.is_untried or not failure.is_refusal))
        self.has_gaps = self.has_gaps or bool(last and last.lacks_links)
        version = failure.version or (last.version if last else "")
        if last and not last.left_out and not last.canonical:  # its last version stays
            self._frontier.note_listed(url)
        if failure.server_is_down and (was_read or is_start):
            self._down[host] = failure.reason
        elif not failure.is_refusal:
            self._list(url, version, Failed(url, failure.reason))
        elif was_read or is_start or failure.is_untried:
            self._frontier.note_listed(url)
            self._defer("refused", url, (version, failure))
        elif last != PageRecord(failure.reason):  # not a failure: most sites link to some page that is closed
            self._changed[url] = PageRecord(failure.reason)

    def _list(self, url: str, version: str, payload: object = None) -> None:
        uncertain = isinstance(payload, Failed)
        if not uncertain:
            self._frontier.note_listed(url)
        self._entries.append(Entry(url, version, payload=payload, scope=host_and_port(url), uncertain=uncertain))

    def _is_full(self) -> bool:
        return max(len(self._entries), len(self._changed)) >= self._settings.batch_size or self._bytes > _BATCH_BYTES

    def _flush(self) -> Iterator[list[Entry]]:
        """Stores links before their page is indexed, or a later failure of that page would lose the pages below."""
        self._records.put(self._changed)
        entries, self._entries, self._changed, self._bytes = self._entries, [], {}, 0
        if entries:
            yield entries
        self._flushed = time.monotonic()

    def _defer(self, kind: str, url: str, value: object) -> None:
        self._later.execute("INSERT INTO later VALUES (?, ?, ?)", (kind, url, pickle.dumps(value)))

    def _deferred(self, kind: str) -> Iterator[tuple[str, Any]]:
        rows = self._later.execute("SELECT url, value FROM later WHERE kind = ? ORDER BY rowid", (kind,))
        return ((url, pickle.loads(value)) for url, value in rows)
