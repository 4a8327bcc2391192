"""Decides whether an address may be requested, and takes a request through a site's check for cookies."""

from collections.abc import Mapping

from indexfeed.clients.http.cookies import CookieJar
from indexfeed.clients.http.response import Response
from indexfeed.clients.http.urls import origin
from indexfeed.clients.http.web import Limit, WebClient
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.outcomes import Failed, Skipped
from indexfeed.model.contracts.request import Request
from indexfeed.model.errors import SourceError
from indexfeed.sources.web import login_detection
from indexfeed.sources.web.answer import Answer, VisitFailure
from indexfeed.sources.web.bounds import Bounds
from indexfeed.sources.web.cookie_need import Exchange, answer_of
from indexfeed.sources.web.link import Link
from indexfeed.sources.web.record import PageRecord
from indexfeed.sources.web.robots import Robots
from indexfeed.sources.web.settings import WebSettings

_MAX_DETOUR = 3
"""The most addresses that a redirect may pass through on its way back to the same page."""
_MAX_RETURNS = 2
_MAY_WANT_A_COOKIE = (302, 303, 307, 400, 403)


class _SeedRefuses(SourceError):
    """It has not given a cookie in this run either, so it may always answer so."""


class TurnedAway(SourceError):
    """It is not known whether the page is closed, has moved, or only wants a cookie. So it is hidden and kept."""

    def __init__(self, link: Link, first: Response, cause: SourceError) -> None:
        super().__init__(f"the server answers {first.status}, and a try with the seed's cookies failed: {cause}")
        self.first = first
        self.seed_is_closed = isinstance(cause, _SeedRefuses)
        to_login = first.location and login_detection.names_a_login(first.location, link.id, is_plain_move=False)
        self.may_be_outage = first.status != 403 and not to_login and not self.seed_is_closed


class Requester:
    """Thread-safe."""

    def __init__(
        self, settings: WebSettings, context: Context, bounds: Bounds, client: WebClient, robots: Robots
    ) -> None:
        self._settings = settings
        self._context = context
        self._bounds = bounds
        self._client = client
        self._robots = robots
        # Any other address could be a link that logs its visitor in, so its session needs an `acl` that is written.
        seeds = [seed for seed in settings.seeds if settings.acl is not None or seed == f"{origin(seed)}/"]
        self._entrances = {origin(seed): bounds.link_to(seed) for seed in reversed(seeds) if settings.keep_cookies}
        self._gave_cookies: set[str] = set()
        self._gave_none: set[str] = set()
        self._entered_in_vain: set[str] = set()

    def request_for(self, link: Link) -> Request | Answer | VisitFailure:
        """The request to send, or why none may be sent."""
        if self._bounds.is_excluded_as_linked(link):
            return Answer(PageRecord("it matches exclude"), barred_by="exclude")
        if self._settings.robots and not self._robots.allow(link.address):
            return Answer(PageRecord("robots.txt disallows it"), barred_by="robots")
        request = self._context.before_request(Request(link.address))
        if isinstance(request, Skipped):
            return Answer(PageRecord(request.reason), barred_by="plug-in")
        if isinstance(request, Failed):
            return VisitFailure(request.reason)
        return request

    def get(self, link: Link, limit: Limit, headers: Mapping[str, str], last: PageRecord | None) -> Exchange:
        """What a new visitor gets. A redirect is returned, unless it leads back to the same page.

        If that visitor is turned away, one who comes by way of the site's seed is tried, in a new session.
        A known page is tried so even if the seed has given no cookie just now, as a cache may not.
        """
        server, jar = origin(link.address), CookieJar()
        exchange = self._get_with(jar, link, limit, headers)
        response, seed = exchange.last, self._entrances.get(server)
        if seed is None:
            return exchange
        if self._bounds.is_same_page(seed, link):
            if jar:
                self._gave_cookies.add(server)
            elif response.status == 200:
                self._gave_none.add(server)
        elif response.status in _MAY_WANT_A_COOKIE and self._is_worth_a_second_try(server, last):
            try:
                if jar := self._enter_by(seed):
                    second = self._get_with(jar, link, limit, headers)
                    return Exchange(exchange.first, _without_outage(second.last), second.cookie_names)
            except SourceError as error:
                raise TurnedAway(link, response, error) from None
        return exchange

    def lacks_its_cookie(self, link: Link, headers: Mapping[str, str], last: PageRecord, exchange: Exchange) -> bool:
        """Whether it answers as it did to visitors without a cookie, and the site has not given that cookie now."""
        need = last.cookie_need
        if not need or not self._settings.keep_cookies or not exchange.is_turned_away_without(need):
            return False
        if exchange.last.location and self._bounds.link_to(exchange.last.location).id == last.moved_to:
            return False
        answer = answer_of(exchange.first)
        if answer == need.refusal:
            return True
        # A move leads to one place. A refusal may lead to a new one each time.
        try:
            return answer != answer_of(_without_outage(self._client.get(link.address, 0, headers)))
        except SourceError:  # in doubt, it is hidden and kept
            return True

    def _is_worth_a_second_try(self, server: str, last: PageRecord | None) -> bool:
        if last and last.cookie_need:
            return True
        if server in self._entered_in_vain:
            return False
        return bool(last and last.was_read) or server not in self._gave_none

    def _get_with(self, jar: CookieJar, link: Link, limit: Limit, headers: Mapping[str, str]) -> Exchange:
        names = jar.names_for(link.address)
        first = response = self._client.get(link.address, limit, headers, jar)
        for _ in range(_MAX_RETURNS):
            way_back = self._way_back(jar, link, response)
            if not way_back:
                break
            if self._settings.robots and not self._robots.allow(way_back):
                way_back = link.address  # with its cookie, the site should no longer add a session to the address
            names = jar.names_for(way_back)
            response = self._client.get(way_back, limit, headers, jar)
        return Exchange(first, response, names)

    def _enter_by(self, seed: Link) -> CookieJar:
        """The cookies that a new visitor gets from it."""
        jar, link = CookieJar(), seed
        for _ in range(_MAX_DETOUR + 1):
            request = self.request_for(link)
            if not isinstance(request, Request):
                break
            response = _without_outage(self._get_with(jar, link, 0, request.headers).last)
            if not jar and response.status >= 400 and response.status not in (404, 410):
                kind = SourceError if origin(seed.address) in self._gave_cookies else _SeedRefuses
                raise kind(f"{response.url} answers {response.status}")
            if not response.location or self._bounds.why_not((link := self._bounds.link_to(response.location)).id):
                break
        server = origin(seed.address)
        if jar:
            self._gave_cookies.add(server)
        elif server in self._gave_cookies:
            raise SourceError(f"{seed.address} has stopped giving cookies")
        else:
            self._entered_in_vain.add(server)
        return jar

    def _way_back(self, jar: CookieJar, link: Link, response: Response) -> str | None:
        """Where to ask again, if a redirect leads back to the same page: a site sets a cookie or adds a session so."""
        for hops in range(_MAX_DETOUR + 1):
            if not response.location:
                return None
            onward = self._bounds.link_to(response.location)
            if self._bounds.is_same_page(onward, link):
                return response.location
            if hops == _MAX_DETOUR or not self._may_be_a_cookie_check(link, response, onward):
                return None
            try:
                request = self.request_for(onward._replace(address=response.location))
                if not isinstance(request, Request):
                    return None
                response = self._client.get(request.url, 0, request.headers, jar)
            except SourceError:  # the visit of that address reports it
                return None
        return None

    def _may_be_a_cookie_check(self, link: Link, redirect: Response, onward: Link) -> bool:
        if not self._settings.keep_cookies or self._bounds.why_not(onward.id):
            return False
        if self._settings.detect_login and login_detection.names_a_login(onward.id, link.id, is_plain_move=False):
            return False
        return redirect.status not in (301, 308) or "Set-Cookie" in redirect.headers


def _without_outage(response: Response) -> Response:
    if response.status >= 500 or response.status in (408, 429):
        raise SourceError(f"{response.url} answers {response.status}")
    return response
