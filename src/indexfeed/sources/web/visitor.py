"""Requests one address, and interprets the response."""

import re
from collections.abc import Iterable, Mapping
from time import time

from msgspec.structs import replace
from urllib3 import HTTPHeaderDict
from xxhash import xxh3_128_hexdigest

from indexfeed.clients.fence.parent import FenceFailure, FenceLimits, FencePool, cores
from indexfeed.clients.http.conditional import conditions_for
from indexfeed.clients.http.response import Response
from indexfeed.clients.http.web import Limit, ServerDown, WebClient
from indexfeed.model.content import media_types
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.request import Request
from indexfeed.model.digest import digest
from indexfeed.model.errors import SourceError, describe
from indexfeed.sources.web import login_detection, markup
from indexfeed.sources.web.answer import Answer, VisitFailure
from indexfeed.sources.web.bounds import Bounds
from indexfeed.sources.web.cookie_need import Exchange
from indexfeed.sources.web.download import charset_of, document_of, type_of
from indexfeed.sources.web.link import Link
from indexfeed.sources.web.markup import Markup
from indexfeed.sources.web.record import SITEMAP, PageRecord, last_link
from indexfeed.sources.web.requester import Requester, TurnedAway
from indexfeed.sources.web.robots import Robots, rules_in
from indexfeed.sources.web.settings import WebSettings
from indexfeed.sources.web.sitemap import MAX_SITEMAP_BYTES

_LARGE = 2**20
_RECORD_FORMAT = 2
"""Raise it when records gain something that a 304 would never fill in."""
_LOOKS_LIKE_HTML = re.compile(rb"(?i)<(?:!doctype html|html|head|body|a href)")
_RECORD_SETTINGS = {"seeds", "sitemaps", "scope", "drop_parameters", "robots", "user_agent", "max_size", "meta_tags"}


class Visitor:
    """Requests addresses, following robots rules and request plug-ins. Thread-safe."""

    def __init__(self, settings: WebSettings, context: Context, bounds: Bounds) -> None:
        self._settings = settings
        self._context = context
        self._bounds = bounds
        self._client = WebClient(settings, context, settings.seeds + settings.sitemaps, context.turn)
        self.trial = self._client.trial
        self.robots = Robots(self._client, settings.user_agent, self._headers_for_robots)
        self._requester = Requester(settings, context, bounds, self._client, self.robots)
        self._readers = FencePool(
            markup.build, FenceLimits(settings.extraction.timeout, settings.extraction.memory), cores()
        )
        unwanted = [context.why_unwanted(kind) for kind in ("image/png", "audio/mpeg", "video/mp4")]
        recipe = [settings.model_dump(mode="json", include=_RECORD_SETTINGS), unwanted, _RECORD_FORMAT]
        self._settings_digest = digest(recipe)[:8]

    def visit(
        self, link: Link, last: PageRecord | None, is_sitemap: bool = False, whole: bool = False
    ) -> Answer | VisitFailure:
        """With `whole`, a document is downloaded even if it is unchanged or large."""
        try:
            request = self._requester.request_for(link)
            if not isinstance(request, Request):
                return request
            return self._ask(link, request, last, is_sitemap, whole)
        except TurnedAway as error:
            return VisitFailure(describe(error), is_refusal=True, may_be_outage=error.may_be_outage, is_untried=True)
        except SourceError as error:
            return VisitFailure(describe(error), server_is_down=isinstance(error, ServerDown))

    def close(self) -> None:
        self._client.close()
        self._readers.close()

    def _ask(
        self, link: Link, request: Request, last: PageRecord | None, is_sitemap: bool, whole: bool
    ) -> Answer | VisitFailure:
        url = link.address

        def limit(headers: HTTPHeaderDict) -> int:
            if is_sitemap:
                return MAX_SITEMAP_BYTES
            if self._why_unwanted(url, headers) or (not whole and _is_left_to_fetch(url, headers)):
                return 0
            return self._settings.max_size

        # A 304 need not repeat the headers that become fields.
        trusts = last and last.recipe == self._settings_digest and not whole and not self._settings.response_headers
        conditions = last.conditions if last and trusts and last_link(link.id, last) == link else {}
        exchange = self._exchange(link, limit, request.headers | conditions, last)
        if exchange.last.status == 304 and last and conditions:
            if exchange.last.headers.get("X-Robots-Tag", "") == last.robots_header:
                return Answer(replace(last, cookie_need=exchange.need()))
            exchange = self._requester.get(link, limit, request.headers, last)
        if last and (failure := self._missing_cookie(link, request, last, exchange)):
            return failure
        response = exchange.last
        if response.status in (200, 203):
            found = self._sitemap(link, response) if is_sitemap else self._page(link, response, last, whole)
        else:
            found = self._other(link, response, last, is_sitemap)
        if isinstance(found, VisitFailure) and found.wants_login:
            advice = self._client.login_advice(response, request.headers)
            is_doubtful = self._client.may_have_wrong_credentials(url, request.headers)
            return found._replace(reason=found.reason + advice, may_be_outage=is_doubtful)
        if isinstance(found, Answer) and (found.record.was_read or found.record.moved_to):
            return found._replace(record=replace(found.record, cookie_need=exchange.need()))
        return found

    def _exchange(self, link: Link, limit: Limit, headers: Mapping[str, str], last: PageRecord | None) -> Exchange:
        try:
            return self._requester.get(link, limit, headers, last)
        except TurnedAway as error:
            moved_to = error.first.location and self._bounds.link_to(error.first.location).id
            has_nothing_to_lose = not last or (not last.was_read and last.moved_to in (None, moved_to))
            if not (error.seed_is_closed and has_nothing_to_lose):
                raise
            return Exchange(error.first, error.first, [])

    def _missing_cookie(
        self, link: Link, request: Request, last: PageRecord, exchange: Exchange
    ) -> VisitFailure | None:
        """The failure that hides and keeps a page, while the site withholds the cookie that it was read with."""
        need, now = last.cookie_need, time()
        if not need or need.is_overdue(now):
            return None
        if not self._requester.lacks_its_cookie(link, request.headers, last, exchange):
            return None
        response = exchange.last
        noted = replace(last, cookie_need=replace(need, missing_since=need.missing_since or now))
        return VisitFailure(
            f"the server answers {response.status}, and has not given the cookie that this page needs",
            is_refusal=True,
            may_be_outage=False,
            is_untried=True,
            record=noted,
        )

    def _other(
        self, link: Link, response: Response, last: PageRecord | None, is_sitemap: bool
    ) -> Answer | VisitFailure:
        status, said = response.status, f"the server answers {response.status}"
        if response.location:
            return self._redirect(
                link, self._bounds.link_to(response.location, encoding=link.encoding), status in (301, 308), last
            )
        if response.is_assumed:
            reason = "the password is not sent again, to avoid locking the account"
            return VisitFailure(reason, is_refusal=True, wants_login=True, is_untried=True)
        if status in (401, 403, 451):
            return VisitFailure(f"the server refuses access ({status})", is_refusal=True, wants_login=status == 401)
        if is_sitemap and (link.id in self._bounds.sitemaps or (last and last.was_read)):
            return VisitFailure(said)
        if status in (404, 410):
            return Answer(PageRecord(said, is_gone=True))
        is_broken_link = 400 <= status < 500 and status not in (407, 408, 429) and not (last and last.was_read)
        return Answer(PageRecord(said)) if is_broken_link or status == 204 else VisitFailure(said)

    def _redirect(self, link: Link, onward: Link, is_permanent: bool, last: PageRecord | None) -> Answer | VisitFailure:
        url, target = link.id, onward.id
        why_not = self._bounds.why_not(target)
        # Its query may hold a ticket, and changes each time.
        shown = target.partition("?")[0]
        login = VisitFailure(f"it redirects to {shown}, which may be a login page", is_refusal=True, wants_login=True)
        detects = self._settings.detect_login
        if detects and login_detection.names_a_login(
            target, url, is_plain_move=is_permanent and not why_not and target == shown
        ):
            return login
        if not is_permanent and last and last.was_read:
            there = None if why_not else self.visit(onward, None)
            if isinstance(there, VisitFailure) and not there.is_refusal:
                return VisitFailure(f"it redirects to {shown}, which fails: {there.reason}")
            if detects and login_detection.names_an_error(target, url):
                return VisitFailure(f"it redirects to {shown}, which may be an error page", True, may_be_outage=True)
            if detects and (not isinstance(there, Answer) or (there.record.asks_for_login and not last.asks_for_login)):
                return login
        kept = last.as_linked(last.links) if last and not is_permanent else []
        record = PageRecord(links=[one.id for one in kept], spellings=_spellings(kept))
        if why_not and not (self._bounds.is_on_site(target) and url in self._bounds.sitemaps):
            return Answer(replace(record, left_out=f"it redirects to {shown}, which is not followed, as {why_not}"))
        left_out = f"it redirects to {'itself' if target == url else target}"
        return Answer(replace(record, left_out=left_out, moved_to=target, spellings=_spellings([onward, *kept])))

    def _sitemap(self, link: Link, response: Response) -> Answer | VisitFailure:
        found = (
            f"it is larger than {MAX_SITEMAP_BYTES >> 20} MB" if response.data is None else self._read(response, True)
        )
        if isinstance(found, str):
            return VisitFailure(f"it cannot be read as a sitemap: {found}")
        record = self._record(link, response, found)
        return Answer(replace(record, left_out=SITEMAP))

    def _page(self, link: Link, response: Response, last: PageRecord | None, whole: bool) -> Answer | VisitFailure:
        url, headers, data = response.url, response.headers, response.data
        if reason := self._why_unwanted(url, headers):
            return Answer(replace(self._record(link, response, Markup()), left_out=reason))
        # An answer that breaks off within its headers looks like an empty one.
        if data == b"" and last and last.was_read and (last.links or "Content-Length" not in headers):
            return VisitFailure("its response is empty, and may be truncated")
        kind, found = type_of(url, headers), Markup()
        if kind == media_types.HTML or (kind is None and _LOOKS_LIKE_HTML.search(data or b"", 0, 1024)):
            read = "it is larger than max_size" if data is None else self._read(response, False)
            if isinstance(read, str):
                return VisitFailure(
                    f"its links cannot be read: {read}", version=self._record(link, response, found).version
                )
            found = read
        rules = rules_in(headers.getlist("X-Robots-Tag"), found.meta, self.robots.name) if self._settings.robots else ()
        if not self._settings.robots:
            found = found._replace(links=[*found.links, *found.nofollow_links])
        record = self._record(link, response, found._replace(links=()) if "nofollow" in rules else found)
        if self._settings.detect_login and last and login_detection.has_become_a_login(last, record):
            return VisitFailure("it has turned into a login page", is_refusal=True, wants_login=True)
        if found.refresh and not self._bounds.is_same_page(onward := self._link_in(found, found.refresh), link):
            return self._redirect(link, onward, True, last)
        if "noindex" in rules:
            return Answer(replace(record, left_out="it is marked noindex"))
        if not whole and _is_left_to_fetch(url, headers):
            return Answer(record)
        document = document_of(link, response, found.meta, self._settings)
        if not _is_left_to_fetch(url, headers):
            record.version = digest([record.version, ascii(document.fields)])
        return Answer(record, document)

    def _read(self, response: Response, is_sitemap: bool) -> Markup | str:
        [found] = self._readers.map([[(is_sitemap, response.data, response.url, charset_of(response.headers))]])
        return f"the parser {found.reason}" if isinstance(found, FenceFailure) else found

    def _record(self, link: Link, response: Response, found: Markup) -> PageRecord:
        url, headers, data = response.url, response.headers, response.data
        bounds = self._bounds
        if data is None or _is_left_to_fetch(url, headers):
            names = ("ETag", "Last-Modified", "Content-Length", "Content-Type", *self._settings.response_headers)
            values = [headers.get(name) for name in names]
            version = digest(values if link.is_plain else [*values, *link])  # the link gives it its url and name
        else:
            version = xxh3_128_hexdigest(data)
        links = [self._link_in(found, one) for one in dict.fromkeys(found.links) if bounds.is_on_site(one)]
        canonical = self._link_in(found, found.canonical) if found.canonical else None
        if canonical and self._bounds.is_same_page(canonical, link):
            canonical = None
        return PageRecord(
            version=version,
            conditions=conditions_for(headers),
            recipe=self._settings_digest,
            robots_header=headers.get("X-Robots-Tag", ""),
            links=list(dict.fromkeys(one.id for one in links)),
            sitemaps=[one for one in found.sitemaps if bounds.is_on_site(one)],
            canonical=canonical.id if canonical else None,
            asks_for_login=found.asks_for_login,
            spellings=_spellings([*links, canonical] if canonical else links),
            asked_as=None if link.is_plain else link,
        )

    def _link_in(self, found: Markup, url: str) -> Link:
        return self._bounds.link_to(url, found.addresses.get(url), found.encoding)

    def _why_unwanted(self, url: str, headers: HTTPHeaderDict) -> str | None:
        return self._context.why_unwanted(type_of(url, headers))

    def _headers_for_robots(self, url: str) -> Mapping[str, str]:
        """A plug-in cannot skip this request, or the crawl would break the site's rules without knowing."""
        request = self._context.before_request(Request(url))
        return request.headers if isinstance(request, Request) else {}


def _spellings(links: Iterable[Link]) -> list[Link]:
    """The first link to each id, unless it is spelt like that id."""
    first: dict[str, Link] = {}
    for link in links:
        first.setdefault(link.id, link)
    return [link for link in first.values() if not link.is_plain]


def _is_left_to_fetch(url: str, headers: HTTPHeaderDict) -> bool:
    """A large document that has no links is left to the fetch, so that few are in memory at once."""
    length = headers.get("Content-Length", "")
    is_large = length.isdecimal() and float(length) > _LARGE
    return is_large and type_of(url, headers) not in (media_types.HTML, None) and "ETag" in headers
