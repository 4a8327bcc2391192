"""Tells a page that has moved from one that redirects because the site gives no cookie just now."""

from typing import NamedTuple

import msgspec

from indexfeed.clients.http.response import Response

PATIENCE_DAYS = 14
"""After that long without its cookie, a page is judged by what it answers. The site may have given up cookies."""


class CookieNeed(msgspec.Struct, omit_defaults=True, frozen=True):
    """Kept with an address that gave its page, or its true redirect, only to a visitor with cookies."""

    names: list[str]
    refusal: str
    """The `answer_of` a visitor without them."""
    missing_since: float | None = None
    """When a run first went without one of them, in seconds since 1970."""

    def is_overdue(self, now: float) -> bool:
        return self.missing_since is not None and now - self.missing_since > PATIENCE_DAYS * 86_400


class Exchange(NamedTuple):
    """The requests for one address."""

    first: Response
    """To a visitor without cookies."""
    last: Response
    cookie_names: list[str]
    """Of the cookies that the last request had."""

    def need(self) -> CookieNeed | None:
        is_same = (self.first.status, self.first.location) == (self.last.status, self.last.location)
        if is_same or not self.cookie_names:
            return None
        return CookieNeed(self.cookie_names, answer_of(self.first))

    def is_turned_away_without(self, need: CookieNeed) -> bool:
        """One cookie that is missing is enough: a load balancer goes on giving its own."""
        is_turned_away = bool(self.last.location) or self.last.status in (400, 403)
        return is_turned_away and not set(need.names).issubset(self.cookie_names)


def answer_of(response: Response) -> str:
    """Where it redirects, or else its status. A query or a path parameter may hold a ticket, and change each time."""
    if response.location:
        return response.location.partition("?")[0].partition(";")[0]
    return str(response.status)
