"""The `feed` source."""

import re
import time
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from indexfeed.clients.fence.parent import FenceFailure, FenceLimits, FencePool, cores
from indexfeed.clients.http.conditional import conditions_for
from indexfeed.clients.http.probe import is_address, probe, proposal_for
from indexfeed.clients.http.response import Response
from indexfeed.clients.http.urls import origin
from indexfeed.clients.http.web import WebClient
from indexfeed.model.content import media_types
from indexfeed.model.content.document import unpack
from indexfeed.model.contracts.forgetting import StoresItems
from indexfeed.model.contracts.outcomes import Entry, Fetched, Partition, ScanOutcome, ScopeDenied, ScopeFailed
from indexfeed.model.contracts.source import Proposal, Source
from indexfeed.model.digest import digest
from indexfeed.model.errors import SourceError, describe
from indexfeed.sources.feed import reading
from indexfeed.sources.feed.archive import Archive, Poll, shown_id
from indexfeed.sources.feed.settings import FeedSettings
from indexfeed.sources.web.login_detection import names_a_login

_FIELDS = ["title", "data", "url", "enclosures", "feed", "author", "contributors", "keywords", "languages"]
_FIELDS += ["created", "modified", "mime_type"]
_FIRST_ELEMENT = re.compile(rb"<(?:\w+:)?([A-Za-z]+)[\s>]")
_PASSWORD_FIELD = re.compile(rb"""(?i)<input\b[^<>]{0,1000}type\s*=\s*["']?password""")


class _Polled(NamedTuple):
    poll: Poll
    entries: dict[str, str] | None


class _WantsLogin(NamedTuple):
    """A feed asks for a login although it got credentials. Either the account lacks access, or they have expired."""

    reason: str


_PollFailure = ScopeFailed | ScopeDenied | _WantsLogin


class FeedSource(Source[FeedSettings], StoresItems):
    """One document for each entry that a feed has, or has had. Each feed is a scope."""

    settings_model = FeedSettings
    lists_from_store = True

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        settings, urls = self.settings, list(dict.fromkeys(self.settings.urls))
        archive = Archive(self.context.store, urls, self.context.forgotten)
        archive.follow_urls()
        failures = list(self._poll_all(archive, urls))
        denied = {failure.scope for failure in failures if isinstance(failure, ScopeDenied)}
        for page in archive.entries(0 if settings.keep_for is None else time.time() - settings.keep_for):
            entries = (
                Entry(
                    shown_id(id, kept.feeds), digest(kept.packed), payload=kept.packed, scope=digest(kept.owner(urls))
                )
                for id, kept in page.items()
            )
            yield [entry for entry in entries if entry.scope not in denied]
        yield from failures
        if len(failures) == len(urls):
            raise SourceError(failures[0].reason)

    def fetch(self, entries: Sequence[Entry]) -> Iterator[Fetched]:
        for entry in entries:
            document = unpack(entry.id, entry.payload.encode())
            if document.content:
                document.data, document.content = f"<body>{document.content}".encode(), None
                document.fields["mime_type"] = f"{media_types.HTML}; charset=utf-8"
            yield Fetched(entry, [document])

    def erase_forgotten(self) -> None:
        Archive(self.context.store, self.settings.urls, self.context.forgotten).erase_forgotten()

    def field_names(self) -> list[str]:
        return [*_FIELDS, *self.settings.more_fields]

    def inspect(self) -> Sequence[str]:
        """Raises if the password seems wrong."""
        with closing(WebClient(self.settings, self.context, self.settings.urls, self.context.turn)) as client:
            _try_password(client, self.settings.urls, ())
        if verdict := client.trial.verdict():
            raise SourceError(verdict)
        return ()

    @classmethod
    def propose(cls, location: str, folder: Path) -> Sequence[Proposal] | None:
        if not is_address(location):
            return None
        with probe(location) as (_, response):
            is_feed = _is_feed(response)
        return [proposal_for(response, {"urls": [response.url]}, {})] if is_feed else None

    def _poll_all(self, archive: Archive, urls: Sequence[str]) -> Iterator[ScopeFailed | ScopeDenied]:
        settings = self.settings
        polls = {url: archive.last_poll(url) for url in urls}
        due = [url for url in urls if _is_due(polls[url], settings.interval)]
        terms = FenceLimits(settings.extraction.timeout, settings.extraction.memory)
        with (
            ThreadPoolExecutor(settings.connections, "indexfeed-feed") as threads,
            closing(FencePool(reading.build, terms, cores())) as readers,
            closing(WebClient(settings, self.context, urls, self.context.turn)) as client,
        ):
            _try_password(client, due, {url for url in due if polls[url].moment and not polls[url].refusal})
            results = threads.map(partial(self._poll, client, readers), due, map(polls.__getitem__, due))
            failures: dict[str, _PollFailure] = {}
            for url, result in zip(due, results, strict=True):
                if isinstance(result, _Polled):
                    archive.note(url, *result)
                else:
                    failures[url] = result
        unproven = {origin(url) for url, failure in failures.items() if isinstance(failure, _WantsLogin)}
        proven = self._servers_accepting_token(unproven, [url for url in due if url not in failures])
        for url, failure in failures.items():
            if isinstance(failure, ScopeDenied) or (isinstance(failure, _WantsLogin) and origin(url) in proven):
                archive.note(url, replace(polls[url], refusal=failure.reason), None)
                yield ScopeDenied(digest(url), failure.reason)
            elif refusal := polls[url].refusal:
                yield ScopeDenied(digest(url), f"{failure.reason}; before that, {refusal}")
            else:
                yield ScopeFailed(digest(url), failure.reason)

    def _servers_accepting_token(self, servers: Container[str], read: Sequence[str]) -> set[str]:
        """The servers that accept our token, cookies or headers: a feed that was just `read` is closed without them."""
        proven: set[str] = set()
        if not servers or self.settings.username:  # the client proves a password itself
            return proven
        with closing(WebClient(self.settings, self.context, (), self.context.turn)) as anonymous:
            for url in read:
                if origin(url) in servers and origin(url) not in proven and self._is_closed_to(anonymous, url):
                    proven.add(origin(url))
        return proven

    def _is_closed_to(self, client: WebClient, url: str) -> bool:
        try:
            response = client.follow(url, self.settings.max_size, lambda _: True)
        except SourceError:
            return False
        return response.status in (401, 403) or (not _is_feed(response) and _is_login_page(response, url))

    def _poll(self, client: WebClient, readers: FencePool, url: str, last: Poll) -> _Polled | _PollFailure:
        scope, moment = digest(url), time.time()
        more: list[str] = [*self.settings.more_fields]
        last = last if last.more_fields == more else replace(last, conditions={})
        try:
            response = client.follow(url, self.settings.max_size, lambda _: True, last.conditions)
        except SourceError as error:
            return ScopeFailed(scope, describe(error))
        if response.status == 304 and last.conditions:
            return _Polled(replace(last, moment=moment, refusal=""), None)
        status = response.status
        if status not in (200, 203):
            why = f"{response.url} answers {status}"
            if response.is_assumed:
                why = f"the password is not sent to {response.url}, to avoid locking the account"
            if status == 401:
                why += client.login_advice(response)
                if client.may_have_wrong_credentials(response.url):
                    return _WantsLogin(why)
            return ScopeDenied(scope, why) if status in (401, 403, 451) else ScopeFailed(scope, why)
        if response.data is None:
            return ScopeFailed(scope, f"{url} is larger than max_size ({self.settings.max_size:,} bytes)")
        [entries] = readers.map([[(response.data, response.headers.get("Content-Type", ""), url, response.url, more)]])
        if not isinstance(entries, dict):
            if _is_login_page(response, url):
                why = f"{url} returns a login page instead of the feed"
                return _WantsLogin(why) if client.may_have_wrong_credentials(url) else ScopeDenied(scope, why)
            why = f"the parser {entries.reason}" if isinstance(entries, FenceFailure) else entries
            return ScopeFailed(scope, f"{url} cannot be read: {why}")
        return _Polled(Poll(moment, conditions_for(response.headers), list(entries), more_fields=more), entries)


def _is_due(last: Poll, interval: float) -> bool:
    return last.is_due or bool(last.refusal) or not 0 <= time.time() - last.moment < interval


def _is_feed(response: Response) -> bool:
    root = _FIRST_ELEMENT.search(response.data or b"", 0, 4096)
    return bool(root and root[1] in (b"rss", b"feed", b"RDF"))


def _is_login_page(response: Response, asked: str) -> bool:
    """Call this only for a response that is not a feed."""
    if names_a_login(response.url, asked, is_plain_move=False):
        return True
    is_page = media_types.plain_type(response.headers.get("Content-Type")) == media_types.HTML
    return is_page and bool(_PASSWORD_FIELD.search(response.data or b""))


def _try_password(client: WebClient, urls: Sequence[str], read_before: Container[str]) -> None:
    """Only a few login attempts are allowed, so try the feeds that are most likely to accept the password first."""
    waiting = list(urls)
    while waiting := list(filter(client.trial.is_undecided, waiting)):
        url = min(waiting, key=lambda one: (one not in read_before, client.trial.likeness(one)))
        waiting.remove(url)
        with suppress(SourceError):  # the poll reports it
            client.follow(url, 0, lambda _: True)
